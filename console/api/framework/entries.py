"""Reading and writing the policy's entries. Their fields come from the policy's models, and are checked there."""

import functools
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from django.urls import URLPattern
from pydantic import Field, create_model
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import Operation, route
from console.api.framework.shapes import Shape, entry_fields
from console.api.framework.wire import Body, read_object
from registry.policy.config.fields import Entry, Name
from registry.policy.config.sections import SECTIONS, InvalidEntry, clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid, NotFound
from registry.policy.teams.entry import CLAIMED, TEAMS
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.owners import owners
from registry.selectors.tools.preview import unfit_draft_keys
from registry.services.access import Ability, Actor, Scope
from registry.services.releases import draft

# An entry's fields, a mapping in one of them, and the fields of that mapping's values. Below that is a caller's JSON.
_PATCH_DEPTH = 3
_BASE = "The entry as you read it. What others saved since is kept; a field that you both changed is a 409."
AS_SEEN = {"digest": filters.text("From `GET draft/`. With it, a colleague's edit that you did not see is a 409.")}


def entry_body(section: str, *, new: bool = False, without: Collection[str] = ()) -> Body:
    """A JSON object, described as the section's fields with `name` for a new entry, or `base` for an edit."""
    fields: dict[str, Any] = {"name": Name} if new else {"base": (Json | None, Field(None, description=_BASE))}
    if new and section in CLAIMED:
        fields["team"] = (Name | None, Field(None, description="The team that is to own it, if you have several."))
    model_fields = SECTIONS[section].model_fields
    fields |= {name: (field.annotation, field) for name, field in model_fields.items() if name not in without}
    noun = section.removesuffix("s").title()
    return Body(create_model(f"New{noun}" if new else f"{noun}Edit", __base__=Entry, **fields), read_object)


def entry_shape(section: str, figures: type[Shape], *, without: tuple[str, ...] = ()) -> type[Shape]:
    """An entry's name and fields, then what `figures` says about it."""
    fields = {"name": serializers.CharField(), **entry_fields(SECTIONS[section], without=without)}
    if section != TEAMS:
        fields["owner"] = serializers.CharField(allow_null=True, help_text="Its team; null for the installation.")
    fields |= {"unpublished": serializers.BooleanField(), **figures().get_fields()}
    return type(f"{section.removesuffix('s').title()}Serializer", (serializers.Serializer,), fields)


def entry_rows(drafted: Snapshot, section: str, name: str | None = None) -> list[Json]:
    """The draft's entries, or one of them, with defaults filled in."""
    live, owner = live_snapshot(), owners().of
    return [
        {
            **SECTIONS[section].model_validate(drafted.require(section, key)).model_dump(mode="json"),
            "name": key,
            "owner": owner(section, key),
            "unpublished": drafted.entries[section, key] != live.entries.get((section, key)),
        }
        for key in (drafted.texts(section) if name is None else [name])
    ]


def for_its_team(actor: Actor, body: Json) -> Actor:
    """Takes `team` out of a new entry's body."""
    if not isinstance(team := body.pop("team", None), str | None):
        raise Invalid(fields={"team": "Give a team's name, as text."})
    try:
        return actor.acting_for(team)
    except NotFound as error:
        raise Invalid(fields={"team": str(error)}) from None


def name_and_fields(body: Json) -> tuple[str, Json]:
    if not isinstance(name := body.get("name"), str):
        raise Invalid(fields={"name": "Give a name, as text."})
    return name, {field: value for field, value in body.items() if field != "name"}


def patched(entry: Json, patch: Json, depth: int = _PATCH_DEPTH) -> Json:
    """Objects are merged, and null takes a key out. A null at the top stays, and `clean` reads it as the default."""
    result = dict(entry)
    for name, value in patch.items():
        if value is None and depth < _PATCH_DEPTH:
            result.pop(name, None)
        elif isinstance(value, dict) and depth > 1:
            was = result.get(name)
            result[name] = patched(was if isinstance(was, dict) else {}, value, depth - 1)
        else:
            result[name] = value
    return result


def edited(
    section: str, key: str, body: Json, *, partial: bool, shown: Collection[str] = (), kept: Collection[str] = ()
) -> tuple[Json, Json | None]:
    """The entry and the base that a PUT or PATCH comes to.

    What a GET gave can be sent back: the `shown` fields that are not the entry's are dropped, and the `kept` fields,
    which a GET leaves out, stay as they are.
    """
    current = draft_snapshot().body(section, key) or {}
    read_only = {*shown} - {*SECTIONS[section].model_fields}
    if "name" in read_only and body.get("name", key) != key:
        raise Invalid(fields={"name": "A name cannot change. Create the new one, then delete this one."})

    def own(fields: Json) -> Json:
        return {name: value for name, value in fields.items() if name not in read_only}

    carried = {name: current[name] for name in kept if name in current}
    fields = own(body)
    if (base := fields.pop("base", None)) is not None:
        try:
            base = clean(section, carried | own(base) if isinstance(base, dict) else base)
        except InvalidEntry as error:
            raise InvalidEntry([(("base", *path), message) for path, message in error.problems]) from None
    if not partial:
        return carried | fields, base
    base = current if base is None else base
    return patched(base, fields), base


def section_routes(
    section: str,
    figures: type[Shape],
    measure: Callable[[Snapshot, str, frozenset[str]], Json],
    *,
    scope: Scope = Scope.INSTALLATION,
    ability: Ability = Ability.EDIT,
) -> list[URLPattern]:
    """List, create, read, edit and delete for a section of named entries. `measure` gives an entry's `figures`."""
    noun, shape, edit = section.removesuffix("s"), entry_shape(section, figures), entry_body(section)

    def rows(name: str | None = None) -> list[Json]:
        drafted, unfit = draft_snapshot(), unfit_draft_keys()
        return [row | measure(drafted, row["name"], unfit) for row in entry_rows(drafted, section, name)]

    def read(name: str) -> Json:
        return rows(name)[0]

    def create(actor: Actor, body: Json) -> Json:
        actor = for_its_team(actor, body) if section in CLAIMED else actor
        name, fields = name_and_fields(body)
        draft.create_entry(actor=actor, section=section, key=name, body=fields)
        return read(name)

    def save(actor: Actor, request: Request, name: str, body: Json) -> Json:
        entry, base = edited(section, name, body, partial=request.method == "PATCH", shown=shape().fields)
        draft.save_entry(actor=actor, section=section, key=name, body=entry, base=base)
        return read(name)

    def delete(actor: Actor, name: str, query: Json) -> None:
        draft.delete_entry(actor=actor, section=section, key=name, reviewed=query.get("digest") or None)

    new, scoped = entry_body(section, new=True), functools.partial(Operation, scope=scope)
    return [
        route(
            f"{section}/",
            get=replace(listing(shape)(rows), name=f"list_{section}", about=f"The draft's {section}.", scope=scope),
            post=scoped(f"create_{noun}", f"Add a {noun} to the draft.", ability, create, shape, new, status=201),
        ),
        route(
            f"{section}/<str:name>/",
            get=scoped(f"get_{noun}", f"One {noun} of the draft.", Ability.VIEW, read, shape),
            put=scoped(f"replace_{noun}", "Set every field.", ability, save, shape, edit),
            patch=scoped(f"edit_{noun}", "Set the given fields; null resets one.", ability, save, shape, edit),
            delete=scoped(f"delete_{noun}", "Take it out of the draft.", ability, delete, query=AS_SEEN, status=204),
        ),
    ]

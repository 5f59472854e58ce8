"""A difference made ready to read. The inbox, the review before publishing and the releases all show it this way."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any
from urllib.parse import quote

from django.http import HttpRequest

from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from registry.policy.config.entries import DERIVED_FIELDS
from registry.policy.config.sections import DEFINITIONS, SECTIONS, upstream_of
from registry.policy.config.snapshot import Address
from registry.policy.limits.wording import in_words
from registry.policy.releases.diff import Change
from registry.policy.releases.parts import Part
from registry.policy.rules.entry import RULES
from registry.policy.rules.wording import for_review
from registry.policy.scripts.entry import COMPOSITES, key_of
from registry.policy.text.jsontext import Json, digest
from registry.policy.tools.served import serve
from registry.policy.upstreams.instructions import is_instructions
from registry.selectors.releases.history import lacking_secrets
from registry.selectors.releases.review import RECENT_DAYS, Review

# Tools come last: there may be thousands.
_DEFINING = (DEFINITIONS, COMPOSITES)
_SECTIONS = {name: name.removesuffix("s").title() for name in (*sorted(SECTIONS, key="tools".__eq__), DEFINITIONS)}
_SECTIONS |= {
    "agents": "Agent budget",
    "profiles": "Run profile",
    "actions": "Hand-off action",
    "waivers": "Lint waiver",
}
_MOST_FIELDS = 20
_OPEN_FOLDS = 5
_MOST_SCENES = 30
_LONG_VALUE = 400
_ABSENT = object()


@dataclass(frozen=True)
class FieldChange:
    name: str
    before: str
    after: str
    is_json: bool
    items: tuple[tuple[str, str], ...] = ()
    """For a list of text: each item as "del", "ins" or "". Word by word, one pattern would run into the next."""

    @property
    def is_folded(self) -> bool:
        """A whole schema that comes or goes. Prose is never folded: that is where an upstream could hide orders."""
        return self.is_json and not (self.before and self.after) and len(self.before + self.after) > _LONG_VALUE


def field_changes(before: Json | None, after: Json | None) -> list[FieldChange]:
    """Each value that differs, by its dotted path. A great many are shown as the top-level fields that hold them."""
    found = list(_differing(before or {}, after or {}, deep=True))
    if len(found) > _MOST_FIELDS:
        found = list(_differing(before or {}, after or {}, deep=False))
    if len(found) > _MOST_FIELDS:
        found = [("everything", before or {}, after or {})]
    return [_field_change(*one) for one in found]


def _differing(before: Json, after: Json, *, deep: bool, within: str = "") -> Iterator[tuple[str, Any, Any]]:
    for name in {**before, **after}:
        was, now = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if deep and isinstance(was, dict) and isinstance(now, dict):
            yield from _differing(was, now, deep=True, within=f"{within}{name}.")
        elif was is _ABSENT or now is _ABSENT or digest(was) != digest(now):
            yield within + name, was, now


def _field_change(name: str, *values: Any) -> FieldChange:
    is_json = any(value is not _ABSENT and not (isinstance(value, str) and value) for value in values)
    before, after = ("" if value is _ABSENT else _json(value) if is_json else value for value in values)
    return FieldChange(name, before, after, is_json, _items(*values))


def _items(was: Any, now: Any) -> tuple[tuple[str, str], ...]:
    was, now = ([] if side is _ABSENT else side for side in (was, now))
    if not all(isinstance(side, list) and all(isinstance(it, str) and it for it in side) for side in (was, now)):
        return ()
    marks = {"delete": ("del",), "insert": ("ins",), "replace": ("del", "ins"), "equal": ("",)}
    return tuple(
        (mark, item)
        for verb, start, end, new_start, new_end in SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
        for mark in marks[verb]
        for item in (was[start:end] if mark == "del" else now[new_start:new_end])
    )


def _json(value: Any) -> str:
    flat = json.dumps(value, ensure_ascii=False)
    return flat if len(flat) <= 100 else json.dumps(value, ensure_ascii=False, indent=2)


@dataclass(frozen=True)
class ServedFields:
    roles: list[str]
    """Empty if no role is served the tool both before and after."""
    fields: list[FieldChange]


@dataclass(frozen=True)
class Row:
    review: Review
    change: Change
    tools: int
    """For an upstream that comes or goes, how many tools do so with it."""
    has_own_part: bool = False
    """The viewer's edits to it can be told from a colleague's."""
    may_discard: bool = False

    @property
    def label(self) -> str:
        return _SECTIONS[self.change.section]

    @property
    def kind(self) -> str:
        """A tool's first override does not add the tool, and dropping its last does not remove it."""
        return "changed" if self.change.section == "tools" else self.change.kind

    @property
    def is_edit(self) -> bool:
        """Otherwise the tool reads differently only because of another change, such as renaming one that it names."""
        return self.change.before is not None or self.change.after is not None

    @property
    def address(self) -> str:
        return quote(":".join(self.change.address))

    @cached_property
    def editors(self) -> dict[str, datetime]:
        return self.review.editors(self.change.address)

    @property
    def edited_at(self) -> datetime | None:
        return max(self.editors.values(), default=None)

    @property
    def fields_by_editor(self) -> list[tuple[str, list[str]]]:
        credits = self.review.credits.get(self.change.address, {})
        return [(name, [it for it in self.change.fields if name in credits.get(it, ())]) for name in self.editors]

    @cached_property
    def served(self) -> list[ServedFields]:
        """Shown once for a tool: with its overrides if they change, else with its definition."""
        diff, (section, key) = self.review.diff, self.change.address
        key = key_of(key) if section == COMPOSITES else key
        overridden = diff.before.entries.get(("tools", key)) != diff.after.entries.get(("tools", key))
        if not (section == "tools" or (section in _DEFINING and not overridden)) or key not in diff.after.tools:
            return []
        if changes := diff.served.get(key):
            return [ServedFields(it.roles, field_changes(it.before.listed, it.after.listed)) for it in changes]
        if section in _DEFINING:
            return []
        now = diff.after.tools[key]
        was = diff.before.tools.get(key) or diff.after.without_overrides(key)
        fields = field_changes(serve(was, diff.before.tools).definition, serve(now, diff.after.tools).definition)
        return [ServedFields([], fields)] if fields else []

    @property
    def fields(self) -> list[FieldChange]:
        """Of the stored entry, but for what `served` shows."""
        section = self.change.section
        shown = {field.name for it in self.served for field in it.fields}
        if section in ("tools", COMPOSITES):
            shown &= {"name", "title", "description"}
        hidden = shown.union(DERIVED_FIELDS if section == "upstreams" else ())
        sides = (self.change.before, self.change.after)
        found = field_changes(*(for_review(it) if section == RULES else in_words(section, it) for it in sides))
        return [field for field in found if field.name not in hidden]


def review_context(
    request: HttpRequest, review: Review, *, own: Part | None = None, discardable: Collection[Address] = ()
) -> dict[str, Any]:
    """What releases/review.html shows. The viewer may discard `discardable`, and `own` without a colleague's edit."""
    diff = review.diff
    whole = diff.before.upstreams.keys() ^ diff.after.upstreams.keys()
    edited = {change.key for change in diff.changes if change.section in ("tools", DEFINITIONS)}
    edited |= {key_of(change.key) for change in diff.changes if change.section == COMPOSITES}
    following = [Change("tools", key, None, None) for key in diff.served if key not in edited]
    carried: Counter[str] = Counter()
    changes, words = [], search_text(request).lower().split()
    for change in [*sorted(diff.changes, key=lambda change: list(_SECTIONS).index(change.section)), *following]:
        is_carried = (
            change.section == DEFINITIONS and upstream_of(change.key) in whole and not is_instructions(change.key)
        )
        carried[upstream_of(change.key)] += is_carried
        if all(word in change.key.lower() for word in words) and (words or not is_carried):
            changes.append(change)
    page = paginate(request, changes)
    rows = [
        Row(
            review,
            it,
            carried[it.key] if it.section == "upstreams" else 0,
            bool((own or {}).get(it.address)),
            it.address in discardable,
        )
        for it in page.rows
    ]
    in_scenes = [role for roles in diff.scenes.values() for role in roles if not role.is_reworded]
    return {
        "review": review,
        "diff": diff,
        "page": page,
        "rows": rows,
        "matching": len(changes),
        "carried": 0 if words else carried.total(),
        "same_roles": [role.role for role in diff.roles if role.is_empty],
        "scene_rows": in_scenes[:_MOST_SCENES],
        "more_scenes": in_scenes[_MOST_SCENES:],
        "reworded_scenes": [name for name, roles in diff.scenes.items() if all(it.is_reworded for it in roles)],
        "few_roles": len(diff.changed_roles) < _OPEN_FOLDS,
        "few_scenes": len(diff.changed_roles) + len(in_scenes) < _OPEN_FOLDS,
        "agent_count": len({name for group in review.agents for name in group.names}),
        "recent_days": RECENT_DAYS,
        "lacking": [] if review.is_past else lacking_secrets(diff.after),
        "scale": max(
            (side.tokens for role in diff.changed_roles or in_scenes for side in (role.before, role.after)), default=0
        ),
    }

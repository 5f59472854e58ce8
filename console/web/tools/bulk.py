"""The edits that can be made to many tools at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from console.web.forms.fields import read_count, read_words
from registry.policy.config.entries import Effect
from registry.policy.config.patterns import matcher
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid, Refused
from registry.policy.text.jsontext import Json
from registry.services.access import Actor
from registry.services.releases.draft import change_entries, set_role_access

Apply = Callable[[Actor, Sequence[str], str], list[str] | None]
"""May give the keys that it left alone."""


@dataclass(frozen=True)
class BulkEdit:
    label: str
    apply: Apply
    options: Mapping[str, str] | None = None
    """The values to choose from, if the value is not typed."""
    placeholder: str = ""
    """For a value that is typed."""


def bulk_edits(draft: Snapshot) -> dict[str, BulkEdit]:
    effects = {**{effect: effect for effect in get_args(Effect)}, "": "the upstream's"}
    gate = {"true": "always", "false": "never", "": "if destructive"}
    roles, scenes = ({name: name for name in names} for names in (draft.roles, draft.scenes))
    edits = {
        "effect": BulkEdit("Set the effect", _setting("effect"), effects),
        "permission": BulkEdit("Set the permission", _setting("permission"), placeholder="Empty for the default"),
        "tag": BulkEdit("Add tags", _tagging(adding=True), placeholder="billing, reports"),
        "untag": BulkEdit("Remove tags", _tagging(adding=False), placeholder="billing, reports"),
        "hide": BulkEdit("Hide", _setting("hidden", lambda _: True)),
        "show": BulkEdit("Show", _setting("hidden", lambda _: None)),
        "confirm": BulkEdit("Ask for approval", _gating, gate),
        "cap": BulkEdit("Cap results", _setting("max_result_tokens", read_count), placeholder="Tokens; empty for none"),
        "grant": BulkEdit("Grant to the role", _granting(granted=True), roles),
        "remove": BulkEdit("Remove from the role", _granting(granted=False), roles),
        "scene": BulkEdit("Add to the scene", _add_to_scene, scenes),
    }
    return {name: edit for name, edit in edits.items() if edit.options != {}}


def _setting(field: str, read: Callable[[str], Any] = lambda text: text.strip() or None) -> Apply:
    def apply(actor: Actor, keys: Sequence[str], text: str) -> None:
        try:
            value = read(text)
        except ValueError as error:
            raise Invalid(str(error)) from None
        change_entries(actor=actor, section="tools", keys=keys, change=lambda *_: {field: value})

    return apply


def _gating(actor: Actor, keys: Sequence[str], text: str) -> list[str]:
    """A gate with roles, conditions or reviewers is more than a switch can say, so it is left as it is."""
    spared = []

    def change(key: str, body: Json) -> Json:
        if isinstance(body.get("confirm"), dict) and body["confirm"]:
            spared.append(key)
            return {}
        return {"confirm": text.strip() or None}

    change_entries(actor=actor, section="tools", keys=keys, change=change)
    return spared


def _tagging(*, adding: bool) -> Apply:
    def apply(actor: Actor, keys: Sequence[str], text: str) -> None:
        if not (tags := read_words(text)):
            raise Invalid("Give at least one tag.")

        def change(_: str, body: Json) -> Json:
            held = body.get("tags", [])
            return {"tags": list(dict.fromkeys([*held, *tags])) if adding else [it for it in held if it not in tags]}

        change_entries(actor=actor, section="tools", keys=keys, change=change)

    return apply


def _granting(*, granted: bool) -> Apply:
    return lambda actor, keys, role: set_role_access(actor=actor, role=role, keys=keys, granted=granted)


def _add_to_scene(actor: Actor, keys: Sequence[str], scene: str) -> None:
    def change(_: str, body: Json) -> Json:
        patterns = body.get("tools", [])
        has = matcher(patterns)
        added = [key for key in keys if not has(key)]
        if wild := next((key for key in added if "*" in key), None):
            raise Refused(f"As a pattern, {wild} may match other tools too. Add it in the scene's own page.")
        return {"tools": [*patterns, *added]}

    change_entries(actor=actor, section="scenes", keys=[scene], change=change)

"""Each way in which agents could do more after a change: what they gain, and what the changed fields say of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic.fields import FieldInfo

from registry.policy.config.fields import Entry
from registry.policy.config.sections import DEFINITIONS, SECTIONS
from registry.policy.config.snapshot import Snapshot
from registry.policy.config.widening import BY_PARTS, Edit, Widens, when_changed
from registry.policy.resources import access
from registry.policy.rules.widenings import of_coverage
from registry.policy.tools.served import ServedTool

if TYPE_CHECKING:
    from registry.policy.releases.diff import Diff

_NAMED = 5
_UNCLASSED = when_changed("{field} of {key} changes, and it is not known what that allows.")
_UNCLASSED_ENTRY = when_changed("{key} comes or goes, and it is not known what that allows.")


def widenings(diff: "Diff") -> list[str]:
    found = [*_gains(diff), *access.widenings(diff.before, diff.after), *of_coverage(diff.before, diff.after)]
    edited = (("tools" if it.section == DEFINITIONS else it.section, it.key) for it in diff.changes)
    for section, key in dict.fromkeys(edited):
        was, now = (_entry(side, section, key) for side in (diff.before, diff.after))
        found += _of_entry(Edit(diff, section, key, (), was, now))
    return list(dict.fromkeys(found))


def classes_of(field: FieldInfo) -> list[Widens]:
    return [mark for mark in field.metadata if isinstance(mark, Widens)]


def _entry(snapshot: Snapshot, section: str, key: str) -> Entry | None:
    if section == "tools":
        return snapshot.tools[key].policy if key in snapshot.tools else None
    body = snapshot.body(section, key)
    return None if body is None else SECTIONS[section].model_validate(body)


def _of_entry(edit: Edit) -> Iterator[str]:
    model = SECTIONS[edit.section]
    mark = model.if_added if edit.was is None else model.if_removed if edit.now is None else BY_PARTS
    yield from _of_parts(edit) if mark is BY_PARTS else (mark or _UNCLASSED_ENTRY).judge(edit)


def _of_parts(edit: Edit) -> Iterator[str]:
    """A model that is absent on one side is compared with its defaults."""
    present = edit.was if edit.now is None else edit.now
    if isinstance(present, Mapping):
        was, now = edit.was or {}, edit.now or {}
        for name in {**was, **now}:
            yield from _of_parts(replace(edit, path=(*edit.path, name), was=was.get(name), now=now.get(name)))
    elif present is not None:
        for name, field in type(present).model_fields.items():
            was, now = (_value(side, name, field) for side in (edit.was, edit.now))
            part = replace(edit, path=(*edit.path, name), was=was, now=now)
            for mark in classes_of(field) or [_UNCLASSED]:
                yield from _of_parts(part) if mark is BY_PARTS else mark.judge(part)


def _value(entry: Entry | None, name: str, field: FieldInfo) -> Any:
    if entry is None:
        return None if field.is_required() else field.get_default(call_default_factory=True)
    return getattr(entry, name)


def _gains(diff: "Diff") -> Iterator[str]:
    for role in diff.roles:
        if role.gained:
            yield f"Role {role.role} gains {_some(role.gained)}."
    # A key that is bound to a scene gains what the scene gains. A new scene has no keys that worked before.
    for name, scene in diff.after.scenes.items():
        if diff.before.scenes.get(name, scene).tools != scene.tools:
            gained = {one.tool.key: one for role in diff.after.roles for one in diff.of(role, name).gained}
            if gained:
                yield f"Scene {name} gains {_some(list(gained.values()))}."


def _some(tools: list[ServedTool]) -> str:
    riskiest_first = sorted(tools, key=lambda served: ("destructive", "write", "read").index(served.tool.effect))
    names = ", ".join(f"{served.tool.name} ({_risk(served)})" for served in riskiest_first[:_NAMED])
    return names if len(tools) <= _NAMED else f"{len(tools):,} tools: {names} and {len(tools) - _NAMED:,} more"


def _risk(served: ServedTool) -> str:
    tool = served.tool
    return "destructive, with no approval" if tool.effect == "destructive" and not tool.gate else tool.effect


def of_new_name(edit: Edit) -> Iterator[str]:
    """Otherwise one person could loosen a scene or a hand-off in two releases: delete it, then make it again."""
    if edit.diff.before.second_person and edit.section == "scenes":
        yield f"Scene {edit.key} is new, and any key that is bound to that name gains its tools."
    elif edit.diff.before.second_person:
        yield f"The hand-off {edit.key} is new, and any run may make it."

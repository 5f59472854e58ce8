"""Three-way merging of entries, so that two people who edit at once lose nothing."""

from typing import Any

from registry.policy.text.jsontext import Json, digest


def merge(base: Json, mine: Json, theirs: Json) -> tuple[Json, dict[str, Any]]:
    """Apply my changes since `base` to `theirs`.

    Returns the result, and their value of each dotted field that we both changed differently (mine is in the result).
    """
    merged: Json = {}
    conflicts: dict[str, Any] = {}
    for name in {**theirs, **mine}:
        was, ours, now = base.get(name), mine.get(name), theirs.get(name)
        if _same(ours, was) or _same(ours, now):
            value = now
        elif _same(now, was):
            value = ours
        elif all(isinstance(side, dict | None) for side in (was, ours, now)):
            value, inner = merge(was or {}, ours or {}, now or {})
            conflicts |= {f"{name}.{path}": other for path, other in inner.items()}
        else:
            value, conflicts[name] = ours, now
        if value is not None:
            merged[name] = value
    return merged, conflicts


def changed_fields(before: Json, after: Json) -> list[str]:
    return [name for name in {**before, **after} if not _same(before.get(name), after.get(name))]


def _same(one: Any, other: Any) -> bool:
    # Python holds that 1 == True; JSON does not.
    return bool(one == other) and digest(one) == digest(other)

"""Three-way merging of entries, so that two people who edit at once lose nothing."""

from typing import Any

from registry.policy.text.jsontext import Json, digest

# These are one value each, however much they look like a list of items.
_ORDERED = ("command", "fallback")


def merge(base: Json, mine: Json, theirs: Json, *, top: bool = True) -> tuple[Json, dict[str, Any]]:
    """Apply my changes since `base` to `theirs`.

    Returns the result, and their value of each dotted field that we both changed differently (mine is in the result).
    An entry's own lists of text merge item by item; they conflict only if one of us also took something out.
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
            value, inner = merge(was or {}, ours or {}, now or {}, top=False)
            conflicts |= {f"{name}.{path}": other for path, other in inner.items()}
        elif top and name not in _ORDERED and all(map(_is_list_of_text, (was, ours, now))):
            was, ours, other = was or [], ours or [], now or []
            kept = [item for item in other if item in ours or item not in was]
            value = [*kept, *(item for item in ours if item not in was and item not in other)] or None
            if not (set(was) <= set(ours) and set(was) <= set(other)):
                conflicts[name] = now
        else:
            value, conflicts[name] = ours, now
        if value is not None:
            merged[name] = value
    return merged, conflicts


def changed_fields(before: Json, after: Json) -> list[str]:
    return [name for name in {**before, **after} if not _same(before.get(name), after.get(name))]


def _is_list_of_text(value: Any) -> bool:
    return value is None or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _same(one: Any, other: Any) -> bool:
    # Python holds that 1 == True; JSON does not.
    return bool(one == other) and digest(one) == digest(other)

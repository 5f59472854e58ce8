"""Edits of live state, such as a person or a channel, from a page that may have been open for a while."""

from typing import Any

from registry.policy.errors import Conflict
from registry.policy.releases.merge import merge
from registry.policy.text.jsontext import Json


def apply_edit(subject: str, *, now: Json, mine: Json, base: Json | None) -> Json:
    """`now`, with those fields of `mine` that differ from `base`, which is what the editor was shown.

    Lists are sets: what I added or removed is applied, and what someone else did stays. A field that is None in
    `mine` is left alone, and one that `base` lacks is simply set. Call it under the lock that the write is made in.
    """
    given = {name: value for name, value in mine.items() if value is not None}
    seen = {name: (base or {}).get(name, now[name]) for name in given}
    merged, clashes = merge(_as_sets(seen), _as_sets(given), _as_sets(now))
    if clashes:
        raise _conflict(subject, {name: now[name] for name in (dotted.partition(".")[0] for dotted in clashes)})
    return {name: list(merged.get(name) or ()) if _is_set(value) else merged.get(name) for name, value in now.items()}


def require_unchanged(subject: str, *, now: Json, mine: Json, base: Json | None) -> None:
    """For a form that starts blank, and so sets `mine` outright: it must not replace a value that it never showed."""
    if base is None:
        return
    if theirs := {name: now[name] for name in mine if now[name] not in (base.get(name), mine[name])}:
        raise _conflict(subject, theirs)


def _conflict(subject: str, theirs: Json) -> Conflict:
    advice = "Save again to replace their change with yours."
    return Conflict(
        f"Someone else changed {subject} after you opened it, so nothing was saved. {advice}", theirs=theirs
    )


def _is_set(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset)


def _as_sets(fields: Json) -> Json:
    return {name: dict.fromkeys(map(str, it), True) if _is_set(it) else it for name, it in fields.items()}

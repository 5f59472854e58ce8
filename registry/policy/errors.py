"""The ways in which a request to change or read something fails. Each message names the cause and the fix."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class ToolweirError(Exception):
    """Something to tell the person who asked. Nothing was changed."""


class Invalid(ToolweirError):
    """Bad input (HTTP 400, exit code 2). `fields` maps a dotted field name to what is wrong with it."""

    def __init__(self, message: str = "", *, fields: Mapping[str, str] | None = None) -> None:
        self.fields = dict(fields or {})
        super().__init__(
            message or "\n".join(f"{name}: {text}" if name else text for name, text in self.fields.items())
        )


class NotFound(ToolweirError):
    """Nothing has that name (HTTP 404, exit code 2)."""

    def __init__(self, kind: str, name: object, known: Iterable[str] = ()) -> None:
        super().__init__(f"There is no {kind} {name!r}.{did_you_mean(str(name), known)}")


class Forbidden(ToolweirError):
    """The person may not do this (HTTP 403, exit code 1)."""


class Refused(ToolweirError):
    """Well formed, but a rule or the present state forbids it (HTTP 409, exit code 1)."""


class Conflict(Refused):
    """Someone else changed the same fields first. `theirs` maps each dotted field name to its value now."""

    def __init__(self, message: str, *, theirs: Mapping[str, object] | None = None) -> None:
        self.theirs = dict(theirs or {})
        super().__init__(message)


def did_you_mean(word: str, known: Iterable[str], *, cutoff: float = 0.5) -> str:
    """A sentence naming the nearest of `known`, with a leading space; empty when nothing is near."""
    by_lower = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower()[:200], by_lower, n=1, cutoff=cutoff)
    return f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""

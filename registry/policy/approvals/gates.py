"""When a call must wait for a person. Conditions are data, and one that cannot be decided holds."""

import posixpath
import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from registry.policy.config.fields import Entry, JsonValue, Name, Number, OneOrMany, Text, ToolKey
from registry.policy.config.widening import IN_WHOLE
from registry.policy.text.jsontext import Json, dumps

DRY_RUN = "dryRun"
"""The parameter that a mapped dry run adds to the served schema."""

_TESTS = ("above", "below", "one_of", "not_one_of", "outside")
# What an upstream might read differently from us: escapes, Windows separators, variables, control characters.
_AMBIGUOUS_PATH = re.compile(r"[\\$\x00-\x1f]|%[0-9A-Fa-f]{2}|^~|://|(^|/)\s*\.\.\s*(/|$)")
_MISSING = object()


def _threshold(value: Any) -> Any:
    if type(value) not in (int, float):
        raise ValueError("Give a number, with no quotes or separators.")
    return value


Threshold = Annotated[int | float, BeforeValidator(_threshold)]


class Condition(Entry):
    """One test of one argument. A dotted name reaches into objects, and any item of a list may meet the test."""

    argument: Annotated[Text, Field(min_length=1), IN_WHOLE]
    above: Annotated[Threshold | None, IN_WHOLE] = None
    below: Annotated[Threshold | None, IN_WHOLE] = None
    one_of: Annotated[Annotated[tuple[JsonValue, ...], OneOrMany, Field(min_length=1)] | None, IN_WHOLE] = None
    not_one_of: Annotated[Annotated[tuple[JsonValue, ...], OneOrMany, Field(min_length=1)] | None, IN_WHOLE] = None
    outside: Annotated[
        Annotated[tuple[Annotated[Text, Field(min_length=1)], ...], OneOrMany, Field(min_length=1)] | None, IN_WHOLE
    ] = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if sum(getattr(self, test) is not None for test in _TESTS) != 1:
            raise ValueError(f"Give exactly one of {', '.join(_TESTS)}.")
        return self

    def holds(self, arguments: Json) -> bool:
        # A name with a dot in it is read both ways, so that the agent cannot choose the one that suits it.
        values = [arguments[self.argument]] if "." in self.argument and self.argument in arguments else []
        nested = list(_values_at(arguments, self.argument.split(".")))
        if not (values and nested == [_MISSING]):
            values += nested
        return any(value is _MISSING or self._holds_for(value) for value in values)

    def _holds_for(self, value: Any) -> bool:
        if self.outside is not None:
            return not (isinstance(value, str) and any(_is_inside(value, folder) for folder in self.outside))
        if self.not_one_of is not None:
            return dumps(value) not in map(dumps, self.not_one_of)
        if self.one_of is not None:
            comparable = _kind(value) in map(_kind, self.one_of)
            return not comparable or _folded(value) in map(_folded, self.one_of)
        if _kind(value) != "number":
            return True
        return bool(value > self.above if self.above is not None else value < self.below)

    def __str__(self) -> str:
        if self.outside is not None:
            return f"{self.argument} is outside {' and '.join(self.outside)}"
        if listed := self.one_of or self.not_one_of:
            return f"{self.argument} is {'' if self.one_of else 'not '}{' or '.join(map(dumps, listed))}"
        return f"{self.argument} is " + (f"above {self.above}" if self.above is not None else f"below {self.below}")


class Gate(Entry):
    """Holds the calls of `roles` (all, if none is given) that meet any of `when` (all, if none is given)."""

    roles: Annotated[tuple[Name, ...], OneOrMany, IN_WHOLE] = ()
    when: Annotated[tuple[Condition, ...], IN_WHOLE] = ()
    reviewers: Annotated[Name | None, IN_WHOLE] = None
    approvals: Annotated[int, Number, Field(ge=1, le=2), IN_WHOLE] = 1

    def covers(self, role: str | None) -> bool:
        return role is None or not self.roles or role in self.roles

    def reason_to_hold(self, arguments: Json) -> str | None:
        if not self.when:
            return "Every call of this tool needs approval."
        met = next((condition for condition in self.when if condition.holds(arguments)), None)
        return None if met is None else f"Approval is needed when {met}, or when that cannot be told."

    def is_as_strict_as(self, other: "Gate") -> bool:
        return (
            (not self.roles or (bool(other.roles) and set(other.roles) <= set(self.roles)))
            and (not self.when or (bool(other.when) and all(condition in self.when for condition in other.when)))
            and other.reviewers in (None, self.reviewers)
            and self.approvals >= other.approvals
        )


Confirm = Annotated[
    Annotated[bool, Tag("[switch]")] | Annotated[Gate, Tag("[gate]")],
    Discriminator(lambda value: "[gate]" if isinstance(value, dict | Gate) else "[switch]"),
]


class DryRun(Entry):
    """How the upstream really previews a call: an argument of the tool, or a read-only sibling."""

    argument: Annotated[Text | None, IN_WHOLE] = None
    value: Annotated[JsonValue, IN_WHOLE] = True
    tool: Annotated[ToolKey | None, IN_WHOLE] = None

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if bool(self.argument) == bool(self.tool):
            raise ValueError("Give exactly one of argument and tool.")
        if not self.value:
            raise ValueError("value is what switches the upstream's dry run on, so it cannot be false or empty.")
        return self


def _values_at(value: Any, path: list[str]) -> Iterator[Any]:
    if isinstance(value, list) and value:
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        # Some servers read names in any letter case, and take the last.
        for name in value:
            if name.casefold() == path[0].casefold():
                yield from _values_at(value[name], path[1:])
    else:
        yield _MISSING


def _kind(value: Any) -> str:
    return "number" if type(value) in (int, float) else type(value).__name__


def _folded(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value


def _is_inside(path: str, folder: str) -> bool:
    """By the text alone: a symbolic link inside the folder is not seen."""
    if _AMBIGUOUS_PATH.search(path):
        return False
    path, folder = posixpath.normpath(path), posixpath.normpath(folder)
    return path == folder or path.startswith(folder.rstrip("/") + "/")

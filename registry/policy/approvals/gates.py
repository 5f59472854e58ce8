"""When a call must wait for a person. Conditions are data, and one that cannot be decided holds."""

from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, model_validator

from registry.policy.config.fields import Entry, JsonValue, Name, Number, OneOrMany, Text, ToolKey
from registry.policy.config.widening import IN_WHOLE
from registry.policy.rules import values
from registry.policy.rules.values import MISSHAPEN, MISSING, Test, Threshold, values_of
from registry.policy.text.jsontext import Json, dumps

DRY_RUN = "dryRun"
"""The parameter that a mapped dry run adds to the served schema."""

_TESTS = ("above", "below", "one_of", "not_one_of", "outside")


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
        passes = self._opposite()
        return any(it is MISSING or it is MISSHAPEN or not passes(it) for it in values_of(arguments, self.argument))

    def _opposite(self) -> Test:
        """A gate says what is held, and a rule what passes, so each is the other's test turned round."""
        if self.outside is not None:
            return values.within(self.outside)
        if self.not_one_of is not None:
            return values.one_of(self.not_one_of)
        if self.one_of is not None:
            return values.not_one_of(self.one_of)
        return values.at_least(self.below or 0) if self.above is None else values.at_most(self.above)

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

"""What the policy can say about a team."""

from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from registry.policy.config.fields import NAME_PATTERN, Entry, Name, OneOrMany, Pattern, Text, matching
from registry.policy.config.widening import BY_PARTS, IN_WHOLE, WORDING, judged_by
from registry.policy.limits.budgets import Budget, Budgets, as_shared

TEAMS = "teams"
CLAIMED = ("upstreams", "roles", "scenes")
"""The sections whose entries a team lists as its own, each under a field of the same name."""
EVERYONE = "*"

Names = Annotated[tuple[Name, ...], OneOrMany, AfterValidator(lambda names: tuple(sorted(set(names))))]
TeamOrAll = Annotated[str, matching(rf"\*|{NAME_PATTERN}", "Give a team's name, or * for everyone.")]


class Share(Entry):
    """Lets the patterns of other roles reach some of the team's tools. It grants nothing by itself."""

    tools: Annotated[tuple[Pattern, ...], OneOrMany, Field(min_length=1), IN_WHOLE]
    teams: Annotated[tuple[TeamOrAll, ...], OneOrMany, IN_WHOLE] = ()
    """`*` is every role, those of no team too."""
    roles: Annotated[Names, IN_WHOLE] = ()

    @model_validator(mode="after")
    def _is_with_someone(self) -> Self:
        if not (self.teams or self.roles):
            raise ValueError('Say with whom: give teams (["*"] for everyone), or roles.')
        return self

    def is_with(self, role: str, team: str | None) -> bool:
        return EVERYONE in self.teams or team in self.teams or role in self.roles


class TeamPolicy(Entry):
    """Its people are live state, and are not here."""

    if_added = BY_PARTS
    if_removed = BY_PARTS

    description: Annotated[Text | None, WORDING] = None
    upstreams: Annotated[Names, judged_by("teams.widenings:of_claims")] = ()
    roles: Annotated[Names, judged_by("teams.widenings:of_claims")] = ()
    scenes: Annotated[Names, judged_by("teams.widenings:of_claims")] = ()
    shares: Annotated[tuple[Share, ...], Field(max_length=200), judged_by("teams.widenings:of_shares")] = ()
    budget: Annotated[Budgets | None, judged_by("limits.widenings:of_budgets")] = None
    """For all the agents of its roles together."""

    @field_validator("budget")
    @classmethod
    def _has_one_for_each_period(cls, budget: Budget | tuple[Budget, ...] | None) -> Budget | tuple[Budget, ...] | None:
        as_shared(budget)
        return budget

    @cached_property
    def budgets(self) -> tuple[Budget, ...]:
        return as_shared(self.budget)

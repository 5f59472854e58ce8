"""Who is asking, and what each console group may do: in the whole installation, or within a team."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

from django.contrib.auth.models import User

from registry.models.proposals import OPERATOR
from registry.policy.errors import Forbidden, NotFound
from registry.selectors.sessions.readers import Reader
from registry.selectors.teams.owners import owner_of, owners_of, team_names


class Ability(StrEnum):
    SELF = "use their own page"
    VIEW = "view the console"
    EDIT = "edit the draft"
    PUBLISH = "publish and roll back"
    REVIEW = "approve and reject requests"
    ADMINISTER = "manage upstreams, agents, blocks and people"


class Scope(StrEnum):
    """Whom a page or a REST operation is open to."""

    INSTALLATION = "installation"
    """Only those whose group covers the whole installation. It is the default."""
    TEAMS = "teams"
    """Also those who have the ability within some team. It must then keep each to what is theirs to see and do."""


GROUPS: dict[str, frozenset[Ability]] = {
    "admin": frozenset(Ability),
    "editor": frozenset({Ability.SELF, Ability.VIEW, Ability.EDIT, Ability.PUBLISH}),
    "reviewer": frozenset({Ability.SELF, Ability.VIEW, Ability.REVIEW}),
    "viewer": frozenset({Ability.SELF, Ability.VIEW}),
}


@dataclass(frozen=True)
class Actor:
    """A person, or with no `user` the operator at the command line or Toolweir itself, who may do anything."""

    user: User | None
    via: str
    signed_as: str = ""
    """The user name that the operator gives as their own."""
    team: str = ""
    """The team that they say they act for: what they add is its, and they review its part. It gives no ability."""

    @classmethod
    def of(cls, user: User, via: str = "console") -> Self:
        return cls(user, via)

    @classmethod
    def operator(cls, via: str = "cli", *, signed_as: str = "") -> Self:
        if signed_as and not User.objects.filter(username=signed_as, is_active=True).exists():
            raise NotFound("active user", signed_as, User.objects.values_list("username", flat=True))
        return cls(None, via, signed_as)

    @classmethod
    def system(cls) -> Self:
        return cls(None, "system")

    @property
    def is_operator(self) -> bool:
        return self.user is None

    @property
    def person(self) -> User:
        """For what only a person can do."""
        assert self.user is not None
        return self.user

    @property
    def name(self) -> str:
        if self.user:
            return self.user.username
        return "(toolweir)" if self.via == "system" else self.signed_as or OPERATOR

    @cached_property
    def groups(self) -> frozenset[str]:
        if self.user is None:
            return frozenset({"admin"})
        return frozenset(self.user.groups.values_list("name", flat=True) if self.user.is_active else ())

    @cached_property
    def teams(self) -> Mapping[str, frozenset[str]]:
        """Their groups within each team."""
        found: dict[str, frozenset[str]] = {}
        if self.user and self.user.is_active and (rows := list(self.user.memberships.values_list("team", "group"))):
            existing = set(team_names())
            for team, group in (row for row in rows if row[0] in existing):
                found[team] = found.get(team, frozenset()) | {group}
        return found

    def acting_for(self, team: str | None) -> Self:
        if team and team not in (known := team_names()):
            raise NotFound("team", team, known)
        return replace(self, team=team) if team else self

    def can(self, ability: Ability, owner: str | None = None) -> bool:
        """In the whole installation, or else within the team that is the `owner`."""
        if ability == Ability.SELF and self.user:
            return self.user.is_active
        return _gives(self.groups, ability) or bool(owner and _gives(self.teams.get(owner, frozenset()), ability))

    def teams_for(self, ability: Ability) -> frozenset[str] | None:
        """The teams within which they have the ability; None if they have it everywhere."""
        return None if self.can(ability) else frozenset(team for team in self.teams if self.can(ability, team))

    @cached_property
    def reader(self) -> Reader:
        """What they may read of the log."""
        return Reader(self.teams_for(Ability.VIEW), self.user.pk if self.user else None)

    @property
    def part(self) -> frozenset[str] | None:
        """The teams whose part of the draft they review, publish and roll back; None for all of it."""
        if self.team:
            return frozenset([self.team])
        publishing = self.teams_for(Ability.PUBLISH)
        return self.teams_for(Ability.VIEW) if publishing == frozenset() else publishing

    def can_somewhere(self, ability: Ability) -> bool:
        return self.teams_for(ability) != frozenset()

    def reaches(self, ability: Ability, scope: Scope) -> bool:
        return self.can_somewhere(ability) if scope == Scope.TEAMS else self.can(ability)

    def require(self, ability: Ability, owner: str | None = None) -> None:
        if self.can(ability, owner):
            return
        groups = " or ".join(group for group, abilities in GROUPS.items() if ability in abilities)
        if owner:
            raise Forbidden(
                f"This belongs to team {owner}, where {self.name} may not {ability}. "
                f"Ask an admin of {owner} to make you its {groups}."
            )
        where = " for the whole installation" if self.teams else ""
        raise Forbidden(f"{self.name} may not {ability}{where}. Ask an admin for the group {groups}.")

    def require_in_all(self, ability: Ability, teams: Collection[str] | None) -> None:
        """With no teams, in the whole installation."""
        for team in sorted(teams or [""]):
            self.require(ability, team)

    def require_somewhere(self, ability: Ability) -> None:
        """A first check, for what goes on to check each owner."""
        if not self.can_somewhere(ability):
            self.require(ability)

    def require_reach(self, ability: Ability, scope: Scope) -> None:
        if not self.reaches(ability, scope):
            self.require(ability)

    def can_over(self, ability: Ability, section: str, key: str) -> bool:
        """For an entry of the policy, such as an upstream, tool, role or agent."""
        return self.can(ability) or self.can(ability, owner_of(section, key))

    def require_over(self, ability: Ability, section: str, *keys: str) -> None:
        if not self.can(ability):
            for owner in dict.fromkeys(owners_of(section, keys)):
                self.require(ability, owner)


def _gives(groups: frozenset[str], ability: Ability) -> bool:
    return any(ability in GROUPS.get(group, ()) for group in groups)

"""Who is asking, and what each console group may do."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

from django.contrib.auth.models import User

from registry.models.proposals import OPERATOR
from registry.policy.errors import Forbidden, NotFound


class Ability(StrEnum):
    SELF = "use their own page"
    VIEW = "view the console"
    EDIT = "edit the draft"
    PUBLISH = "publish and roll back"
    REVIEW = "approve and reject requests"
    ADMINISTER = "manage upstreams, agents, blocks and people"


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

    def can(self, ability: Ability) -> bool:
        if ability == Ability.SELF and self.user:
            return self.user.is_active
        return any(ability in GROUPS.get(group, ()) for group in self.groups)

    def require(self, ability: Ability) -> None:
        if not self.can(ability):
            groups = " or ".join(group for group, abilities in GROUPS.items() if ability in abilities)
            raise Forbidden(f"{self.name} may not {ability}. Ask an admin for the group {groups}.")

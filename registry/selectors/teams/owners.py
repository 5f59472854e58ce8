"""Who owns what now, for deciding who may act on it and who is told of it."""

from collections.abc import Iterable
from functools import lru_cache

from registry.models import Agent
from registry.policy.teams.entry import TEAMS
from registry.policy.teams.owners import Owners
from registry.selectors.releases.draft import unpublished

_in_force = lru_cache(maxsize=2)(Owners.in_force)


def owners() -> Owners:
    """One query. Ask once, and keep the answer for a whole list."""
    diff = unpublished()
    return _in_force(diff.before, diff.after)


def team_names() -> list[str]:
    """Published or drafted."""
    return sorted({name for snapshot in owners().policies for name in snapshot.texts(TEAMS)})


def agent_roles() -> dict[str, str]:
    """By name. Of keys that had the same name, the latest counts."""
    return dict(Agent.objects.order_by("pk").values_list("name", "role"))


def owners_of(section: str, keys: Iterable[str]) -> list[str | None]:
    known = owners()
    roles = agent_roles() if section == "agents" and known.claims else None
    return [known.of(section, key, agent_roles=roles) for key in keys]


def owner_of(section: str, key: str) -> str | None:
    return owners_of(section, [key])[0]

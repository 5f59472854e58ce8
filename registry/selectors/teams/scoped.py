"""Conditions that keep a query to what some teams own. `teams` is from `Actor.teams_for`: None keeps everything."""

from functools import reduce
from operator import or_

from django.db.models import Q
from django.db.models.functions import Left
from django.db.models.lookups import Exact

from registry.policy.scripts.entry import COMPOSITES, key_of
from registry.selectors.teams.owners import agent_roles, owners

Teams = frozenset[str] | None


def of_upstreams(teams: Teams, column: str) -> Q:
    return Q() if teams is None else Q(**{f"{column}__in": owners().names("upstreams", teams)})


def of_roles(teams: Teams, column: str) -> Q:
    return Q() if teams is None else Q(**{f"{column}__in": owners().names("roles", teams)})


def of_agents(teams: Teams, column: str) -> Q:
    """For a column that holds an agent's name."""
    if teams is None:
        return Q()
    known = owners()
    return Q(**{f"{column}__in": [name for name, role in agent_roles().items() if known.of_role(role) in teams]})


def of_tools(teams: Teams, column: str) -> Q:
    """For a column that holds a tool's key. SQLite's LIKE ignores case, so this does not use `startswith`."""
    if teams is None:
        return Q()
    known = owners()
    names = {name for policy in known.policies for name in policy.texts(COMPOSITES)}
    composites = [key_of(name) for name in names if known.of(COMPOSITES, name) in teams]
    starts = (Q(Exact(Left(column, len(name) + 1), f"{name}/")) for name in known.names("upstreams", teams))
    return reduce(or_, starts, Q(**{f"{column}__in": composites}))

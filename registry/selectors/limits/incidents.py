"""Limits and loop rules that tripped."""

from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.models import Incident, Session
from registry.policy.errors import NotFound
from registry.selectors.teams.scoped import Teams, of_roles, of_tools

LET_THROUGH = ("observe", "warn")
"""The responses that stop nothing."""


def incidents(
    *,
    teams: Teams = None,
    search: str = "",
    rule: str = "",
    agent: str = "",
    response: str = "",
    since: datetime | None = None,
) -> QuerySet[Incident]:
    """Newest first. `rule` is a whole rule or its kind; `response` may also be let_through or stopped.

    An incident goes to the teams that own its agent and its tool.
    """
    found = Incident.objects.filter(of_roles(teams, "agent__role") | of_tools(teams, "tool_key")).select_related(
        "agent"
    )
    for word in search.split():
        found = found.filter(
            Q(message__icontains=word) | Q(source__icontains=word) | Q(agent__name__icontains=word) | Q(rule=word)
        )
    passed = Q(response__in=LET_THROUGH)
    return found.filter(
        Q(rule=rule) | Q(rule__startswith=f"{rule}.") if rule else Q(),
        Q(agent__name=agent) if agent else Q(),
        {"": Q(), "let_through": passed, "stopped": ~passed}.get(response, Q(response=response)),
        Q(last_at__gte=since) if since else Q(),
    )


def find_incident(pk: int, teams: Teams = None) -> Incident:
    incident = incidents(teams=teams).select_related("session").filter(pk=pk).first()
    if incident is None:
        raise NotFound("incident", pk)
    return incident


def incidents_of(session: Session, teams: Teams) -> QuerySet[Incident]:
    """A budget's incident belongs to the first session that it refused."""
    return incidents(teams=teams).filter(session=session)


def recent_counts(teams: Teams = None) -> tuple[int, int]:
    """In the last day: the loops that were let through, and the limits and rules that stopped something."""
    since = timezone.now() - timedelta(hours=24)
    recent, passed = incidents(teams=teams, since=since), Q(response__in=LET_THROUGH)
    return recent.filter(passed).count(), recent.exclude(passed).count()

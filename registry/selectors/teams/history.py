"""What was a team's: its part of the audit trail, and the names under which calls were logged."""

from collections.abc import Callable, Collection, Iterator

from django.db.models import Model, Q, TextField
from django.db.models.functions import Cast

from registry.models import AccessRequest, Agent, Approval, Call, Membership, Release, Run
from registry.policy.config.snapshot import Address
from registry.policy.rules.entry import RULES
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.teams.entry import CLAIMED
from registry.selectors.releases.draft import release_snapshot
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import of_agents, of_roles, of_tools


def audited_subjects(teams: frozenset[str]) -> Iterator[tuple[str, Q]]:
    """For each kind of subject in the audit trail, those that these teams own now."""
    known = owners()
    yield "team", Q(subject__in=teams)
    yield "tool", of_tools(teams, "subject")
    yield "agent", of_agents(teams, "subject")
    for section in CLAIMED:
        yield section.removesuffix("s"), Q(subject__in=known.names(section, teams))
    for section in (RULES, COMPOSITES):
        names = {name for policy in known.policies for name in policy.texts(section)}
        yield section.removesuffix("s"), Q(subject__in=[it for it in names if known.of(section, it) in teams])
    requests = Approval.objects.filter(of_tools(teams, "tool_key") | of_roles(teams, "role"))
    runs = Run.objects.filter(of_roles(teams, "agent__role"))
    asked = AccessRequest.objects.filter(Q(team__in=teams) | Q(role_team__in=teams))
    releases = Release.objects.filter(teams__in=teams)
    for kind, rows in (("approval", requests), ("run", runs), ("access", asked), ("release", releases)):
        yield kind, Q(subject__in=rows.order_by().values_list(Cast("pk", TextField())))


def owners_of_numbered(kind: str, subjects: Collection[str]) -> dict[str, str | None]:
    """For the kinds of subject that are no entries of the policy. A request is its decider's."""
    known, numbers = owners(), [it for it in subjects if it.isdecimal()]
    ways: dict[str, tuple[type[Model], str, Callable[[str], str | None]]] = {
        "approval": (Approval, "tool_key", known.of_tool),
        "run": (Run, "agent__role", known.of_role),
        "access": (AccessRequest, "team", lambda team: team or None),
        "release": (Release, "teams", lambda teams: teams if len(teams.split()) == 1 else None),
    }
    if kind not in ways:
        return {}
    model, column, owner = ways[kind]
    rows = model._default_manager.filter(pk__in=numbers).values_list("pk", column)
    return {str(pk): owner(value) for pk, value in rows}


def has_calls_of_others(address: Address, team: str) -> bool:
    """The log goes with a name, so a team that took this upstream's or role's would read those calls."""
    section, name = address
    calls = Call.objects.filter(upstream=name)
    if section == "roles":
        calls = Call.objects.filter(Q(agent__in=Agent.objects.filter(role=name)) | Q(agent=None), role=name)
    members = Membership.objects.filter(team=team).values("user__username")
    if calls.filter(release=None).exclude(session__person__in=members).exists():
        return True
    last = Release.objects.filter(number__in=calls.order_by("-pk").exclude(release=None).values("release")[:1]).first()
    return last is not None and release_snapshot(last.number).owners.of(section, name) != team

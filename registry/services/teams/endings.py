"""How requests for access end without a decision, and what stops with a grant. Callers hold `policy_lock`."""

from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from registry.models import AccessRequest, Agent
from registry.policy.config.snapshot import Snapshot
from registry.policy.teams.grants import owners_for
from registry.policy.teams.owners import owner_name
from registry.selectors.identity.people import given_roles
from registry.selectors.teams.grants import Status, role_grants_of, standing_as
from registry.services.access import Actor
from registry.services.audit import record
from registry.services.notifications.outbox import announce


def close(actor: Actor, request: AccessRequest, status: AccessRequest.Status, reason: str = "") -> list[Agent]:
    """Returns the keys and clients that rested on it, for the caller to retire."""
    request.status, request.end_reason = status, reason
    request.ended_by, request.ended_at = actor.name, timezone.now()
    request.save()
    note(actor, request, status, reason=reason)
    return list(request.agents.filter(revoked_at=None))


def note(actor: Actor, request: AccessRequest, verb: str, **more: object) -> None:
    record(actor, f"access.{verb}", request.pk, person=request.user.username, what=str(request), **more)


def tell(request: AccessRequest, event: str, title: str) -> None:
    """Reasons stay in the console: they may be sensitive."""
    data = {"id": request.pk, "user": request.user.username, "role": request.role, "tool_key": request.tool_key or None}
    data |= {"status": request.status, "team": request.team or None, "seconds": request.seconds}
    teams = [request.team] if request.status == Status.PENDING else [request.team, request.role_team]
    announce(event=event, title=title, text=f"{title}.", link=request.url, data=data, teams=teams)


def _open() -> Q:
    return standing_as(Status.PENDING) | standing_as(Status.APPROVED)


def follow_release(actor: Actor, live: Snapshot) -> list[Agent]:
    """A grant is one owner's word to another, so it ends when either changes. A request goes to the new owner."""
    resting = []
    for request in AccessRequest.objects.filter(_open()).select_related("user"):
        now = owners_for(live, request.role, request.tool_key)
        if now == (request.team, request.role_team):
            continue
        if now is None:
            gone = "tool" if request.role in live.roles else "role"
            resting += close(actor, request, Status.LAPSED, f"The {gone} was removed.")
        elif request.status == Status.APPROVED:
            what, owner = (request.kind, now[0]) if now[0] != request.team else ("role", now[1])
            resting += close(actor, request, Status.LAPSED, f"The {what} passed to {owner_name(owner)}.")
        else:
            request.team, request.role_team = now
            request.save()
            tell(request, "access.requested", f"{request.user.username} asks for {request}")
    return resting


def follow_person(actor: Actor, user: User) -> None:
    """A leaver's requests and roles end. A tool that they got for a role stays with that role."""
    if not user.is_active:
        theirs = AccessRequest.objects.filter(_open(), user=user)
        for request in theirs.exclude(Q(status=Status.APPROVED) & ~Q(tool_key="")):
            close(actor, request, Status.LAPSED, "They were deactivated.")
    rest_clients_on_grants(user)


def rest_clients_on_grants(user: User) -> None:
    """A client whose role the person holds only by a grant expires with it, which every process sees at use."""
    held = list(role_grants_of(user))
    given = given_roles(user) if held else []
    for grant in held:
        resting = set(grant.agents.all())
        for agent in user.agents.filter(role=grant.role, revoked_at=None).exclude(client_id=""):
            if grant.role not in given and agent not in resting:
                grant.agents.add(agent)
                agent.expires_at = min(filter(None, (agent.expires_at, grant.expires_at)), default=None)
            elif grant.role in given and agent in resting:
                grant.agents.remove(agent)
                agent.expires_at = None if agent.expires_at == grant.expires_at else agent.expires_at
            agent.save(update_fields=["expires_at"])

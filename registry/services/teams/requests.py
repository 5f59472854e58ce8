"""Asking for a role or a tool, and the owner's answer. It applies at once, and no release carries it."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from registry.encryption import new_token, token_hash, token_hint
from registry.models import AccessRequest, Agent
from registry.policy.errors import Forbidden, Invalid, NotFound, Refused
from registry.policy.teams.grants import obstacles, owners_for
from registry.policy.text.jsontext import storable
from registry.policy.tools.surface import surface
from registry.selectors.approvals.requests import is_solo
from registry.selectors.identity.people import given_roles
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.teams.catalogue import catalogue
from registry.selectors.teams.grants import Status, find_access_request, grants, pending_access, served
from registry.services.access import Ability, Actor
from registry.services.approvals.reviewers import reviewers_besides
from registry.services.audit import record
from registry.services.identity.consents import free_name
from registry.services.identity.retiring import retire_agents
from registry.services.releases.state import announce_live_change, policy_lock, tools_lock
from registry.services.teams.endings import close, note, tell

MAX_REASON = 1000
LONGEST = 366 * 86_400
MOST_WAITING = 50
"""For each person."""


def visible_request(actor: Actor, pk: int) -> AccessRequest:
    return find_access_request(pk, actor.user, actor.teams_for(Ability.VIEW))


def ask_for_access(
    *, actor: Actor, role: str, tool: str = "", reason: str, seconds: int | None = None
) -> AccessRequest:
    """For the role itself, or with `tool` for that tool for the role. Asking again gives the request that waits."""
    if not (reason := _checked(reason)):
        raise Invalid(fields={"reason": "Say what it is for, so that the owner can decide."})
    _check_duration(seconds)
    with tools_lock():
        live = live_snapshot()
        if not live.teams:
            raise Refused("Access is asked of a team, and none is published. Ask an admin instead.")
        for kind, name in (("role", role), ("tool", tool))[: 1 + bool(tool)]:
            if name not in (known := catalogue(kind)):
                raise Invalid(fields={kind: str(NotFound(f"published {kind}", storable(name, 200), known))})
        team, role_team = owners_for(live, role, tool) or ("", "")
        if tool:
            actor.require(Ability.EDIT, role_team)
        request = AccessRequest(user=actor.person, role=role, tool_key=tool, team=team, role_team=role_team)
        if waiting := _for_the_same(pending_access(), request).first():
            if (waiting.user, waiting.reason, waiting.seconds) == (actor.user, reason, seconds):
                return waiting
            raise Refused(
                f"{waiting.user.username} has already asked for this: {waiting.url} Withdraw that to ask anew."
            )
        if problem := _needless(request) or obstacle(request):
            raise Refused(problem)
        if pending_access().filter(user=actor.person).count() >= MOST_WAITING:
            raise Refused(f"{MOST_WAITING} of your requests are waiting. Withdraw some, or wait for their answers.")
        request.reason, request.seconds = reason, seconds
        request.save()
        note(actor, request, "requested", reason=reason, seconds=seconds, owner=team)
        tell(request, "access.requested", f"{actor.name} asks for {request}")
    return request


def _checked(reason: str) -> str:
    if len(reason := reason.replace("\r\n", "\n").strip()) > MAX_REASON:
        raise Invalid(fields={"reason": f"Give up to {MAX_REASON:,} characters."})
    return storable(reason)


def _check_duration(seconds: int | None) -> None:
    if seconds is not None and not 1 <= seconds <= LONGEST:
        raise Invalid(fields={"seconds": "Give from one second to a year, or leave it out for no limit."})


def _for_the_same(requests: QuerySet[AccessRequest], request: AccessRequest) -> QuerySet[AccessRequest]:
    same = requests.filter(role=request.role, tool_key=request.tool_key)
    return same if request.tool_key else same.filter(user=request.user)


def _needless(request: AccessRequest) -> str:
    """A grant that will expire can be asked for again, to renew it."""
    is_granted = _for_the_same(grants(), request).filter(expires_at=None).exists()
    if not request.tool_key:
        return f"You already hold {request}." if is_granted or request.role in given_roles(request.user) else ""
    is_held = is_granted or request.tool_key in surface(live_snapshot(), request.role).by_key
    return f"The role {request.role} already has this tool." if is_held else ""


def obstacle(request: AccessRequest) -> str:
    """Why it would give nothing now, or gives nothing though it is approved."""
    if not request.tool_key or request.standing not in (Status.PENDING, Status.APPROVED):
        return ""
    if request.status == Status.PENDING and not Actor.of(request.user).can(Ability.EDIT, request.role_team):
        return f"{request.user.username} may no longer edit the role {request.role}. One of its editors has to ask."
    return next(obstacles(served().snapshot, request.role, request.tool_key), "")


def replaced_by(request: AccessRequest) -> AccessRequest | None:
    """The grant that approving it would end, even if that one would last longer."""
    return _for_the_same(grants(), request).last() if request.status == Status.PENDING else None


def _may_decide_their_own() -> bool:
    return is_solo() and not live_snapshot().second_person


def possible_deciders(request: AccessRequest) -> list[str]:
    return reviewers_besides([] if _may_decide_their_own() else [request.user.username], team=request.team)


def may_decide(actor: Actor, request: AccessRequest) -> bool:
    return actor.can(Ability.REVIEW, request.team) and (actor.user != request.user or _may_decide_their_own())


def may_end(actor: Actor, request: AccessRequest) -> bool:
    """The owner takes it back, or whoever has it gives it up."""
    has_it = actor.can(Ability.EDIT, request.role_team) if request.tool_key else actor.user == request.user
    return has_it or actor.can(Ability.REVIEW, request.team)


def decide_access(
    *, actor: Actor, pk: int, approves: bool, reason: str = "", seconds: int | None = None
) -> AccessRequest:
    """`seconds` grants it for less time than was asked. The same person's same answer counts once."""
    reason, status = _checked(reason), Status.APPROVED if approves else Status.REJECTED
    _check_duration(seconds)
    with tools_lock():
        request = visible_request(actor, pk)
        actor.require(Ability.REVIEW, request.team)
        if not may_decide(actor, request):
            others = " or ".join(possible_deciders(request)[:3]) or "an admin to add another reviewer"
            raise Forbidden(f"This is your own request, so someone else must decide it. Ask {others}.")
        if (request.status, request.decided_by) == (status, actor.name):
            return request
        _require_standing(request, Status.PENDING)
        if approves:
            _grant(actor, request, seconds)
        request.status, request.answer = status, reason
        request.decided_by, request.decided_at = actor.name, timezone.now()
        request.save()
        note(actor, request, status, reason=reason, until=request.expires_at and request.expires_at.isoformat())
        tell(request, "access.decided", f"{actor.name} {status} the request of {request.user.username} for {request}")
    return request


def _require_standing(request: AccessRequest, wanted: str) -> None:
    if request.standing != wanted:
        by = "" if request.standing == "expired" else request.ended_by or request.decided_by
        raise Refused(f"Nothing was changed: this request is {request.standing}{f', by {by}' if by else ''}.")


def _grant(actor: Actor, request: AccessRequest, seconds: int | None) -> None:
    """It takes over from an earlier grant of the same thing, with the keys and clients that rest on that."""
    if problem := obstacle(request):
        raise Refused(problem)
    if seconds and request.seconds and seconds > request.seconds:
        raise Invalid(fields={"seconds": "This is longer than was asked for. Give a shorter time, or none."})
    lasts = seconds or request.seconds
    request.expires_at = timezone.now() + timedelta(seconds=lasts) if lasts else None
    for earlier in _for_the_same(grants(), request):
        for agent in close(actor, earlier, Status.REPLACED, f"Request {request.pk} took over."):
            own_limit = None if agent.expires_at == earlier.expires_at else agent.expires_at
            agent.expires_at = min(filter(None, (own_limit, request.expires_at)), default=None)
            agent.save(update_fields=["expires_at"])
            request.agents.add(agent)
    announce_live_change()


def withdraw_access(*, actor: Actor, pk: int) -> AccessRequest:
    with policy_lock():
        request = visible_request(actor, pk)
        if actor.user != request.user and not (request.tool_key and actor.can(Ability.EDIT, request.role_team)):
            raise Forbidden(f"Only {request.user.username} can withdraw this request. Its owner can reject it.")
        if request.status != Status.WITHDRAWN:
            _require_standing(request, Status.PENDING)
            close(actor, request, Status.WITHDRAWN)
    return request


def revoke_access(*, actor: Actor, pk: int, reason: str = "") -> AccessRequest:
    reason = _checked(reason)
    with policy_lock():
        request = visible_request(actor, pk)
        if not may_end(actor, request):
            actor.require(Ability.REVIEW, request.team)
        if request.status != Status.REVOKED:
            _require_standing(request, Status.APPROVED)
            retire_agents(actor, close(actor, request, Status.REVOKED, reason))
            tell(request, "access.decided", f"{actor.name} revoked {request}, which {request.user.username} asked for")
    return request


def make_key(*, actor: Actor, pk: int) -> tuple[Agent, str]:
    """For a client that cannot sign in. It replaces the grant's earlier key, under the same name and budgets."""
    key = new_token("twk")
    with policy_lock():
        request = visible_request(actor, pk)
        if request.tool_key or actor.user != request.user:
            raise Forbidden("Only the person who was granted a role can make a key with it.")
        _require_standing(request, Status.APPROVED)
        user, role = request.user, request.role
        retire_agents(
            actor, user.agents.filter(role=role, client_id="", revoked_at=None, grants__isnull=False).distinct()
        )
        agent = request.agents.create(
            name=free_name(user, role),
            role=role,
            user=user,
            key_hash=token_hash(key),
            key_hint=token_hint(key),
            created_by=actor.name,
            expires_at=request.expires_at,
        )
        record(actor, "agent.created", agent.name, role=role, user=user.username, access_request=request.pk)
    return agent, key

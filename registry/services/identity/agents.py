"""Agents' keys and blocks. These are live state: they take effect on the next call, and no rollback undoes them."""

import re
from datetime import datetime

from django.utils import timezone

from registry.encryption import new_token, token_hash, token_hint
from registry.models import Agent, Block
from registry.policy.config.fields import AGENT_NAME_PATTERN, AGENT_NAME_RULE
from registry.policy.errors import Invalid, NotFound, Refused, did_you_mean
from registry.policy.text.jsontext import Json, storable
from registry.selectors.identity.agents import agent_by_id, expiry_of
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.edits import require_unchanged
from registry.services.identity.accounts import find_user
from registry.services.identity.links import require_active
from registry.services.identity.retiring import retire_agents
from registry.services.releases.state import announce_live_change, policy_lock


def find_agent(name: str) -> Agent:
    """The agent of that name whose key is not revoked."""
    agents = Agent.objects.filter(revoked_at=None)
    agent = agents.filter(name=storable(name)).first()
    if agent is None:
        raise NotFound("unrevoked key named", name, agents.values_list("name", flat=True))
    return agent


def _unrevoked(name: str, agent_id: int | None) -> Agent:
    """By name, or by id: a revoked key's name may have passed to a new key, which a stale page must not reach."""
    agent = find_agent(name) if agent_id is None else agent_by_id(agent_id)
    if agent.revoked_at:
        raise Refused(f"This key of {agent.name} is already revoked, and cannot be changed. Make a new one.")
    return agent


def create_agent(
    *,
    actor: Actor,
    name: str,
    role: str,
    username: str | None = None,
    scene: str | None = None,
    orchestrator: bool = False,
    expires_at: datetime | None = None,
) -> tuple[Agent, str]:
    """Returns the agent and its key. Only the key's hash is kept."""
    actor.require(Ability.ADMINISTER)
    key = new_token("twk")
    with policy_lock():
        problems = {
            "name": _name_problem(name),
            "role": _missing("roles", role),
            "scene": scene and _missing("scenes", scene),
            "expires_at": expires_at and expires_at <= timezone.now() and "This is in the past. Give a later time.",
        }
        if any(problems.values()):
            raise Invalid(fields={field: problem for field, problem in problems.items() if problem})
        user = find_user(username) if username else None
        if user:
            require_active(user, "a key for them")
        agent = Agent.objects.create(
            name=name,
            role=role,
            scene=scene or "",
            user=user,
            orchestrator=orchestrator,
            key_hash=token_hash(key),
            key_hint=token_hint(key),
            created_by=actor.name,
            expires_at=expires_at,
        )
        record(actor, "agent.created", name, role=role, scene=scene, user=username, orchestrator=orchestrator)
    return agent, key


def set_agent_expiry(
    *, actor: Actor, name: str = "", agent_id: int | None = None, expires_at: datetime | None, base: Json | None = None
) -> Agent:
    actor.require(Ability.ADMINISTER)
    with policy_lock():
        agent = _unrevoked(name, agent_id)
        before, agent.expires_at = expiry_of(agent), expires_at
        after = expiry_of(agent)
        require_unchanged(f"the key of {agent.name}", now=before, mine=after, base=base)
        agent.save(update_fields=["expires_at"])
        record(actor, "agent.edited", agent.name, before=before, after=after)
        announce_live_change()
    return agent


def revoke_agent(*, actor: Actor, name: str = "", agent_id: int | None = None) -> Agent:
    """Anyone may revoke an agent that acts for them."""
    with policy_lock():
        if not (actor.user and actor.user.agents.filter(pk=agent_id or 0).exists()):
            actor.require(Ability.ADMINISTER)
        retire_agents(actor, [agent := _unrevoked(name, agent_id)])
    return agent


def block(*, actor: Actor, kind: str, target: str, reason: str = "") -> Block:
    """A blocked tool stays listed, so that the agent is told why its call is refused."""
    actor.require(Ability.ADMINISTER)
    with policy_lock():
        _require_target(kind, target)
        standing = Block.objects.filter(kind=kind, target=target).first()
        if standing and reason in ("", standing.reason):
            return standing
        fields = {"reason": storable(reason, 500), "created_by": actor.name, "created_at": timezone.now()}
        blocked, _ = Block.objects.update_or_create(kind=kind, target=target, defaults=fields)
        record(actor, f"{kind}.blocked", target, reason=blocked.reason)
        announce_live_change()
    return blocked


def unblock(*, actor: Actor, kind: str, target: str, seen_at: datetime | None = None) -> None:
    """`seen_at` is when the person was shown the block. One that was set after that is not theirs to lift unseen."""
    actor.require(Ability.ADMINISTER)
    with policy_lock():
        if (blocked := Block.objects.filter(kind=storable(kind), target=storable(target)).first()) is None:
            raise NotFound(f"block on the {kind}", target)
        if seen_at and blocked.created_at > seen_at:
            because = f" Their reason: {blocked.reason}" if blocked.reason else ""
            raise Refused(
                f"{blocked.created_by} blocked the {blocked} after you opened the page, so it stays.{because}"
            )
        blocked.delete()
        record(actor, f"{kind}.unblocked", target)
        announce_live_change()


def _name_problem(name: str) -> str | None:
    if not re.fullmatch(AGENT_NAME_PATTERN, name):
        return AGENT_NAME_RULE
    if Agent.objects.filter(name=name, revoked_at=None).exists():
        return f"There is already a key named {name!r}. Revoke it, or pick another name."
    return None


def _missing(section: str, name: str) -> str | None:
    known = {*live_snapshot().texts(section), *draft_snapshot().texts(section)}
    if name in known:
        return None
    hint = did_you_mean(name, known) or (f" The {section} are {', '.join(sorted(known))}." if known else " Add it.")
    return f"There is no {section.removesuffix('s')} {name!r}.{hint}"


def _require_target(kind: str, target: str) -> None:
    live, draft = live_snapshot(), draft_snapshot()
    known: set[str]
    match kind:
        case Block.Kind.AGENT:
            known = set(Agent.objects.filter(revoked_at=None).values_list("name", flat=True))
        case Block.Kind.TOOL:
            known = {*live.tools, *draft.tools}
        case Block.Kind.UPSTREAM:
            known = {*live.upstreams, *draft.upstreams}
        case _:
            raise Invalid(fields={"kind": "Block a tool, an agent or an upstream."})
    if target not in known:
        raise NotFound(kind, target, known)

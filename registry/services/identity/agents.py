"""Agents' keys and blocks. These are live state: they take effect on the next call, and no rollback undoes them."""

import re
from datetime import datetime

from django.contrib.auth.models import User
from django.utils import timezone

from registry.encryption import new_token, token_hash, token_hint
from registry.models import Agent, Block
from registry.policy.config.fields import AGENT_NAME_PATTERN, AGENT_NAME_RULE
from registry.policy.errors import Forbidden, Invalid, NotFound, Refused, did_you_mean
from registry.policy.text.jsontext import Json, storable
from registry.selectors.identity.agents import agent_by_id, expiry_of
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.owners import owner_of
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
    actor.require_over(Ability.ADMINISTER, "roles", role)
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
        if not actor.can(Ability.ADMINISTER):
            _require_nobody_elses(actor, name, user)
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


def _require_nobody_elses(actor: Actor, name: str, user: User | None) -> None:
    """A key carries its person's connections and identities, and its name carries budgets, blocks and a history."""
    if user and user != actor.user:
        raise Forbidden(
            f"Only an admin of the whole installation may make a key that acts for someone else. Make one for "
            f"yourself or for nobody, or have {user.username} sign in from their client."
        )
    was_used = Agent.objects.filter(name=name).exists() or ("agents", name) in draft_snapshot().entries
    if was_used and not actor.can_over(Ability.ADMINISTER, "agents", name):
        raise Invalid(fields={"name": f"{name!r} has named an agent that is not your team's. Pick another name."})


def set_agent_expiry(
    *, actor: Actor, name: str = "", agent_id: int | None = None, expires_at: datetime | None, base: Json | None = None
) -> Agent:
    actor.require_somewhere(Ability.ADMINISTER)
    with policy_lock():
        agent = _unrevoked(name, agent_id)
        actor.require_over(Ability.ADMINISTER, "roles", agent.role)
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
            actor.require_somewhere(Ability.ADMINISTER)
            actor.require_over(Ability.ADMINISTER, "roles", _unrevoked(name, agent_id).role)
        retire_agents(actor, [agent := _unrevoked(name, agent_id)])
    return agent


def block(*, actor: Actor, kind: str, target: str, reason: str = "") -> Block:
    """A blocked tool stays listed, so that the agent is told why its call is refused."""
    actor.require_over(Ability.ADMINISTER, f"{kind}s", target)
    with policy_lock():
        _require_target(kind, target)
        if standing := Block.objects.filter(kind=kind, target=target).first():
            _require_liftable(actor, standing)
        if standing and reason in ("", standing.reason):
            return standing
        fields = {"reason": storable(reason, 500), "created_by": actor.name, "created_at": timezone.now()}
        blocked, _ = Block.objects.update_or_create(kind=kind, target=target, defaults=fields)
        record(actor, f"{kind}.blocked", target, reason=blocked.reason)
        announce_live_change()
    return blocked


def unblock(*, actor: Actor, kind: str, target: str, seen_at: datetime | None = None) -> None:
    """`seen_at` is when the person was shown the block. One that was set after that is not theirs to lift unseen."""
    actor.require_over(Ability.ADMINISTER, f"{kind}s", target)
    with policy_lock():
        if (blocked := Block.objects.filter(kind=storable(kind), target=storable(target)).first()) is None:
            raise NotFound(f"block on the {kind}", target)
        _require_liftable(actor, blocked)
        if seen_at and blocked.created_at > seen_at:
            because = f" Their reason: {blocked.reason}" if blocked.reason else ""
            raise Refused(
                f"{blocked.created_by} blocked the {blocked} after you opened the page, so it stays.{because}"
            )
        blocked.delete()
        record(actor, f"{kind}.unblocked", target)
        announce_live_change()


def _require_liftable(actor: Actor, blocked: Block) -> None:
    """A block by the installation binds the team, like its rules, and goes on doing so when its author has left."""
    if not actor.can(Ability.ADMINISTER):
        team = owner_of(f"{blocked.kind}s", blocked.target)
        author = User.objects.filter(username=blocked.created_by, memberships__team=team, memberships__group="admin")
        if not author.exclude(groups__name="admin").exists():
            raise Forbidden(
                f"{blocked.created_by} blocked the {blocked}, and not as an admin of team {team}. "
                "Ask an admin of the whole installation."
            )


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

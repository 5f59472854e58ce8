"""A person lets an MCP client act for them. That makes an agent, for which the client's OAuth tokens stand."""

import re
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone
from oauth2_provider.models import Application, clear_expired

from registry.encryption import new_token, token_hash
from registry.models import Agent
from registry.policy.errors import Forbidden
from registry.selectors.identity.people import held_roles
from registry.selectors.releases.draft import live_snapshot
from registry.services.access import Actor
from registry.services.audit import record
from registry.services.identity.retiring import retire_agents
from registry.services.releases.state import policy_lock
from registry.services.teams.endings import rest_clients_on_grants

_UNUSED_FOR = timedelta(days=7)


def give_consent(*, actor: Actor, client_id: str, client_name: str, resource: str, role: str, scene: str) -> Agent:
    """It replaces the person's earlier consent to that client and address, unless it is the same."""
    user = actor.user
    assert user is not None
    with policy_lock():
        user.refresh_from_db()
        if role not in held_roles(user) or role not in live_snapshot().roles:
            raise Forbidden(f"You do not hold the role {role[:80]!r}, so you cannot give it. Ask an admin for it.")
        if scene:
            live_snapshot().require("scenes", scene)
        earlier = user.agents.filter(client_id=client_id, resource=resource, revoked_at=None)
        if (same := earlier.filter(role=role, scene=scene).first()) and same.status == "active":
            return same
        if earlier:
            retire_agents(actor, earlier)
        agent = Agent.objects.create(
            name=free_name(user, client_name),
            role=role,
            scene=scene,
            user=user,
            client_id=client_id,
            resource=resource,
            key_hash=token_hash(new_token("unused")),
            key_hint="OAuth",
            created_by=actor.name,
        )
        rest_clients_on_grants(user)
        record(actor, "agent.authorised", agent.name, role=role, scene=scene, client=client_id)
    return agent


def free_name(user: User, client_name: str) -> str:
    """The client chose its own name, so ours starts with the person's."""
    name = " ".join(re.sub(r"[^\w .@-]", " ", f"{user.username[:30]} in {client_name or 'a client'}").split())
    name = name.lstrip(".@- ")[:58].strip()
    taken = set(Agent.objects.filter(name__startswith=name, revoked_at=None).values_list("name", flat=True))
    return next(it for it in (name, *(f"{name} {n}" for n in range(2, len(taken) + 2))) if it not in taken)


def forget_unused_clients() -> None:
    """Anyone may register a client, so those that nobody authorised do not stay."""
    clear_expired()
    authorised = Agent.objects.exclude(client_id="").values("client_id")
    Application.objects.filter(created__lt=timezone.now() - _UNUSED_FOR).exclude(client_id__in=authorised).delete()

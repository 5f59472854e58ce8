"""Which agent, and which run, a bearer credential stands for."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone
from oauth2_provider.models import AccessToken

from registry.models import Agent, Run


@dataclass(frozen=True)
class Credential:
    agent: Agent
    run: Run | None = None
    expires_at: datetime | None = None
    """An OAuth token's own."""


def find_credential(token_hash: str) -> Credential | None:
    """A run's token stands only while its orchestrator's key does, and an OAuth token while its consent does."""
    if agent := Agent.objects.select_related("user").filter(key_hash=token_hash).first():
        return Credential(agent) if _stands(agent) else None
    if run := Run.objects.select_related("agent__user").filter(token_hash=token_hash).first():
        return Credential(run.agent, run) if _stands(run.agent) else None
    tokens = AccessToken.objects.filter(token_checksum=token_hash, expires__gt=timezone.now())
    for user_id, client_id, resource, expires in tokens.values_list(
        "user", "application__client_id", "resource", "expires"
    ):
        if agent := consenting_agent(user_id, client_id, resource):
            return Credential(agent, expires_at=expires)
    return None


def consenting_agent(user_id: int | None, client_id: str | None, resources: list[str]) -> Agent | None:
    """Consent is only ever given for one of our own addresses, so a token for any other, or for none, has no agent."""
    if not (user_id and client_id and len(resources) == 1):
        return None
    given = Agent.objects.filter(user=user_id, client_id=client_id, resource=resources[0], revoked_at=None)
    return next(filter(_stands, given.select_related("user")), None)


def _stands(agent: Agent) -> bool:
    return agent.status == "active" and (agent.user is None or agent.user.is_active)

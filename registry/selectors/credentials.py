"""Which agent, and which run, a bearer credential stands for."""

from dataclasses import dataclass

from registry.models import Agent, Run


@dataclass(frozen=True)
class Credential:
    agent: Agent
    run: Run | None = None


def find_credential(token_hash: str) -> Credential | None:
    """A run's token stands only while its orchestrator's key does."""
    run = None
    agent = Agent.objects.select_related("user").filter(key_hash=token_hash).first()
    if agent is None and (run := Run.objects.select_related("agent__user").filter(token_hash=token_hash).first()):
        agent = run.agent
    if agent is None or agent.status != "active" or (agent.user and not agent.user.is_active):
        return None
    return Credential(agent, run)

from django.conf import settings
from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape
from console.api.framework.wire import Moment
from console.client_settings import client_settings
from registry.models import Agent
from registry.policy.config.fields import Entry
from registry.selectors.identity.agents import agent_by_id, agents
from registry.services.access import Ability, Actor, Scope
from registry.services.identity import agents as services

_STATUSES = ["active", "expired", "revoked"]


class AgentSerializer(ModelShape):
    user = serializers.CharField(source="user.username", allow_null=True, help_text="The person it acts for.")
    status = serializers.ChoiceField(_STATUSES)
    blocked = serializers.BooleanField()
    signed_in = serializers.BooleanField(allow_null=True, help_text="Whether a client holds tokens. Null for a key.")
    last_used = serializers.DateTimeField(allow_null=True)

    class Meta:
        model = Agent
        exclude = ["key_hash"]


class ClientSettingSerializer(Shape):
    client = serializers.CharField()
    where = serializers.CharField()
    text = serializers.CharField()


class AgentWithKeySerializer(AgentSerializer):
    key = serializers.CharField(help_text="Shown only now.")
    endpoint = serializers.URLField()
    clients = ClientSettingSerializer(many=True)


class NewAgent(Entry):
    name: str
    role: str
    scene: str | None = None
    user: str | None = Field(None, description="The user name of the person it acts for.")
    orchestrator: bool = False
    expires_at: Moment | None = None


class Expiry(Entry):
    expires_at: Moment | None = Field(description="Null for never. A time that has passed stops the key at once.")


@listing(
    AgentSerializer,
    status=filters.choice(_STATUSES),
    q=filters.search("the name, role, user or key hint"),
    scope=Scope.TEAMS,
)
def list_agents(actor: Actor, status: str = "", q: str = "") -> QuerySet[Agent]:
    """Every agent, revoked ones too."""
    return agents(status=status, search=q, teams=actor.teams_for(Ability.VIEW))


@operation(Ability.ADMINISTER, takes=NewAgent, returns=AgentWithKeySerializer, status=201, scope=Scope.TEAMS)
def create_agent(actor: Actor, body: NewAgent) -> Agent:
    """Make a key, with settings to paste into the common clients."""
    made, key = services.create_agent(actor=actor, username=body.user, **body.model_dump(exclude={"user"}))
    agent, endpoint = agent_by_id(made.pk), f"{settings.PUBLIC_URL}/mcp"
    vars(agent).update(key=key, endpoint=endpoint, clients=client_settings(endpoint, key))
    return agent


@operation(Ability.VIEW, returns=AgentSerializer, scope=Scope.TEAMS)
def get_agent(actor: Actor, id: int) -> Agent:
    """One agent."""
    return agent_by_id(id, actor.teams_for(Ability.VIEW))


@operation(Ability.ADMINISTER, takes=Expiry, returns=AgentSerializer, scope=Scope.TEAMS)
def set_agent_expiry(actor: Actor, id: int, body: Expiry) -> Agent:
    """Set when the key stops working."""
    services.set_agent_expiry(actor=actor, agent_id=id, expires_at=body.expires_at)
    return agent_by_id(id)


@operation(Ability.ADMINISTER, returns=AgentSerializer, scope=Scope.TEAMS)
def revoke_agent(actor: Actor, id: int) -> Agent:
    """Stop the key for good, from its next call."""
    services.revoke_agent(actor=actor, agent_id=id)
    return agent_by_id(id)


urlpatterns = [
    route("agents/", get=list_agents, post=create_agent),
    route("agents/<row:id>/", get=get_agent, patch=set_agent_expiry),
    route("agents/<row:id>/revoke/", post=revoke_agent),
]

from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape
from registry.models import GroupMapping
from registry.policy.config.fields import Entry
from registry.policy.text.jsontext import Json
from registry.services.access import Ability, Actor
from registry.services.identity import accounts, second_factors, sign_on
from registry.services.upstreams import connections


class GroupMappingSerializer(ModelShape):
    class Meta:
        model = GroupMapping
        fields = "__all__"


class ConnectionSerializer(Shape):
    name = serializers.CharField(help_text="The upstream's.")
    credential = serializers.CharField()
    connected = serializers.BooleanField()
    url = serializers.CharField(help_text="The page on which to connect.")


class NewMapping(Entry):
    provider_group: str = Field(description="* is everyone who can sign in at the provider.")
    groups: list[str] = []
    roles: list[str] = []
    teams: list[str] = Field([], description="Groups within teams, each as team:group.")


class OwnToken(Entry):
    token: str


@listing(GroupMappingSerializer, ability=Ability.ADMINISTER)
def list_group_mappings() -> QuerySet[GroupMapping]:
    """What each group at the sign-on provider gives."""
    return GroupMapping.objects.all()


@operation(Ability.ADMINISTER, takes=NewMapping, returns=GroupMappingSerializer)
def map_group(actor: Actor, body: NewMapping) -> GroupMapping:
    """Add a mapping, or replace the one for that group."""
    return sign_on.map_group(actor=actor, **body.model_dump())


@operation(Ability.ADMINISTER)
def unmap_group(actor: Actor, id: int) -> None:
    """Remove a mapping."""
    sign_on.unmap_group(actor=actor, mapping_id=id)


@operation(Ability.ADMINISTER)
def reset_second_factor(actor: Actor, username: str) -> None:
    """Remove someone else's second factor."""
    second_factors.disable_second_factor(actor=actor, user=accounts.find_user(username))


@listing(ConnectionSerializer, ability=Ability.SELF)
def list_my_connections(actor: Actor) -> list[Json]:
    """The upstreams that take your own credential."""
    made = connections.working_connections(actor)
    return [
        {
            "name": name,
            "credential": it.credential,
            "connected": made[name] is not None,
            "url": connections.connection_url(name, it),
        }
        for name, it in connections.connectable(actor).items()
    ]


@operation(Ability.SELF, takes=OwnToken)
def connect_my_token(actor: Actor, name: str, body: OwnToken) -> None:
    """Store your own token for an upstream."""
    connections.connect_with_token(actor=actor, name=name, token=body.token)


@operation(Ability.SELF)
def remove_my_connection(actor: Actor, name: str) -> None:
    """Forget your credential for an upstream."""
    connections.disconnect(actor=actor, name=name)


urlpatterns = [
    route("groups/mappings/", get=list_group_mappings, post=map_group),
    route("groups/mappings/<row:id>/", delete=unmap_group),
    route("users/<str:username>/second-factor/", delete=reset_second_factor),
    route("me/connections/", get=list_my_connections),
    route("me/connections/<str:name>/", put=connect_my_token, delete=remove_my_connection),
]

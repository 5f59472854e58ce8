from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework.entries import for_its_team
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, StoredJson
from registry.models import Channel, Delivery
from registry.policy.config.fields import Entry
from registry.policy.text.jsontext import Json
from registry.selectors.notifications.channels import channels, deliveries, find_channel, find_delivery
from registry.services.access import Ability, Actor, Scope
from registry.services.notifications import channels as services
from registry.services.notifications.outbox import EVENTS


class ChannelSerializer(ModelShape):
    events = StoredJson()
    addresses = StoredJson(help_text="Empty for the people who may decide.")
    last_status = serializers.ChoiceField(Delivery.Status.values, allow_null=True, help_text="Of its newest delivery.")

    class Meta:
        model = Channel
        exclude = ["sealed"]


class ChannelWithSecretSerializer(ChannelSerializer):
    secret = serializers.CharField(allow_null=True, help_text="A signed webhook's secret. Shown only now.")


class DeliverySerializer(ModelShape):
    channel = serializers.CharField(source="channel.name")
    data = StoredJson()  # type: ignore[assignment]

    class Meta:
        model = Delivery
        fields = "__all__"


class ChannelTestSerializer(Shape):
    results = DeliverySerializer(many=True)


class NewChannel(Entry):
    name: str
    kind: Channel.Kind
    team: str | None = Field(None, description="It then hears only of what this team owns.")
    events: list[str] = Field(default_factory=lambda: list(EVENTS), description=f"All of: {', '.join(EVENTS)}.")
    url: str = Field("", description="For a webhook. Only its origin is shown again.")
    addresses: list[str] = Field([], description="For email. Empty for the people who may decide.")


class ChannelEdit(Entry):
    name: str | None = None
    events: list[str] | None = None
    url: str | None = None
    addresses: list[str] | None = None
    enabled: bool | None = None
    base: Json | None = Field(None, description="These fields as you read them. Only what differs is then changed.")


def _with_secret(channel: Channel, secret: str | None) -> Channel:
    vars(channel).update(secret=secret)
    return channel


@listing(ChannelSerializer, ability=Ability.ADMINISTER, scope=Scope.TEAMS)
def list_channels(actor: Actor) -> QuerySet[Channel]:
    """Where notifications go."""
    return channels(actor.teams_for(Ability.ADMINISTER))


@operation(Ability.ADMINISTER, takes=NewChannel, returns=ChannelWithSecretSerializer, status=201, scope=Scope.TEAMS)
def create_channel(actor: Actor, body: NewChannel) -> Channel:
    """Add a signed webhook, a Slack-compatible webhook or an email channel."""
    actor = for_its_team(actor, fields := body.model_dump())
    return _with_secret(*services.create_channel(actor=actor, **fields))


@operation(Ability.ADMINISTER, returns=ChannelSerializer, scope=Scope.TEAMS)
def get_channel(actor: Actor, id: int) -> Channel:
    """One channel."""
    return find_channel(id, actor.teams_for(Ability.ADMINISTER))


@operation(Ability.ADMINISTER, takes=ChannelEdit, returns=ChannelSerializer, scope=Scope.TEAMS)
def update_channel(actor: Actor, id: int, body: ChannelEdit) -> Channel:
    """Change the fields that are given."""
    return services.update_channel(actor=actor, channel_id=id, **body.model_dump())


@operation(Ability.ADMINISTER, scope=Scope.TEAMS)
def delete_channel(actor: Actor, id: int) -> None:
    """Delete the channel and its delivery log."""
    services.delete_channel(actor=actor, channel_id=id)


@operation(Ability.ADMINISTER, returns=ChannelTestSerializer, scope=Scope.TEAMS)
def send_channel_test(actor: Actor, id: int) -> Json:
    """Send a test now. Answers with what came of it, for each recipient."""
    return {"results": services.send_test(actor=actor, channel_id=id)}


@operation(Ability.ADMINISTER, returns=ChannelWithSecretSerializer, scope=Scope.TEAMS)
def replace_channel_secret(actor: Actor, id: int) -> Channel:
    """Sign with a new secret from now on."""
    return _with_secret(
        find_channel(id, actor.teams_for(Ability.ADMINISTER)), services.replace_secret(actor=actor, channel_id=id)
    )


@listing(DeliverySerializer, ability=Ability.ADMINISTER, scope=Scope.TEAMS)
def list_deliveries(actor: Actor) -> QuerySet[Delivery]:
    """The delivery log."""
    return deliveries(actor.teams_for(Ability.ADMINISTER))


@operation(Ability.ADMINISTER, returns=DeliverySerializer, scope=Scope.TEAMS)
def get_delivery(actor: Actor, id: int) -> Delivery:
    """One delivery."""
    return find_delivery(id, actor.teams_for(Ability.ADMINISTER))


@operation(Ability.ADMINISTER, returns=DeliverySerializer, scope=Scope.TEAMS)
def retry_delivery(actor: Actor, id: int) -> Delivery:
    """Try a failed delivery again within a few seconds."""
    return services.retry_delivery(actor=actor, delivery_id=id)


urlpatterns = [
    route("channels/", get=list_channels, post=create_channel),
    route("channels/<row:id>/", get=get_channel, patch=update_channel, delete=delete_channel),
    route("channels/<row:id>/test/", post=send_channel_test),
    route("channels/<row:id>/secret/", post=replace_channel_secret),
    route("deliveries/", get=list_deliveries),
    route("deliveries/<row:id>/", get=get_delivery),
    route("deliveries/<row:id>/retry/", post=retry_delivery),
]

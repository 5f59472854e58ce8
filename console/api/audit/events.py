"""The event feed, and the destinations that it is pushed to."""

from typing import Literal

from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.listing import DEFAULT_LIMIT, address_with, listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, described_as
from registry.models import Destination
from registry.policy.config.fields import Entry
from registry.policy.text.jsontext import Json
from registry.selectors.events.progress import destinations, find_destination, lag_behind
from registry.services.access import Ability, Actor, Scope
from registry.services.events import destinations as services
from registry.services.events.reading import MOST, MOST_WITH_PAYLOADS, read_events

_TEXT, _NUMBER = {"type": ["string", "null"]}, {"type": ["integer", "null"]}
_EVENT = {
    "type": "object",
    "description": "A call also has its tool, agent and figures, and an audit entry its action, subject and detail.",
    "properties": {
        "cursor": {"type": "integer"},
        "id": {"type": "string", "description": "The same whenever and however the event is read."},
        "at": {"type": "string", "format": "date-time"},
        "type": {"type": "string", "enum": ["call", "audit"]},
        **{"person": _TEXT, "team": _TEXT, "session": _NUMBER, "rule": _TEXT, "outcome": _TEXT},
    },
    "additionalProperties": True,
}
_AFTER = "An event's cursor, or `now`. Empty for the oldest event that is kept."
_TOKEN = "Sent in Authorization, after `Bearer` or `Splunk` unless it names its own scheme. Never shown again."


class EventPageSerializer(Shape):
    results = described_as({"type": "array", "items": _EVENT})
    next = serializers.URLField(allow_null=True, help_text="Null when there is no more just now.")
    cursor = serializers.IntegerField(help_text="Keep it, and give it as `after` next time.")
    missed = serializers.IntegerField(help_text="Events between `after` and `cursor` that retention has removed.")
    notice = serializers.CharField(allow_null=True, help_text="Says so, if there are any.")


class LagSerializer(Shape):
    events = serializers.IntegerField(help_text="About how many it has yet to be sent.")
    since = serializers.DateTimeField(allow_null=True, help_text="The time of the oldest of those.")


class DestinationSerializer(ModelShape):
    after = serializers.IntegerField(source="cursor", help_text="Its cursor: it has accepted everything up to here.")
    lag = serializers.SerializerMethodField()

    class Meta:
        model = Destination
        exclude = ["sealed", "due_at", "cursor"]

    def get_lag(self, destination: Destination) -> LagSerializer:
        return LagSerializer(lag_behind(destination.cursor)).data  # type: ignore[return-value]


class NewDestination(Entry):
    name: str
    kind: Literal["ndjson", "splunk", "otlp"] = "ndjson"
    url: str = Field(description="Only its origin is shown again.")
    token: str = Field("", description=_TOKEN)
    payloads: bool = False
    after: int | str = Field("", description=_AFTER)


class DestinationEdit(Entry):
    name: str | None = None
    url: str | None = None
    token: str | None = Field(None, description=f"{_TOKEN} Empty removes it.")
    payloads: bool | None = None
    enabled: bool | None = None
    after: int | str | None = Field(None, description=f"Moves its cursor. {_AFTER}")
    base: Json | None = Field(None, description="These fields as you read them. Only what differs is then changed.")


_QUERY = {
    "after": filters.text(_AFTER),
    "limit": filters.whole(f"Events in a page: {DEFAULT_LIMIT} unless given.", least=1, most=MOST),
    "payloads": filters.switch(f"Adds arguments and results, to {MOST_WITH_PAYLOADS} events a page. It is audited."),
}


@operation(Ability.VIEW, scope=Scope.TEAMS, query=_QUERY, returns=EventPageSerializer)
def list_events(request: Request, actor: Actor, query: Json) -> Json:
    """Calls and audit entries in one order, oldest first. None is skipped by reading on from `cursor`."""
    page = read_events(actor=actor, limit=query.pop("limit", DEFAULT_LIMIT), **query)
    following = address_with(request, after=page.cursor) if page.has_more else None
    return {
        "results": page.events,
        "next": following,
        "cursor": page.cursor,
        "missed": page.missed,
        "notice": page.notice,
    }


@listing(DestinationSerializer, ability=Ability.ADMINISTER)
def list_destinations() -> QuerySet[Destination]:
    """Where events are pushed, and how far each has come."""
    return destinations()


@operation(Ability.ADMINISTER, takes=NewDestination, returns=DestinationSerializer, status=201)
def create_destination(actor: Actor, body: NewDestination) -> Destination:
    """Push events to a collector, as JSON lines, to Splunk HEC or as OTLP logs."""
    return services.create_destination(actor=actor, after=str(body.after), **body.model_dump(exclude={"after"}))


@operation(Ability.ADMINISTER, returns=DestinationSerializer)
def get_destination(id: int) -> Destination:
    """One destination."""
    return find_destination(id)


@operation(Ability.ADMINISTER, takes=DestinationEdit, returns=DestinationSerializer)
def update_destination(actor: Actor, id: int, body: DestinationEdit) -> Destination:
    """Change the fields that are given. A destination that is failing is tried again at once."""
    after = None if body.after is None else str(body.after)
    return services.update_destination(
        actor=actor, destination_id=id, after=after, **body.model_dump(exclude={"after"})
    )


@operation(Ability.ADMINISTER)
def delete_destination(actor: Actor, id: int) -> None:
    """Stop pushing to it, and forget its cursor."""
    services.delete_destination(actor=actor, destination_id=id)


urlpatterns = [
    route("events/", get=list_events),
    route("destinations/", get=list_destinations, post=create_destination),
    route("destinations/<row:id>/", get=get_destination, patch=update_destination, delete=delete_destination),
]

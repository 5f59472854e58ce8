"""The inbox: what upstreams offer that differs from the draft's pins."""

from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery
from pydantic import Field
from rest_framework import serializers

from console.api import filters
from console.api.listing import listing
from console.api.operations import operation, route
from console.api.shapes import ModelShape, StoredJson
from registry.models import DraftEntry, Offer
from registry.policy.errors import NotFound
from registry.policy.fields import Entry
from registry.policy.jsontext import storable
from registry.policy.sections import DEFINITIONS
from registry.selectors.upstreams import inbox
from registry.services import offers
from registry.services.access import Ability, Actor


class ChangeSerializer(ModelShape):
    upstream = serializers.CharField(source="upstream_id")
    pinned = StoredJson(allow_null=True, help_text="The draft's definition; null for a new tool.")
    offered = StoredJson(source="definition", allow_null=True, help_text="Null when the tool is no longer offered.")

    class Meta:
        model = Offer
        exclude = ["id", "definition"]


class Decision(Entry):
    changes: dict[str, str | None] = Field(
        min_length=1, description="Each tool's key, with the `digest` that you read, or null for whatever is offered."
    )


def _with_pins(found: QuerySet[Offer]) -> QuerySet[Any]:
    pin = DraftEntry.objects.filter(section=DEFINITIONS, key=OuterRef("key")).values("body")
    return found.annotate(pinned=Subquery(pin))


@listing(ChangeSerializer, dismissed=filters.switch("False unless given."))
def list_changes(dismissed: bool = False) -> QuerySet[Offer]:
    """Upstream changes that wait for a decision."""
    return _with_pins(inbox(dismissed=dismissed))


@operation(Ability.VIEW, returns=ChangeSerializer)
def get_change(key: str) -> Offer:
    """The change to one tool."""
    offer: Offer | None = _with_pins(inbox() | inbox(dismissed=True)).filter(key=storable(key)).first()
    if offer is None:
        raise NotFound("waiting change for", key)
    return offer


@operation(Ability.EDIT, takes=Decision)
def accept_changes(actor: Actor, body: Decision) -> None:
    """Pin what is offered in the draft. Agents get it once that is published."""
    offers.accept_changes(actor=actor, seen=body.changes)


@operation(Ability.EDIT, takes=Decision)
def dismiss_changes(actor: Actor, body: Decision) -> None:
    """Keep the pins, and take these out of the inbox until they change again."""
    offers.dismiss_changes(actor=actor, seen=body.changes)


urlpatterns = [
    route("changes/", get=list_changes),
    route("changes/accept/", post=accept_changes),
    route("changes/dismiss/", post=dismiss_changes),
    route("changes/<tool:key>/", get=get_change),
]

"""The inbox: what upstreams offer that differs from the draft's pins."""

from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, strings
from registry.models import Offer
from registry.policy.config.fields import Entry
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import Json, storable
from registry.selectors.teams.scoped import of_upstreams
from registry.selectors.upstreams.inbox import proposals
from registry.selectors.upstreams.status import inbox
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams import offers

_COLUMNS = ("key", "change", "digest", "problem", "dismissed", "suspended", "seen_at")


class ChangeSerializer(ModelShape):
    upstream = serializers.CharField()
    pinned = serializers.JSONField(allow_null=True, help_text="The draft's definition; null for a new tool.")
    offered = serializers.JSONField(allow_null=True, help_text="Null when the tool is gone, or cannot be served.")
    roles_gaining = strings(help_text="The roles that would get the tool if this were accepted.")
    roles_losing = strings()
    cleared = strings(help_text="The overrides that accepting clears, because the upstream now declares more risk.")

    class Meta:
        model = Offer
        fields = [*_COLUMNS, "upstream", "pinned", "offered", "roles_gaining", "roles_losing", "cleared"]


class ChosenChanges(Entry):
    changes: dict[str, str | None] = Field(
        min_length=1, description="Each tool's key, with the `digest` that you read, or null for whatever is offered."
    )


def _rows(actor: Actor, found: QuerySet[Offer]) -> list[Json]:
    return [
        {
            **{column: getattr(proposal.offer, column) for column in _COLUMNS},
            "upstream": proposal.offer.upstream_id,
            "pinned": proposal.pinned,
            "offered": proposal.offered,
            "roles_gaining": proposal.roles_gaining,
            "roles_losing": proposal.roles_losing,
            "cleared": list(proposal.cleared),
        }
        for proposal in proposals(found.filter(of_upstreams(actor.teams_for(Ability.VIEW), "upstream")))
    ]


@listing(ChangeSerializer, key="key", dismissed=filters.switch("False unless given."), scope=Scope.TEAMS)
def list_changes(actor: Actor, dismissed: bool = False) -> list[Json]:
    """Upstream changes that wait for a decision."""
    return _rows(actor, inbox(dismissed=dismissed))


@operation(Ability.VIEW, returns=ChangeSerializer, scope=Scope.TEAMS)
def get_change(actor: Actor, key: str) -> Json:
    """The change to one tool."""
    if rows := _rows(actor, (inbox() | inbox(dismissed=True)).filter(key=storable(key))):
        return rows[0]
    raise NotFound("waiting change for", key)


@operation(Ability.EDIT, takes=ChosenChanges, scope=Scope.TEAMS)
def accept_changes(actor: Actor, body: ChosenChanges) -> None:
    """Pin what is offered in the draft. Agents get it once that is published."""
    offers.accept_changes(actor=actor, seen=body.changes)


@operation(Ability.EDIT, takes=ChosenChanges, scope=Scope.TEAMS)
def dismiss_changes(actor: Actor, body: ChosenChanges) -> None:
    """Keep the pins, and take these out of the inbox until they change again."""
    offers.dismiss_changes(actor=actor, seen=body.changes)


urlpatterns = [
    route("changes/", get=list_changes),
    route("changes/accept/", post=accept_changes),
    route("changes/dismiss/", post=dismiss_changes),
    route("changes/<tool:key>/", get=get_change),
]

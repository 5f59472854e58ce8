"""The catalogue, and requests for what is in it."""

from dataclasses import asdict
from typing import Annotated

from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, strings
from registry.models import AccessRequest
from registry.policy.config.fields import Entry
from registry.policy.text.jsontext import Json
from registry.selectors.teams.catalogue import browse
from registry.selectors.teams.grants import STANDINGS, access_requests
from registry.services.access import Ability, Actor, Scope
from registry.services.teams import requests as services

Seconds = Annotated[int, Field(strict=True)]
_SEARCH = filters.search("the name or description")


class CatalogueItemSerializer(Shape):
    name = serializers.CharField(help_text="A role's name, or a tool's key.")
    owner = serializers.CharField(help_text="A team; empty for the installation.")
    description = serializers.CharField()


class CatalogueToolSerializer(CatalogueItemSerializer):
    effect = serializers.CharField()


@listing(CatalogueItemSerializer, ability=Ability.SELF, q=_SEARCH)
def list_catalogue_roles(q: str = "") -> list[Json]:
    """The roles that can be asked for. There are none until a team is published."""
    return [asdict(it) for it in browse("role", search=q)]


@listing(CatalogueToolSerializer, ability=Ability.SELF, q=_SEARCH, role=filters.text("Only those that it holds."))
def list_catalogue_tools(q: str = "", role: str = "") -> list[Json]:
    """The tools that can be asked for. Hidden ones are left out."""
    return [asdict(it) for it in browse("tool", search=q, role=role)]


class AccessRequestSerializer(ModelShape):
    status = serializers.ChoiceField(STANDINGS, source="standing")
    user = serializers.CharField(source="user.username", help_text="Who asked.")
    tool = serializers.CharField(source="tool_key", help_text="Empty where the role itself is asked for.")
    url = serializers.SerializerMethodField()

    class Meta:
        model = AccessRequest
        exclude = ["tool_key", "agents"]

    def get_url(self, request: AccessRequest) -> str:
        return request.url


class AccessReviewSerializer(Shape):
    obstacle = serializers.CharField(help_text="Why it gives nothing now, even if approved; or empty.")
    deciders = strings(help_text="Who may decide it.")
    replaces = serializers.IntegerField(allow_null=True, help_text="The grant that approving it would end.")


class GrantKeySerializer(Shape):
    name = serializers.CharField()
    key = serializers.CharField(help_text="Shown only here.")
    expires_at = serializers.DateTimeField(allow_null=True)


class NewAccessRequest(Entry):
    role: str = Field(description="The role that you ask for; with `tool`, the role that is to get it.")
    tool: str = Field("", description="A tool's key.")
    reason: str
    seconds: Seconds | None = Field(None, description="How long it lasts once approved. No limit unless given.")


class AccessAnswer(Entry):
    reason: str = Field("", description="The person who asked sees it.")


class AccessApproval(AccessAnswer):
    seconds: Seconds | None = Field(None, description="To grant it for less time than was asked.")


@listing(
    AccessRequestSerializer,
    ability=Ability.SELF,
    status=filters.choice(STANDINGS, "`approved` gives the grants in force."),
    q=filters.search("the role, tool or user"),
)
def list_access_requests(actor: Actor, status: str = "", q: str = "") -> QuerySet[AccessRequest]:
    """Your own, and those for the roles and tools that you may view."""
    return access_requests(actor.user, actor.teams_for(Ability.VIEW), status=status, search=q)


@operation(Ability.SELF, takes=NewAccessRequest, returns=AccessRequestSerializer, status=201)
def ask_for_access(actor: Actor, body: NewAccessRequest) -> AccessRequest:
    """Ask for a role, or for a tool for a role that you may edit. Sent twice, it counts once."""
    return services.ask_for_access(actor=actor, **dict(body))


@operation(Ability.SELF, returns=AccessRequestSerializer)
def get_access_request(actor: Actor, id: int) -> AccessRequest:
    """One request, and what came of it."""
    return services.visible_request(actor, id)


@operation(Ability.SELF, returns=AccessReviewSerializer)
def review_access_request(actor: Actor, id: int) -> Json:
    """What stands in its way, and who decides."""
    request = services.visible_request(actor, id)
    earlier = services.replaced_by(request)
    return {
        "obstacle": services.obstacle(request),
        "deciders": services.possible_deciders(request),
        "replaces": earlier and earlier.pk,
    }


@operation(Ability.REVIEW, takes=AccessApproval, returns=AccessRequestSerializer, scope=Scope.TEAMS)
def approve_access_request(actor: Actor, id: int, body: AccessApproval) -> AccessRequest:
    """Grant it. This applies at once, with no release."""
    return services.decide_access(actor=actor, pk=id, approves=True, **dict(body))


@operation(Ability.REVIEW, takes=AccessAnswer, returns=AccessRequestSerializer, scope=Scope.TEAMS)
def reject_access_request(actor: Actor, id: int, body: AccessAnswer) -> AccessRequest:
    """Reject it."""
    return services.decide_access(actor=actor, pk=id, approves=False, reason=body.reason)


@operation(Ability.SELF, returns=AccessRequestSerializer)
def withdraw_access_request(actor: Actor, id: int) -> AccessRequest:
    """Take back a request that is waiting."""
    return services.withdraw_access(actor=actor, pk=id)


@operation(Ability.SELF, takes=AccessAnswer, returns=AccessRequestSerializer)
def revoke_access(actor: Actor, id: int, body: AccessAnswer) -> AccessRequest:
    """End a grant, as its owner or as its holder. The keys and clients that rest on it stop."""
    return services.revoke_access(actor=actor, pk=id, reason=body.reason)


@operation(Ability.SELF, returns=GrantKeySerializer, status=201)
def make_grant_key(actor: Actor, id: int) -> Json:
    """A key with the role that you were granted. It ends with the grant, and replaces the one before."""
    agent, key = services.make_key(actor=actor, pk=id)
    return {"name": agent.name, "key": key, "expires_at": agent.expires_at}


urlpatterns = [
    route("catalogue/roles/", get=list_catalogue_roles),
    route("catalogue/tools/", get=list_catalogue_tools),
    route("access-requests/", get=list_access_requests, post=ask_for_access),
    route("access-requests/<row:id>/", get=get_access_request),
    route("access-requests/<row:id>/review/", get=review_access_request),
    route("access-requests/<row:id>/approve/", post=approve_access_request),
    route("access-requests/<row:id>/reject/", post=reject_access_request),
    route("access-requests/<row:id>/withdraw/", post=withdraw_access_request),
    route("access-requests/<row:id>/revoke/", post=revoke_access),
    route("access-requests/<row:id>/key/", post=make_grant_key),
]

from django.db.models import Exists, OuterRef, QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, StoredJson
from console.api.releases.diffs import DiffSerializer
from registry.models import Release, State
from registry.policy.config.fields import Entry
from registry.policy.errors import NotFound
from registry.selectors.releases import review as reviews
from registry.selectors.releases.history import releases as history
from registry.selectors.releases.review import Review
from registry.services.access import Ability, Actor, Scope
from registry.services.releases import publishing


class ReleaseSerializer(ModelShape):
    live = serializers.BooleanField()
    approved_by = serializers.CharField(source="proposal.decided_by", allow_null=True, help_text="The second person.")
    sizes = StoredJson(help_text="Each role's `tools` and `tokens`.")

    class Meta:
        model = Release
        fields = [
            "number",
            "live",
            "note",
            "author",
            "approved_by",
            "restores",
            "teams",
            "change_count",
            "sizes",
            "created_at",
        ]


class Publication(Entry):
    digest: str = Field(description="From `GET draft/`.")
    note: str = Field("", max_length=2000)


class Rollback(Entry):
    digest: str | None = Field(None, description="From a GET of this address.")
    note: str = Field("", max_length=2000)


def _releases() -> QuerySet[Release]:
    return history().select_related("proposal").annotate(live=Exists(State.objects.filter(release=OuterRef("pk"))))


def shown_release(number: int) -> Release:
    release = _releases().filter(number=number).first()
    if release is None:
        raise NotFound("release", number)
    return release


@listing(ReleaseSerializer, scope=Scope.TEAMS)
def list_releases() -> QuerySet[Release]:
    """Every release. The first is live."""
    return _releases()


@operation(Ability.PUBLISH, takes=Publication, returns=ReleaseSerializer, status=201, scope=Scope.TEAMS)
def publish(actor: Actor, body: Publication) -> Release:
    """Publish the whole draft, or your teams' whole part of it, if it is still what was reviewed."""
    return shown_release(publishing.publish_release(actor=actor, reviewed=body.digest, note=body.note).number)


@operation(Ability.VIEW, returns=ReleaseSerializer, scope=Scope.TEAMS)
def get_release(number: int) -> Release:
    """One release."""
    return shown_release(number)


@operation(Ability.VIEW, returns=DiffSerializer, scope=Scope.TEAMS)
def get_release_diff(number: int) -> Review:
    """What this release changed."""
    return reviews.review_release(number)


@operation(Ability.VIEW, returns=DiffSerializer, scope=Scope.TEAMS)
def review_rollback(actor: Actor, number: int) -> Review:
    """What going back to this release would change."""
    return reviews.review_rollback(number, actor.part)


@operation(Ability.PUBLISH, takes=Rollback, returns=ReleaseSerializer, status=201, scope=Scope.TEAMS)
def roll_back(actor: Actor, number: int, body: Rollback) -> Release:
    """Publish a copy of this release. The draft keeps its unpublished edits."""
    return shown_release(publishing.roll_back(actor=actor, number=number, reviewed=body.digest, note=body.note).number)


urlpatterns = [
    route("releases/", get=list_releases, post=publish),
    route("releases/<row:number>/", get=get_release),
    route("releases/<row:number>/diff/", get=get_release_diff),
    route("releases/<row:number>/rollback/", get=review_rollback, post=roll_back),
]

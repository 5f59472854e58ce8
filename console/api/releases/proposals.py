from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, StoredJson
from console.api.releases.diffs import DiffSerializer
from console.api.releases.draft import Choice
from registry.models import Proposal
from registry.policy.config.fields import Entry
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.releases.proposals import find_proposal, proposals
from registry.selectors.releases.review import Review
from registry.services.access import Ability, Actor, Scope
from registry.services.releases import proposals as services


class ProposalSerializer(ModelShape):
    widenings = StoredJson()
    part = StoredJson(
        allow_null=True, help_text="If it is for a part of the draft: each entry, and its `fields` or null."
    )
    authors = StoredJson(help_text="All who proposed it or made its edits. None of them may approve.")
    release = serializers.IntegerField(source="release_id", allow_null=True, help_text="Once it is approved.")
    url = serializers.SerializerMethodField()

    class Meta:
        model = Proposal
        fields = "__all__"

    def get_url(self, proposal: Proposal) -> str:
        return proposal.url


class PublishingSafeguardSerializer(Shape):
    second_person = serializers.BooleanField(help_text="In the draft.")
    second_person_live = serializers.BooleanField(help_text="In the live release, which is what decides.")


class NewProposal(Choice):
    digest: str = Field(description="From the review of the draft, of the same choice from it, or of the rollback.")
    restores: int | None = Field(None, ge=1, le=2**31 - 1, description="For a rollback, the release to bring back.")
    note: str = Field("", max_length=services.MAX_TEXT)


class ProposalDecision(Entry):
    reason: str = Field("", max_length=services.MAX_TEXT)


class PublishingSafeguardEdit(Entry):
    second_person: bool


def _safeguard() -> Json:
    return {"second_person": draft_snapshot().second_person, "second_person_live": live_snapshot().second_person}


@listing(ProposalSerializer, scope=Scope.TEAMS)
def list_proposals(actor: Actor) -> QuerySet[Proposal]:
    """Releases that wait, or waited, for a second person."""
    return proposals(actor.teams_for(Ability.VIEW))


@operation(Ability.PUBLISH, takes=NewProposal, returns=ProposalSerializer, status=201, scope=Scope.TEAMS)
def propose_release(actor: Actor, body: NewProposal) -> Proposal:
    """Ask a second person to publish the draft or a part of it, or to roll back."""
    if body.restores and (body.entries or body.mine):
        raise Invalid(fields={"restores": "A rollback is of a whole release. Leave out entries and mine."})
    return services.propose_release(
        actor=actor, reviewed=body.digest, note=body.note, restores=body.restores, selection=body.selection(actor)
    )


@operation(Ability.VIEW, returns=ProposalSerializer, scope=Scope.TEAMS)
def get_proposal(actor: Actor, id: int) -> Proposal:
    """One proposal."""
    return find_proposal(id, actor.teams_for(Ability.VIEW))


@operation(Ability.VIEW, returns=DiffSerializer, scope=Scope.TEAMS)
def review_proposal(actor: Actor, id: int) -> Review:
    """What approving it would change, while it waits."""
    return services.proposed_review(find_proposal(id, actor.teams_for(Ability.VIEW)))


@operation(Ability.REVIEW, takes=ProposalDecision, returns=ProposalSerializer, scope=Scope.TEAMS)
def approve_proposal(actor: Actor, id: int, body: ProposalDecision) -> Proposal:
    """Publish it."""
    return services.approve_proposal(actor=actor, proposal_id=id, reason=body.reason)


@operation(Ability.REVIEW, takes=ProposalDecision, returns=ProposalSerializer, scope=Scope.TEAMS)
def reject_proposal(actor: Actor, id: int, body: ProposalDecision) -> Proposal:
    """Turn it down. The draft keeps its edits."""
    return services.reject_proposal(actor=actor, proposal_id=id, reason=body.reason)


@operation(Ability.PUBLISH, takes=ProposalDecision, returns=ProposalSerializer, scope=Scope.TEAMS)
def withdraw_proposal(actor: Actor, id: int, body: ProposalDecision) -> Proposal:
    """Take it back. The draft keeps its edits."""
    return services.withdraw_proposal(actor=actor, proposal_id=id, reason=body.reason)


@operation(Ability.VIEW, returns=PublishingSafeguardSerializer, scope=Scope.TEAMS)
def get_publishing_safeguard() -> Json:
    """Whether a release that widens access needs a second person."""
    return _safeguard()


@operation(Ability.ADMINISTER, takes=PublishingSafeguardEdit, returns=PublishingSafeguardSerializer)
def set_publishing_safeguard(actor: Actor, body: PublishingSafeguardEdit) -> Json:
    """Switch it in the draft. Publishing a draft that switches it off needs a second person."""
    services.set_second_person(actor=actor, required=body.second_person)
    return _safeguard()


urlpatterns = [
    route("proposals/", get=list_proposals, post=propose_release),
    route("proposals/<row:id>/", get=get_proposal),
    route("proposals/<row:id>/diff/", get=review_proposal),
    route("proposals/<row:id>/approve/", post=approve_proposal),
    route("proposals/<row:id>/reject/", post=reject_proposal),
    route("proposals/<row:id>/withdraw/", post=withdraw_proposal),
    route("safeguards/publishing/", get=get_publishing_safeguard, patch=set_publishing_safeguard),
]

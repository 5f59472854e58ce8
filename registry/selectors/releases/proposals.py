"""Releases that wait for a second person."""

from django.db.models import QuerySet

from registry.models import Proposal
from registry.policy.errors import NotFound
from registry.selectors.releases.review import Review, review_draft, review_part, review_rollback


def proposals() -> QuerySet[Proposal]:
    return Proposal.objects.all()


def pending_proposals() -> QuerySet[Proposal]:
    """Oldest first."""
    return Proposal.objects.filter(status=Proposal.Status.PENDING).order_by("pk")


def find_proposal(pk: int) -> Proposal:
    proposal = Proposal.objects.filter(pk=pk).first()
    if proposal is None:
        raise NotFound("proposal", pk)
    return proposal


def review_proposal(proposal: Proposal) -> Review:
    """What it asks for, against the policy as it is now."""
    if proposal.restores is not None:
        return review_rollback(proposal.restores)
    return review_draft() if proposal.chosen is None else review_part(proposal.chosen)


def proposal_for(review: Review) -> Proposal | None:
    """The one that waits for exactly this."""
    if not review.diff.needs_second_person:
        return None
    return pending_proposals().filter(digest=review.diff.digest, restores=review.restores).first()

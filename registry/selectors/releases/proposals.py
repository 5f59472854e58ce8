"""Releases that wait for a second person."""

from django.db.models import QuerySet

from registry.models import Proposal
from registry.policy.errors import NotFound
from registry.policy.releases.diff import Diff
from registry.selectors.releases.draft import rollback_diff, unpublished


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


def diff_to_publish(restores: int | None) -> Diff:
    """Of going back to that release, or with None of publishing the draft."""
    return unpublished() if restores is None else rollback_diff(restores)


def proposal_for(diff: Diff, restores: int | None) -> Proposal | None:
    """The one that waits for exactly this."""
    if not diff.needs_second_person:
        return None
    return pending_proposals().filter(digest=diff.digest, restores=restores).first()

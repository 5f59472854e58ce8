"""Releases that wait for a second person."""

from django.db.models import QuerySet

from registry.models import Proposal
from registry.policy.errors import NotFound
from registry.selectors.releases.review import Review, review_draft, review_part, review_rollback


def proposals(teams: frozenset[str] | None = None) -> QuerySet[Proposal]:
    """For teams, those that are for nobody else's part."""
    found = Proposal.objects.all()
    if teams is None:
        return found
    named = found.exclude(teams="").order_by().values_list("teams", flat=True).distinct()
    return found.filter(teams__in=[it for it in named if teams.issuperset(it.split())])


def pending_proposals(teams: frozenset[str] | None = None) -> QuerySet[Proposal]:
    """Oldest first."""
    return proposals(teams).filter(status=Proposal.Status.PENDING).order_by("pk")


def find_proposal(pk: int, teams: frozenset[str] | None = None) -> Proposal:
    proposal = proposals(teams).filter(pk=pk).first()
    if proposal is None:
        raise NotFound("proposal", pk)
    return proposal


def review_proposal(proposal: Proposal) -> Review:
    """What it asks for, against the policy as it is now."""
    teams = frozenset(proposal.teams.split()) or None
    if proposal.restores is not None:
        return review_rollback(proposal.restores, teams)
    return review_draft() if proposal.chosen is None else review_part(proposal.chosen, teams)


def proposal_for(review: Review) -> Proposal | None:
    """The one that waits for exactly this."""
    if not review.diff.needs_second_person:
        return None
    return pending_proposals().filter(digest=review.digest, restores=review.restores).first()

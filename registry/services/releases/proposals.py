"""Second-person publishing: proposing a release that widens access, and deciding on it."""

from collections.abc import Callable
from functools import partial

from django.utils import timezone

from registry.models import Proposal, Release
from registry.policy.errors import Forbidden, Refused, ToolweirError
from registry.policy.releases.parts import EVERYTHING, Selection
from registry.policy.releases.safeguards import PUBLISHING, SAFEGUARDS
from registry.policy.text.jsontext import dumps, storable
from registry.selectors.approvals.requests import is_solo
from registry.selectors.releases.proposals import find_proposal, pending_proposals, proposal_for, review_proposal
from registry.selectors.releases.review import Review, review_draft, review_rollback
from registry.services.access import Ability, Actor
from registry.services.approvals.reviewers import who_else
from registry.services.audit import record
from registry.services.notifications.outbox import announce
from registry.services.releases import publishing
from registry.services.releases.entries import write_entries
from registry.services.releases.state import policy_lock, tools_lock
from registry.services.teams.ownership import own_part

MAX_TEXT = 2000
_ANNOUNCED = 10


def set_second_person(*, actor: Actor, required: bool) -> None:
    """In the draft. Like any edit, it holds once it is published."""
    actor.require(Ability.ADMINISTER)
    with tools_lock():
        write_entries(actor, {(SAFEGUARDS, PUBLISHING): dumps({"second_person": True}) if required else None})


def publish_or_propose(
    *,
    actor: Actor,
    reviewed: str | None,
    note: str = "",
    restores: int | None = None,
    selection: Selection = EVERYTHING,
) -> Release | Proposal:
    """Publish the draft or a part of it, or roll back, unless that needs a second person: then leave a proposal."""
    with publishing.locked_review(_reader(actor, restores, selection), reviewed) as review:
        return release_or_proposal(actor, review, note)


def propose_release(
    *,
    actor: Actor,
    reviewed: str | None,
    note: str = "",
    restores: int | None = None,
    selection: Selection = EVERYTHING,
) -> Proposal:
    with publishing.locked_review(_reader(actor, restores, selection), reviewed) as review:
        return _propose(actor, review, note)


def release_or_proposal(actor: Actor, review: Review, note: str) -> Release | Proposal:
    """Call under the lock, with a review that stands."""
    return (_propose if review.diff.needs_second_person else publishing.make_release)(actor, review, note)


def _reader(actor: Actor, restores: int | None, selection: Selection) -> Callable[[], Review]:
    selection = own_part(actor, Ability.PUBLISH, selection)
    return partial(review_draft, selection) if restores is None else partial(review_rollback, restores, selection.teams)


def _propose(actor: Actor, review: Review, note: str) -> Proposal:
    """Proposing the same thing again joins the proposal that waits, and notifies nobody again."""
    diff = review.diff
    publishing.require_publishable(actor, review)
    if not diff.needs_second_person:
        raise Refused("This needs no second person. Publish it yourself.")
    if waiting := proposal_for(review):
        waiting.authors = dumps(sorted({*waiting.author_list, actor.name}))
        if waiting.is_unsigned:
            waiting.proposer = actor.name
        waiting.save(update_fields=["authors", "proposer"])
        return waiting
    part = [{"section": section, "key": key, "fields": it} for (section, key), it in (review.part or {}).items()]
    proposal = Proposal.objects.create(
        digest=review.digest,
        teams=" ".join(sorted(review.teams or ())),
        restores=review.restores,
        part=dumps(part) if part else "",
        note=storable(note.strip(), MAX_TEXT),
        widenings=dumps(diff.widenings),
        proposer=actor.name,
        authors=dumps(sorted({actor.name, *review.authors})),
    )
    record(
        actor, "proposal.created", proposal.pk, note=proposal.note, restores=review.restores, widenings=diff.widenings
    )
    _announce_proposal(proposal)
    return proposal


def sign_proposal(*, actor: Actor, proposal_id: int, reason: str = "") -> Proposal:
    """Become the proposer of one that came from the command line under no name, so that an admin can approve it."""
    with policy_lock():
        proposal = _theirs(actor, Ability.PUBLISH, proposal_id)
        _require_pending(proposal)
        if not proposal.is_unsigned and proposal.proposer != actor.name:
            raise Refused(f"{proposal.proposer} has already put their name to it.")
        proposal.proposer, proposal.authors = actor.name, dumps(sorted({*proposal.author_list, actor.name}))
        proposal.save(update_fields=["authors", "proposer"])
        record(actor, "proposal.signed", proposal.pk, reason=storable(reason.strip(), MAX_TEXT))
    return proposal


def approve_proposal(*, actor: Actor, proposal_id: int, reason: str = "") -> Proposal:
    """Publishes it."""
    _require_approver(actor, find_proposal(proposal_id))
    with publishing.locked_review(lambda: proposed_review(find_proposal(proposal_id))) as review:
        proposal = find_proposal(proposal_id)
        _require_approver(actor, proposal)
        _close(actor, proposal, Proposal.Status.APPROVED, reason)
        proposal.release = publishing.make_release(actor, review, proposal.note, proposer=proposal.proposer)
        proposal.save(update_fields=["release"])
        _announce_decision(proposal)
    return proposal


def reject_proposal(*, actor: Actor, proposal_id: int, reason: str = "") -> Proposal:
    """The draft keeps its edits."""
    with policy_lock():
        proposal = _theirs(actor, Ability.REVIEW, proposal_id)
        _close(actor, proposal, Proposal.Status.REJECTED, reason)
        _announce_decision(proposal)
    return proposal


def withdraw_proposal(*, actor: Actor, proposal_id: int, reason: str = "") -> Proposal:
    """Open to all who may publish, since any of them could make it lapse with an edit."""
    with policy_lock():
        proposal = _theirs(actor, Ability.PUBLISH, proposal_id)
        _close(actor, proposal, Proposal.Status.WITHDRAWN, reason)
    return proposal


def _theirs(actor: Actor, ability: Ability, proposal_id: int) -> Proposal:
    actor.require_somewhere(ability)
    actor.require_in_all(ability, (proposal := find_proposal(proposal_id)).teams.split())
    return proposal


def proposed_review(proposal: Proposal) -> Review:
    _require_pending(proposal)
    review = review_proposal(proposal)
    if proposal.teams and review.digest != proposal.digest:
        # Another team's release has altered what it widens, which is too slow to work out as that is published.
        pending_proposals().filter(pk=proposal.pk).update(status=Proposal.Status.LAPSED, closed_at=timezone.now())
        _require_pending(find_proposal(proposal.pk))
    publishing.require_reviewed(review, proposal.digest)
    return review


def objection(actor: Actor, proposal: Proposal) -> str:
    """Why this person cannot approve it; empty if they can."""
    try:
        _require_approver(actor, proposal)
    except ToolweirError as error:
        return str(error)
    return ""


def _require_approver(actor: Actor, proposal: Proposal) -> None:
    actor.require_in_all(Ability.REVIEW, teams := proposal.teams.split())
    if actor.user is None:
        raise Forbidden("Only a person can approve a release.")
    if actor.name in proposal.author_list and not is_solo():
        part = "proposed this release" if actor.name == proposal.proposer else "had a hand in this release"
        others = who_else(proposal.author_list, team=teams[0] if len(teams) == 1 else None)
        raise Forbidden(f"You {part}, so someone else must approve it. {others}")
    # The command line has an admin's powers and no sign-in, so any admin may be the one who used it.
    if proposal.is_unsigned and actor.can(Ability.ADMINISTER) and not is_solo():
        raise Forbidden(
            "This came from the command line under no name, so it may be your own. A reviewer can approve it; an admin "
            "can once someone else has put their name to it, on its page or with `--as NAME`."
        )


def _require_pending(proposal: Proposal) -> None:
    if proposal.status == Proposal.Status.LAPSED:
        raise Refused("This proposal has lapsed: the policy changed after it was made. It must be proposed again.")
    if proposal.status != Proposal.Status.PENDING:
        raise Refused(f"This proposal is no longer waiting: it was {proposal.status} by {proposal.decided_by}.")


def _close(actor: Actor, proposal: Proposal, status: Proposal.Status, reason: str) -> None:
    _require_pending(proposal)
    proposal.status, proposal.decided_by, proposal.closed_at = status, actor.name, timezone.now()
    proposal.reason = storable(reason.strip(), MAX_TEXT)
    proposal.save()
    record(actor, f"proposal.{status}", proposal.pk, proposer=proposal.proposer, reason=proposal.reason)


def _announce_proposal(proposal: Proposal) -> None:
    widenings = proposal.widening_list
    more = [f"And {len(widenings) - _ANNOUNCED:,} more."] if len(widenings) > _ANNOUNCED else []
    announce(
        event="release.proposed",
        title=f"{proposal.proposer} proposes a {'rollback' if proposal.restores else 'release'} that widens access",
        text="\n".join([*widenings[:_ANNOUNCED], *more]),
        link=proposal.url,
        teams=proposal.teams.split(),
        data={"proposal_id": proposal.pk, "proposer": proposal.proposer, "restores": proposal.restores},
    )


def _announce_decision(proposal: Proposal) -> None:
    outcome = f"It is live as release {proposal.release_id}." if proposal.release_id else "Nothing was published."
    announce(
        event="release.decided",
        title=f"{proposal.status.capitalize()}: the release that {proposal.proposer} proposed",
        text=f"{proposal.decided_by} {proposal.status} it. {outcome}",
        link=proposal.url,
        teams=proposal.teams.split(),
        data={
            "proposal_id": proposal.pk,
            "status": str(proposal.status),
            "decided_by": proposal.decided_by,
            "release": proposal.release_id,
        },
    )

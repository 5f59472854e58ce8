"""Second-person publishing: proposing a release that widens access, and deciding on it."""

from django.utils import timezone

from registry.models import Proposal, Release
from registry.policy.errors import Forbidden, Refused, ToolweirError
from registry.policy.releases.diff import Diff
from registry.policy.releases.safeguards import PUBLISHING, SAFEGUARDS
from registry.policy.text.jsontext import dumps, storable
from registry.selectors.approvals.requests import is_solo
from registry.selectors.releases.history import editors_of
from registry.selectors.releases.proposals import diff_to_publish, find_proposal, proposal_for
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.notifications.outbox import announce
from registry.services.releases import publishing
from registry.services.releases.entries import write_entries
from registry.services.releases.state import policy_lock

MAX_TEXT = 2000
_ANNOUNCED = 10


def set_second_person(*, actor: Actor, required: bool) -> None:
    """In the draft. Like any edit, it holds once it is published."""
    actor.require(Ability.ADMINISTER)
    with policy_lock():
        write_entries(actor, {(SAFEGUARDS, PUBLISHING): dumps({"second_person": True}) if required else None})


def publish_or_propose(
    *, actor: Actor, reviewed: str | None, note: str = "", restores: int | None = None
) -> Release | Proposal:
    """Publish the draft or roll back, unless that needs a second person: then leave a proposal."""
    with policy_lock():
        if diff_to_publish(restores).needs_second_person:
            return propose_release(actor=actor, reviewed=reviewed, note=note, restores=restores)
        if restores is None:
            return publishing.publish_release(actor=actor, reviewed=reviewed, note=note)
        return publishing.roll_back(actor=actor, number=restores, reviewed=reviewed, note=note)


def propose_release(*, actor: Actor, reviewed: str | None, note: str = "", restores: int | None = None) -> Proposal:
    """Proposing the same thing again joins the proposal that waits, and notifies nobody again."""
    actor.require(Ability.PUBLISH)
    with policy_lock():
        diff = diff_to_publish(restores)
        publishing.require_reviewed(diff, reviewed)
        publishing.require_publishable(diff)
        if not diff.needs_second_person:
            raise Refused("This needs no second person. Publish it yourself.")
        if waiting := proposal_for(diff, restores):
            waiting.authors = dumps(sorted({*waiting.author_list, actor.name}))
            waiting.save(update_fields=["authors"])
            return waiting
        proposal = Proposal.objects.create(
            digest=diff.digest,
            restores=restores,
            note=storable(note.strip(), MAX_TEXT),
            widenings=dumps(diff.widenings),
            proposer=actor.name,
            authors=dumps(sorted({actor.name, *(editors_of(diff) if restores is None else ())})),
        )
        record(actor, "proposal.created", proposal.pk, note=proposal.note, restores=restores, widenings=diff.widenings)
        _announce_proposal(proposal)
    return proposal


def approve_proposal(*, actor: Actor, proposal_id: int, reason: str = "") -> Proposal:
    """Publishes it."""
    with policy_lock():
        proposal = find_proposal(proposal_id)
        _require_approver(actor, proposal)
        _close(actor, proposal, Proposal.Status.APPROVED, reason)
        proposal.release = publishing.publish_approved(actor=actor, proposal=proposal)
        proposal.save(update_fields=["release"])
        _announce_decision(proposal)
    return proposal


def reject_proposal(*, actor: Actor, proposal_id: int, reason: str = "") -> Proposal:
    """The draft keeps its edits."""
    actor.require(Ability.REVIEW)
    with policy_lock():
        proposal = find_proposal(proposal_id)
        _close(actor, proposal, Proposal.Status.REJECTED, reason)
        _announce_decision(proposal)
    return proposal


def withdraw_proposal(*, actor: Actor, proposal_id: int, reason: str = "") -> Proposal:
    """Open to all who may publish, since any of them could make it lapse with an edit."""
    actor.require(Ability.PUBLISH)
    with policy_lock():
        proposal = find_proposal(proposal_id)
        _close(actor, proposal, Proposal.Status.WITHDRAWN, reason)
    return proposal


def proposed_diff(proposal: Proposal) -> Diff:
    _require_pending(proposal)
    diff = diff_to_publish(proposal.restores)
    publishing.require_reviewed(diff, proposal.digest)
    return diff


def objection(actor: Actor, proposal: Proposal) -> str:
    """Why this person cannot approve it; empty if they can."""
    try:
        _require_approver(actor, proposal)
    except ToolweirError as error:
        return str(error)
    return ""


def _require_approver(actor: Actor, proposal: Proposal) -> None:
    actor.require(Ability.REVIEW)
    if actor.user is None:
        raise Forbidden("Only a person can approve a release.")
    if actor.name in proposal.author_list and not is_solo():
        part = "proposed this release" if actor.name == proposal.proposer else "had a hand in this release"
        raise Forbidden(f"You {part}, so someone else must approve it.")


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
        data={"proposal_id": proposal.pk, "proposer": proposal.proposer, "restores": proposal.restores},
    )


def _announce_decision(proposal: Proposal) -> None:
    outcome = f"It is live as release {proposal.release_id}." if proposal.release_id else "Nothing was published."
    announce(
        event="release.decided",
        title=f"{proposal.status.capitalize()}: the release that {proposal.proposer} proposed",
        text=f"{proposal.decided_by} {proposal.status} it. {outcome}",
        link=proposal.url,
        data={
            "proposal_id": proposal.pk,
            "status": str(proposal.status),
            "decided_by": proposal.decided_by,
            "release": proposal.release_id,
        },
    )

"""Publishing and rolling back. Either makes a new, numbered release, which is then the live one."""

import json
from collections.abc import Collection

from django.utils import timezone

from registry.models import Proposal, Release, State, Upstream
from registry.policy.config.sections import DEFINITIONS, clean
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Conflict, Invalid, Refused
from registry.policy.releases.diff import Diff, changed_addresses
from registry.policy.releases.merge import merge
from registry.policy.text.jsontext import dumps, storable
from registry.selectors.releases.draft import current_state, draft_snapshot, rollback_diff, unpublished
from registry.selectors.releases.proposals import diff_to_publish, pending_proposals
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.entries import text_of, write_entries
from registry.services.releases.state import announce_live_change, bump, policy_lock
from registry.services.upstreams.offers import reconcile


def publish_release(*, actor: Actor, reviewed: str | None, note: str = "") -> Release:
    """Publish the whole draft, if `reviewed` is still the digest of `unpublished()`.

    Only a caller that made the draft under the lock that it still holds may pass None.
    """
    actor.require(Ability.PUBLISH)
    with policy_lock():
        diff = unpublished()
        require_reviewed(diff, reviewed)
        return _release(actor, diff, note)


def publish_entries(*, actor: Actor, only: Collection[Address], note: str = "") -> Release:
    """Publish a small edit by itself, leaving the rest of the draft. One that widens access must be reviewed."""
    actor.require(Ability.PUBLISH)
    with policy_lock():
        whole = unpublished()
        live, draft = whole.before, whole.after
        if early := [key for section, key in only if section == "tools" and key not in live.tools]:
            raise Refused(f"{early[0]} is not live yet. Review and publish the whole draft.")
        diff = Diff(live, live.replacing({address: draft.entries.get(address) for address in only}))
        if diff.widenings:
            raise Refused(f"This widens access, so review it before publishing. {' '.join(diff.widenings)}")
        return _release(actor, diff, note)


def roll_back(*, actor: Actor, number: int, reviewed: str | None = None, note: str = "") -> Release:
    """Make an earlier release live again. The draft follows it, and keeps its unpublished edits."""
    actor.require(Ability.PUBLISH)
    with policy_lock():
        diff = rollback_diff(number)
        require_reviewed(diff, reviewed)
        return _release(actor, diff, note, restores=number)


def publish_approved(*, actor: Actor, proposal: Proposal) -> Release:
    """For `proposals.approve_proposal`, which holds the lock and has checked that `actor` is a second person."""
    diff = diff_to_publish(proposal.restores)
    require_reviewed(diff, proposal.digest)
    return _release(actor, diff, proposal.note, restores=proposal.restores, proposer=proposal.proposer)


def require_reviewed(diff: Diff, reviewed: str | None) -> None:
    if reviewed is not None and reviewed != diff.digest:
        raise Conflict("The policy changed while you were reviewing it. Nothing was published; review it again.")


def require_publishable(diff: Diff) -> None:
    if not diff.changes:
        raise Refused("There is nothing to publish: this is what is live.")
    if diff.blockers:
        raise Refused("\n".join(["This cannot be published.", *diff.blockers]))


def _release(actor: Actor, diff: Diff, note: str, *, restores: int | None = None, proposer: str = "") -> Release:
    """Every release is made here, so that no route gets round the second person."""
    require_publishable(diff)
    if diff.needs_second_person and not proposer:
        raise Refused(
            "This widens access, so a second person must approve it. Propose it on the console's Publish page, "
            "with `toolweir publish`, or with POST /api/v1/proposals/."
        )
    if restores is not None:
        note, draft = note or f"Rolled back to release {restores}", draft_snapshot()
        following = set(changed_addresses(diff.before, diff.after)) - _left_alone(diff, draft)
        write_entries(actor, {address: _following(address, diff, draft) for address in sorted(following)})
    sizes = {
        role.role: {"tools": len(role.after.listed), "tokens": role.after.tokens}
        for role in diff.roles
        if role.role in diff.after.roles
    }
    release = Release.objects.create(
        number=(current_state().release_id or 0) + 1,
        snapshot=diff.after.to_text(),
        note=storable(note.strip(), 2000),
        author=proposer or actor.name,
        restores=restores,
        sizes=dumps(sizes),
        change_count=len(diff.changes),
    )
    State.objects.update(release=release)
    pending_proposals().update(status=Proposal.Status.LAPSED, closed_at=timezone.now())
    bump("release_version")
    Upstream.objects.bulk_create([Upstream(name=name) for name in diff.after.upstreams], ignore_conflicts=True)
    reconcile()
    announce_live_change()
    action = "release.published" if restores is None else "release.rolled_back"
    record(actor, action, release.number, note=release.note, changes=release.change_count, widenings=diff.widenings)
    return release


def _left_alone(rollback: Diff, draft: Snapshot) -> set[Address]:
    """An upstream stays whole: out of the draft if the draft dropped it, and in it if unpublished edits need it."""
    live, restored = rollback.before, rollback.after
    edited = set(changed_addresses(live, draft))
    names = [
        name
        for name in live.upstreams
        if name not in draft.upstreams
        or (name not in restored.upstreams and edited.intersection(draft.belonging_to([name])))
    ]
    return {*live.belonging_to(names), *restored.belonging_to(names)}


def _following(address: Address, rollback: Diff, draft: Snapshot) -> str | None:
    """The draft's entry after a rollback: the restored one, with any unpublished edit laid over it."""
    live, restored, edited = (snapshot.entries.get(address) for snapshot in (rollback.before, rollback.after, draft))
    section = address[0]
    if edited == live:
        return restored
    # An upstream's address, origin and headers only make sense together.
    if section in {DEFINITIONS, "upstreams"} or (section != "tools" and None in (live, restored, edited)):
        return edited
    merged, _ = merge(*(json.loads(text or "{}") for text in (live, edited, restored)))
    try:
        return text_of(section, clean(section, merged))
    except Invalid:
        return edited

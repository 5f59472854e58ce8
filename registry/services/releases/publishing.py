"""Publishing and rolling back. Either makes a new, numbered release, which is then the live one."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.utils import timezone

from registry.models import Proposal, Release, State, Upstream
from registry.policy.config.sections import DEFINITIONS, clean
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Conflict, Invalid, Refused
from registry.policy.limits.wording import entry_title
from registry.policy.releases import storage
from registry.policy.releases.diff import Diff, changed_addresses, changed_upstreams
from registry.policy.releases.merge import merge
from registry.policy.releases.parts import EVERYTHING, UNSPLIT, Selection, text_of
from registry.policy.rules.entry import RULES
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.teams.sharing import held_by
from registry.policy.text.jsontext import dumps, storable
from registry.selectors.releases.draft import (
    current_state,
    draft_snapshot,
    keep_live,
    live_snapshot,
    stored_release,
)
from registry.selectors.releases.proposals import pending_proposals
from registry.selectors.releases.review import Review, review_draft, review_rollback
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.experiments.endings import end_overtaken_experiments, endings_by
from registry.services.identity.retiring import retire_agents
from registry.services.releases.credits import credit_release, credit_rollback
from registry.services.releases.entries import is_touched, write_entries
from registry.services.releases.state import announce_live_change, bump, policy_lock
from registry.services.teams.endings import follow_release
from registry.services.teams.ownership import own_part, require_no_rule_shed, require_no_share_reopened
from registry.services.upstreams.offers import reconcile

_READS = 20
_ATTEMPTS = 12
"""Of people who publish at the same moment, one gets through in each round."""


@contextmanager
def locked_review(
    read: Callable[[], Review], reviewed: str | None = None, check: Callable[[Review], None] | None = None
) -> Iterator[Review]:
    """`policy_lock`, and a review that still stands under it. `reviewed` is the digest of what the person saw.

    Comparing lists and counting tokens takes seconds on a large policy, and on SQLite the lock stops every call. So
    that is done first, and under the lock only the digest is compared. `check` may refuse, also before the lock.
    """
    for _ in range(_ATTEMPTS):
        versions, review = _read_at_one_moment(read)
        require_reviewed(review, reviewed)
        if check:
            check(review)
        work_out(review.diff)
        with policy_lock():
            current = review if _versions() == versions else read()
            if current.diff.digest == review.diff.digest:
                yield replace(current, diff=review.diff)
                return
    raise Conflict("The policy keeps changing. Nothing was published; try again in a moment.")


def _read_at_one_moment(read: Callable[[], Review]) -> tuple[tuple[str, str], Review]:
    """A review takes several queries. A release between them would make a colleague's live edit look unpublished."""
    for _ in range(_READS):
        versions, review = _versions(), read()
        if _versions() == versions:
            break
    return versions, review


def _versions() -> tuple[str, str]:
    state = current_state()
    return state.draft_version, state.release_version


def work_out(diff: Diff) -> None:
    """All that `make_release` reads of a diff, which keeps it."""
    _ = diff.digest, diff.changes, diff.blockers, diff.widenings, diff.sizes
    endings_by(diff)


def publish_release(
    *, actor: Actor, reviewed: str | None, note: str = "", selection: Selection = EVERYTHING
) -> Release:
    """Publish the draft or a part of it, if `reviewed` is still the digest of its review.

    Only a caller that has just made the whole draft itself may pass None.
    """
    selection = own_part(actor, Ability.PUBLISH, selection)
    with locked_review(lambda: review_draft(selection), reviewed) as review:
        return make_release(actor, review, note)


def publish_unreviewed(*, actor: Actor, selection: Selection, note: str = "") -> Release:
    """Publish small edits of one's own, leaving the rest of the draft. Anything more must be reviewed."""
    selection = own_part(actor, Ability.PUBLISH, selection)

    def check(review: Review) -> None:
        live = review.diff.before
        if early := [key for section, key in selection.entries or () if section == "tools" and key not in live.tools]:
            raise Refused(f"{early[0]} is not live yet. Review and publish it with its upstream's changes.")
        asked = review if review.part or not selection.author else review_draft(replace(selection, author=""))
        require_own(asked, {actor.name}, "published")
        if review.shortfalls:
            raise Refused(f"{' '.join(review.shortfalls)} Review and publish them together.")
        if review.diff.widenings:
            raise Refused(f"This widens access, so review it before publishing. {' '.join(review.diff.widenings)}")

    with locked_review(lambda: review_draft(selection), check=check) as review:
        return make_release(actor, review, note)


def publish_saved(*, actor: Actor, address: Address, note: str = "") -> Release:
    """Publish one's edits to an entry, from the editor that shows what they give.

    The first role of all takes along its upstreams, composites and rules, as long as no colleague has shaped them:
    nobody is served yet.
    """
    actor.require_somewhere(Ability.PUBLISH)
    if address[0] != "roles" or live_snapshot().roles:
        return publish_unreviewed(actor=actor, selection=Selection(frozenset([address]), actor.name), note=note)

    def read() -> Review:
        live, draft = live_snapshot(), draft_snapshot()
        holds = held_by(draft, address[1])
        tools = [tool for side in (live, draft) for tool in side.tools.values() if holds(tool)]
        needed = [(section, tool.key) for tool in tools for section in ("tools", DEFINITIONS)]
        needed += [(COMPOSITES, tool.original_name) for tool in tools if tool.composite]
        needed += [(RULES, name) for name, rule in draft.rules.items() if rule.binds(address[1])]
        return review_draft(Selection(frozenset([address, *needed]), teams=actor.part))

    def check(review: Review) -> None:
        require_own(review, {actor.name, Actor.operator().name}, "published")
        if review.diff.before.roles or review.shortfalls or review.diff.needs_second_person:
            raise Refused(" ".join([*review.shortfalls, "Review it before publishing."]))

    with locked_review(read, check=check) as review:
        return make_release(actor, review, note)


def roll_back(*, actor: Actor, number: int, reviewed: str | None = None, note: str = "") -> Release:
    """Make an earlier release live again. The draft follows it, and keeps its unpublished edits."""
    actor.require_in_all(Ability.PUBLISH, actor.part)
    with locked_review(lambda: review_rollback(number, actor.part), reviewed) as review:
        return make_release(actor, review, note)


def require_own(review: Review, own: Collection[str], verb: str) -> None:
    """For someone who acts without having seen the review."""
    if others := [name for name in review.authors if name not in own]:
        keys = [address[1] for address in review.addresses if review.editors(address).keys() - set(own)]
        where = keys[0] + (f" and {len(keys) - 1:,} more" if keys[1:] else "")
        raise Refused(f"{', '.join(others)} also edited {where}, and that is not {verb} unseen. Review it first.")


def require_reviewed(review: Review, reviewed: str | None) -> None:
    if reviewed is not None and reviewed != review.digest:
        raise Conflict("The policy changed while you were reviewing it. Nothing was published; review it again.")


def require_publishable(actor: Actor, review: Review) -> None:
    diff = review.diff
    actor.require_in_all(Ability.PUBLISH, review.teams)
    if not actor.can(Ability.PUBLISH):
        require_no_rule_shed(diff.before, diff.after)
        if review.restores is not None:
            require_no_share_reopened(actor, diff.before, diff.after)
    _require_sound(diff)


def _require_sound(diff: Diff) -> None:
    if not diff.changes:
        raise Refused("There is nothing to publish: this is what is live.")
    if diff.blockers:
        raise Refused("\n".join(["This cannot be published.", *diff.blockers]))


def make_release(actor: Actor, review: Review, note: str, *, proposer: str = "") -> Release:
    """Call within `locked_review`. Every release is made here, so that no route gets round the second person.

    With `proposer`, the caller has checked that `actor` is that second person.
    """
    diff, restores = review.diff, review.restores
    if proposer:
        _require_sound(diff)
    else:
        require_publishable(actor, review)
    teams = " ".join(sorted(review.teams or ()))
    undone = f"Rolled team {teams} back to release {restores}" if teams else f"Rolled back to release {restores}"
    if diff.needs_second_person and not proposer:
        raise Refused(
            "This widens access, so a second person must approve it. Propose it on the console's Publish page, "
            "with `toolweir publish`, or with POST /api/v1/proposals/."
        )
    last = current_state().release_id or 0
    release = Release.objects.create(
        number=last + 1,
        snapshot=storage.following(stored_release(last), diff.before, diff.after),
        note=storable(note.strip(), 2000) or ("" if restores is None else undone),
        author=proposer or actor.name,
        restores=restores,
        teams=teams,
        sizes=dumps(diff.sizes),
        suspended=dumps({"before": sorted(diff.suspended_before), "after": sorted(diff.suspended_after)}),
        change_count=len(diff.changes),
    )
    State.objects.update(release=release)
    # A team's proposal outlives other teams' releases. Its digest is checked again when it is approved.
    shipped = [change.address for change in diff.changes]
    outdated = [it.pk for it in pending_proposals() if not it.teams or is_touched(it.chosen, shipped)]
    Proposal.objects.filter(pk__in=outdated).update(status=Proposal.Status.LAPSED, closed_at=timezone.now())
    bump("release_version")
    keep_live(diff.after)
    if restores is None:
        credit_release(release, diff)
    else:
        draft = draft_snapshot()
        following = sorted(set(changed_addresses(diff.before, diff.after)) - _left_alone(diff, draft))
        write_entries(actor, {address: _following(address, diff, draft) for address in following}, credited=False)
        credit_rollback(release, diff)
    Upstream.objects.bulk_create([Upstream(name=name) for name in diff.after.upstreams], ignore_conflicts=True)
    if changed := changed_upstreams(diff.before, diff.after):
        reconcile(changed)
    end_overtaken_experiments(actor, diff, release.number)
    if resting := follow_release(actor, diff.after):
        retire_agents(actor, resting)
    announce_live_change()
    action = "release.published" if restores is None else "release.rolled_back"
    entries = [entry_title(it.section, it.key) for it in diff.changes if it.section != DEFINITIONS]
    what = {"to_release": restores, "changes": release.change_count, "entries": entries, "widenings": diff.widenings}
    record(actor, action, release.number, note=release.note, **what, **({"teams": teams} if teams else {}))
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
    if section in UNSPLIT or (section != "tools" and None in (live, restored, edited)):
        return edited
    merged, _ = merge(*(json.loads(text or "{}") for text in (live, edited, restored)))
    try:
        return text_of(section, clean(section, merged))
    except Invalid:
        return edited

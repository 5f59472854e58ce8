"""The draft and the releases as snapshots, each compiled once in a process."""

from functools import lru_cache

from registry.models import DraftEntry, Offer, Release, State
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.releases.diff import Diff, changed_addresses


def current_state() -> State:
    return State.objects.defer("applied").first() or State(pk=1)


def draft_snapshot() -> Snapshot:
    return _draft(current_state().draft_version)


def live_snapshot(state: State | None = None) -> Snapshot:
    """Empty until the first release."""
    state = state or current_state()
    return _live(state.release_id, state.release_version)


def release_snapshot(number: int) -> Snapshot:
    text = Release.objects.filter(number=number).values_list("snapshot", flat=True).first()
    if text is None:
        raise NotFound("release", number)
    return Snapshot.from_text(text)


def suspended_keys() -> frozenset[str]:
    """Live tools whose upstream no longer offers what was pinned."""
    return frozenset(Offer.objects.filter(suspended=True).values_list("key", flat=True))


def unpublished() -> Diff:
    """What publishing the draft would change."""
    state = current_state()
    return _between(live_snapshot(state), _draft(state.draft_version))


def unpublished_count() -> int:
    diff = unpublished()
    return len(changed_addresses(diff.before, diff.after))


def release_diff(number: int) -> Diff:
    """What that release changed."""
    return _release_diff(number, current_state().release_version)


@lru_cache(maxsize=1)
def _release_diff(number: int, version: str) -> Diff:
    return Diff(release_snapshot(number - 1) if number > 1 else Snapshot(), release_snapshot(number))


def rollback_diff(number: int) -> Diff:
    """What going back to that release would change."""
    return Diff(live_snapshot(), release_snapshot(number))


# The version is read before the entries, so a snapshot is never older than the version that it is kept under.
@lru_cache(maxsize=2)
def _draft(version: str) -> Snapshot:
    rows = DraftEntry.objects.values_list("section", "key", "body")
    return Snapshot({(section, key): body for section, key, body in rows})


@lru_cache(maxsize=2)
def _live(number: int | None, version: str) -> Snapshot:
    return Snapshot() if number is None else release_snapshot(number)


_between = lru_cache(maxsize=1)(Diff)

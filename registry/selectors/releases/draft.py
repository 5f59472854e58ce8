"""The draft and the releases as snapshots, each compiled once in a process."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from django.db import connection

from registry.models import DraftEntry, Offer, Release
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.releases import storage
from registry.policy.releases.diff import Diff, changed_addresses

V = TypeVar("V")
_live: dict[tuple[int | None, str], Snapshot] = {}
_drafts: dict[str, Snapshot] = {}


class Versions(NamedTuple):
    """Of `State`."""

    release_id: int | None = None
    release_version: str = ""
    draft_version: str = ""
    live_version: str = ""


def current_state() -> Versions:
    """Each use of a snapshot asks, often under the lock, and the ORM would take ten times as long."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(Versions._fields)} FROM registry_state")
        return Versions(*cursor.fetchone() or ())


def draft_snapshot() -> Snapshot:
    return _draft(current_state().draft_version)


def live_snapshot(state: Versions | None = None) -> Snapshot:
    """Empty until the first release."""
    state = state or current_state()
    version = (state.release_id, state.release_version)
    if (kept := _live.get(version)) is None:
        kept = _keep(_live, version, Snapshot() if state.release_id is None else release_snapshot(state.release_id))
    return kept


def keep_live(snapshot: Snapshot) -> None:
    """For whoever has just published it, and would otherwise read and compile it again under the lock."""
    state = current_state()
    _keep(_live, (state.release_id, state.release_version), snapshot)


def keep_draft(snapshot: Snapshot) -> None:
    """Likewise, for whoever has just written it."""
    _keep(_drafts, current_state().draft_version, snapshot)


def _keep(kept: dict[V, Snapshot], version: V, snapshot: Snapshot) -> Snapshot:
    """The one before stays too: other threads still see it until the change commits."""
    kept[version] = snapshot
    for old in list(kept)[:-2]:
        kept.pop(old, None)
    return snapshot


def release_snapshot(number: int) -> Snapshot:
    if (text := stored_release(number)) is None:
        raise NotFound("release", number)
    if found := storage.opened_after(_latest_live(), text):
        return found
    needed = Release.objects.filter(number__gte=number - storage.depth_of(text), number__lt=number).order_by("number")
    return storage.opened(*needed.values_list("snapshot", flat=True), text).sharing(_latest_live())


def _latest_live() -> Snapshot:
    return [Snapshot(), *_live.values()][-1]


def stored_release(number: int) -> str | None:
    return Release.objects.filter(number=number).values_list("snapshot", flat=True).first()


def release_reader() -> Callable[[int], Snapshot]:
    """For work that comes back to the same releases, and may pass through any number of them."""
    return lru_cache(maxsize=24)(release_snapshot)


def suspended_keys() -> frozenset[str]:
    """Live tools whose upstream no longer offers what was pinned."""
    return frozenset(Offer.objects.filter(suspended=True).values_list("key", flat=True))


def unpublished() -> Diff:
    """How the draft's entries differ from the live ones. What agents would be served is in `review_draft`."""
    state = current_state()
    return Diff(live_snapshot(state), _draft(state.draft_version))


def unpublished_count() -> int:
    diff = unpublished()
    return len(changed_addresses(diff.before, diff.after))


def _draft(version: str) -> Snapshot:
    """The version is read before the entries, so a snapshot is never older than the version that it is kept under."""
    if (kept := _drafts.get(version)) is None:
        entries = {
            (section, key): body for section, key, body in DraftEntry.objects.values_list("section", "key", "body")
        }
        kept = _keep(_drafts, version, Snapshot(entries).sharing(_latest_live()))
    return kept

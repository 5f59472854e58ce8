"""What a person is shown of a release: what agents are served, whose edits it holds, and whom it reaches.

Pages, REST and commands all read it here, and the services publish the very review that they read.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, lru_cache, partial

from django.utils import timezone

from registry.models import Contribution, Session
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.diff import Diff, RoleDiff, changed_addresses
from registry.policy.releases.parts import EVERYTHING, Credits, Part, Selection, part_of, shortfalls, taken
from registry.policy.teams.owners import Owners
from registry.policy.teams.parts import changes_of, with_claims
from registry.policy.text.jsontext import digest
from registry.selectors.identity.agents import agents
from registry.selectors.releases.draft import (
    current_state,
    draft_snapshot,
    live_snapshot,
    release_snapshot,
    suspended_keys,
)
from registry.selectors.releases.history import find_release
from registry.selectors.releases.suspension import suspended_under
from registry.selectors.teams.grants import grant_warnings
from registry.selectors.teams.owners import agent_roles, owners

RECENT_DAYS = 7


@dataclass(frozen=True)
class AffectedAgents:
    """Those that share one role and scene."""

    names: list[str]
    diff: RoleDiff


@dataclass(frozen=True)
class Review:
    diff: Diff
    credits: Credits
    part: Part | None = None
    """Of the draft, unless it is all of it."""
    restores: int | None = None
    is_past: bool = False
    teams: frozenset[str] | None = None
    """Whose part it is, if it is kept to that."""

    @cached_property
    def digest(self) -> str:
        """Names what was shown. A team's stands through other teams' releases, unless they alter what it widens."""
        if self.teams is None:
            return self.diff.digest
        return digest([[(*it.address, it.before, it.after) for it in self.diff.changes], self.diff.widenings])[:32]

    def editors(self, address: Address) -> dict[str, datetime]:
        """All who had a hand in this change, with their last edit, earliest first."""
        fields = self.part.get(address) if self.part else None
        edits = (
            (at, name)
            for field, people in self.credits.get(address, {}).items()
            if fields is None or field in fields
            for name, at in people.items()
        )
        return {name: at for at, name in sorted(edits)}

    @cached_property
    def authors(self) -> list[str]:
        return sorted({name for address in self.addresses for name in self.editors(address)})

    @property
    def addresses(self) -> list[Address]:
        return [change.address for change in self.diff.changes] if self.part is None else list(self.part)

    @cached_property
    def shortfalls(self) -> list[str]:
        return (
            []
            if self.part is None or self.restores
            else shortfalls(self.diff.before, draft_snapshot(), self.diff.after)
        )

    @cached_property
    def warnings(self) -> list[str]:
        return [*(() if self.is_past else grant_warnings(self.diff, self.teams)), *self.diff.warnings]

    @cached_property
    def agents(self) -> list[AffectedAgents]:
        """Those whose list changes, by their key's scene or one that they used lately. Those cut off come first."""
        if self.is_past:
            return []
        active, places = agents(status="active"), defaultdict(set)
        for name, role, scene in active.values_list("name", "role", "scene"):
            places[role, scene].add(name)
        if self.diff.scenes:
            visits = Session.objects.filter(
                last_at__gte=timezone.now() - timedelta(days=RECENT_DAYS),
                scene__in=list(self.diff.scenes),
                agent__in=active.filter(scene="").values("pk"),
            )
            for name, role, scene in visits.order_by().values_list("agent__name", "agent__role", "scene").distinct():
                places[role, scene].add(name)
        changed = [*self.diff.changed_roles, *(it for roles in self.diff.scenes.values() for it in roles)]
        found = [AffectedAgents(sorted(places[it.role, it.scene]), it) for it in changed if places[it.role, it.scene]]
        return sorted(found, key=lambda it: (not it.diff.is_cut_off, not it.diff.lost))


def credits_of(release: int | None = None) -> Credits:
    """Of that release's changes, or of the draft's."""
    found: dict[Address, dict[str, dict[str, datetime]]] = {}
    rows = Contribution.objects.filter(release=release).values_list("section", "key", "field", "author", "at")
    for section, key, field, author, at in rows.order_by("at"):
        found.setdefault((section, key), {}).setdefault(field, {})[author] = at
    return found


def edits_of_others(person: str, addresses: Collection[Address]) -> dict[str, list[str]]:
    """For each colleague with an unpublished edit to these entries, what they changed."""
    found: dict[str, list[str]] = {}
    for (section, key), fields in credits_of().items():
        for field, people in fields.items() if (section, key) in addresses else ():
            what = f"{field} of {key}" if field and len(addresses) > 1 else field or key
            for name in people.keys() - {person}:
                found.setdefault(name, []).append(what)
    return dict(sorted(found.items()))


def review_draft(selection: Selection = EVERYTHING) -> Review:
    live, draft, credits = live_snapshot(), draft_snapshot(), credits_of()
    if selection == EVERYTHING:
        return Review(_going_live(live, draft), credits)
    return review_part(selected(live, draft, selection, credits), selection.teams)


def selected(base: Snapshot, source: Snapshot, selection: Selection, credits: Credits) -> Part:
    """What the selection takes from the draft onto the live policy, or the other way."""
    within = None if selection.teams is None else changes_of(selection.teams, base, source, owners(), agent_roles())
    return part_of(base, source, selection, credits, within)


def unpublished_of(teams: frozenset[str] | None) -> list[Address]:
    """The changed entries of these teams, or all of them."""
    live, draft = live_snapshot(), draft_snapshot()
    return changed_addresses(live, draft) if teams is None else list(selected(live, draft, Selection(teams=teams), {}))


def review_part(part: Part, teams: frozenset[str] | None = None) -> Review:
    live = live_snapshot()
    after = _with_part(live, draft_snapshot(), tuple(part.items()))
    return Review(_going_live(live, after), credits_of(), part, teams=teams)


def review_rollback(number: int, teams: frozenset[str] | None = None) -> Review:
    """For teams, of what they own now, and of what they owned then that has since gone."""
    live, restored = live_snapshot(), _stored(find_release(number).number, current_state().release_version)
    if teams is None:
        return Review(_going_live(live, restored), {}, restores=number)
    known = Owners({**Owners.in_force(live, restored).claims, **owners().claims}, (live, restored))
    own = changes_of(teams, live, restored, known, agent_roles())
    # What comes back must be listed under the team again, which only a release in which it was can do.
    strays = {it for it in own if it in known.claims and it not in live.entries and not restored.owners.of(*it)}
    left = {*strays, *restored.belonging_to(key for section, key in strays if section == "upstreams")}
    part = with_claims(live, restored, {address: fields for address, fields in own.items() if address not in left})
    after = _with_part(live, restored, tuple(part.items()))
    return Review(_going_live(live, after), {}, part, restores=number, teams=teams)


def review_of(snapshot: Snapshot) -> Review:
    """Of a policy that is not written yet."""
    return Review(_going_live(live_snapshot(), snapshot), {})


def review_release(number: int) -> Review:
    """What it changed when it went live."""
    release, version = find_release(number), current_state().release_version
    before, after = _stored(number - 1, version), _stored(number, version)
    diff = _diff(before, after, release.suspended_keys("before"), release.suspended_keys("after"))
    return Review(diff, _past_credits(number, version), restores=release.restores, is_past=True)


def _going_live(live: Snapshot, after: Snapshot) -> Diff:
    return _diffs_from(live)(after, suspended_keys(), suspended_under(after))


# Each page of a review, and then its publishing, read the same objects, which keep their surfaces and token counts.
# Those are most of a policy's memory, and of no use once another release is live.
@lru_cache(maxsize=1)
def _diffs_from(live: Snapshot) -> Callable[[Snapshot, frozenset[str], frozenset[str]], Diff]:
    return lru_cache(maxsize=3)(partial(Diff, live))


_diff = lru_cache(maxsize=1)(Diff)


@lru_cache(maxsize=2)
def _with_part(live: Snapshot, draft: Snapshot, part: tuple[tuple[Address, tuple[str, ...] | None], ...]) -> Snapshot:
    return live.replacing(taken(live, draft, dict(part)))


@lru_cache(maxsize=1)
def _past_credits(number: int, version: str) -> Credits:
    return credits_of(number)


@lru_cache(maxsize=2)
def _stored(number: int, version: str) -> Snapshot:
    return release_snapshot(number) if number else Snapshot()

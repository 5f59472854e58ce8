"""Experiments, what each arm is served, and what the draft offers to try."""

from collections.abc import Collection

from django.db.models import QuerySet

from registry.models import Experiment, Release
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid, NotFound
from registry.policy.experiments.variants import ARMS, Variant, why_untriable, with_variants
from registry.policy.releases.diff import changed_addresses
from registry.policy.releases.parts import Selection
from registry.policy.scripts.entry import COMPOSITES, key_of
from registry.policy.tools.surface import Surface, surface
from registry.selectors.releases.draft import (
    draft_snapshot,
    live_snapshot,
    release_snapshot,
    suspended_keys,
    unpublished,
)
from registry.selectors.releases.review import review_draft
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import Teams


def running_experiments() -> QuerySet[Experiment]:
    return Experiment.objects.filter(status=Experiment.Status.RUNNING).order_by("pk")


def running_variants(release: int | None) -> tuple[Variant, ...]:
    """For a reader of that release. One that was started over a later release does not fit it."""
    return tuple(it.variant for it in running_experiments().filter(from_release__lte=release or 0))


def experiments_on(keys: Collection[str]) -> list[Experiment]:
    return [it for it in running_experiments() if not set(it.tools).isdisjoint(keys)]


def are_theirs(keys: Collection[str], teams: Teams) -> bool:
    return teams is None or teams.issuperset(map(owners().of_tool, keys))


def experiments_of(teams: Teams) -> QuerySet[Experiment]:
    """Newest first. One is a team's if all its tools are."""
    found = Experiment.objects.order_by("-pk")
    if teams is None:
        return found
    return found.filter(pk__in=[it.pk for it in found.only("tool_keys") if are_theirs(it.tools, teams)])


def find_experiment(number: int, teams: Teams = None) -> Experiment:
    if (found := Experiment.objects.filter(pk=number).first()) is None or not are_theirs(found.tools, teams):
        raise NotFound("experiment", number)
    return found


def arm_snapshots(experiment: Experiment) -> dict[str, Snapshot]:
    """Without what other experiments try. Of one that has ended, as it was just before its end."""
    base = live_snapshot() if experiment.is_running else release_snapshot(_last_release(experiment))
    return {"control": base, "variant": with_variants(base, [experiment.variant])}


def _last_release(experiment: Experiment) -> int:
    """Over which it was served. The release that ended it may have other wording, or lack its tools."""
    during = Release.objects.filter(number__gte=experiment.from_release, created_at__lte=experiment.ended_at)
    during = during.filter(number__lt=experiment.release) if experiment.release else during
    return during.order_by("-number").values_list("number", flat=True).first() or experiment.from_release


def preview_arm(experiment: Experiment, arm: str, role: str, scene: str | None = None) -> Surface:
    if arm not in ARMS:
        raise Invalid(fields={"arm": f"Give {' or '.join(ARMS)}."})
    snapshot = arm_snapshots(experiment)[arm]
    snapshot.require("roles", role)
    if scene:
        snapshot.require("scenes", scene)
    return surface(snapshot, role, scene or None, suspended_keys() if experiment.is_running else frozenset())


def draft_digest(teams: Teams) -> str:
    """As their review gives it, so that other teams' edits do not stand in their way."""
    return unpublished().digest if teams is None else review_draft(Selection(teams=teams)).digest


def drafted_tools(teams: Teams = None) -> dict[str, str | None]:
    """The live tools that the draft edits, each with why it cannot be tried, if it cannot."""
    live, draft = live_snapshot(), draft_snapshot()
    edited = (it for it in changed_addresses(live, draft) if it[0] in ("tools", COMPOSITES))
    keys = sorted({key_of(key) if section == COMPOSITES else key for section, key in edited} & live.tools.keys())
    taken = {key: it.pk for it in running_experiments() for key in it.tools}
    return {
        key: f"{key} is in experiment {taken[key]}." if key in taken else why_untriable(live, draft, key)
        for key in keys
        if are_theirs([key], teams)
    }

"""How the arms of an experiment compare, and how tools fared before and after a release."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from registry.models import Agent, Experiment, Release, Session, ToolTally
from registry.policy.config.sections import DEFINITIONS
from registry.policy.experiments.evidence import ALPHA, FEWEST_AGENTS, Comparison, Observed, compare
from registry.policy.experiments.variants import ARMS
from registry.policy.quality.health import COUNTS, MEASURES
from registry.policy.scripts.entry import COMPOSITES, key_of
from registry.policy.tools.surface import surface
from registry.selectors.experiments.experiments import are_theirs, arm_snapshots
from registry.selectors.identity.agents import agents
from registry.selectors.quality.health import scenes_in, summed
from registry.selectors.releases.draft import release_snapshot
from registry.selectors.releases.history import find_release
from registry.selectors.teams.scoped import Teams

PRIMARY = "wrong"
LABELS = {**MEASURES, "called": "Called, of all the agent's calls"}
AROUND = timedelta(days=14)
_NEIGHBOURS = 10


@dataclass
class Arm:
    name: str
    by_agent: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    assigned: int = 0
    """Active agents whose role has one of the tools."""
    sessions: int = 0
    """Of the agents that were served one of the tools."""
    list_tokens: int = 0

    @property
    def agents(self) -> int:
        return sum(it["calls"] > 0 for it in self.by_agent.values())

    @property
    def counts(self) -> dict[str, int]:
        return {name: sum(it[name] for it in self.by_agent.values()) for name in COUNTS}

    @property
    def tokens_per_use(self) -> float | None:
        return self.list_tokens / calls if (calls := self.counts["calls"]) else None


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    comparison: Comparison

    @property
    def is_primary(self) -> bool:
        return self.name == PRIMARY


@dataclass(frozen=True)
class Results:
    experiment: Experiment
    arms: list[Arm]
    measures: list[Measure]
    unread_sessions: int = 0

    @property
    def primary(self) -> Comparison:
        return next(it.comparison for it in self.measures if it.is_primary)

    @property
    def winner(self) -> str | None:
        return self.primary.lower_arm

    @property
    def more_agents(self) -> int | None:
        have, growth = sum(arm.agents for arm in self.arms), self.primary.agent_growth
        return None if growth is None else _roughly(have * (growth - 1))

    @property
    def more_calls(self) -> int | None:
        have, growth = sum(arm.counts["calls"] for arm in self.arms), self.primary.call_growth
        return None if growth is None else _roughly(have * (growth - 1))

    @property
    def verdict(self) -> str:
        partial = f" {self.unread_sessions:,} sessions are not counted yet." if self.unread_sessions else ""
        return self._verdict() + partial

    def _verdict(self) -> str:
        found = self.primary
        if self.winner:
            rates = f"{found.variant:.1%} of its calls went wrong, against {found.control:.1%} with the live wording"
            return f"The variant is {'better' if self.winner == 'variant' else 'worse'}: {rates}."
        if found.is_negligible:
            return "The wordings do about equally well: any difference is under a tenth of the calls that go wrong."
        if not self.experiment.is_running:
            return "It ended with not enough evidence for either wording."
        if self.more_agents is None and found.low is not None:
            return "Not enough evidence yet: so few calls go wrong that no likely amount of traffic would tell."
        if self.more_agents is None or any(map(_short, self.arms)):
            lacking = (f"{short} more in the {it.name} arm" for it in self.arms if (short := _short(it)))
            needed = f"It takes at least {FEWEST_AGENTS} agents in each arm that call these tools"
            guess = f" From so few, a first guess is {self.more_agents:,} more agents." if self.more_agents else ""
            return f"Not enough evidence yet. {needed}: {' and '.join(lacking) or 'and more calls'}.{guess}"
        or_calls = f", or about {self.more_calls:,} more calls from these" if self.more_calls else ""
        return f"Not enough evidence yet. It would take roughly {self.more_agents:,} more agents{or_calls}."


def _short(arm: Arm) -> int:
    return max(FEWEST_AGENTS - arm.agents, 0)


def _roughly(number: float) -> int:
    """Rounded up to two digits."""
    step: int = 10 ** max(len(str(int(number))) - 2, 0)
    return math.ceil(number / step) * step


def sessions_during(experiment: Experiment) -> QuerySet[Session]:
    sessions = Session.objects.filter(last_at__gte=experiment.started_at).exclude(source=Session.Source.CONSOLE)
    return sessions.filter(started_at__lt=experiment.ended_at) if experiment.ended_at else sessions


def _during(experiment: Experiment) -> Q:
    return Q(since__gte=experiment.started_at) & (Q(since__lt=experiment.ended_at) if experiment.ended_at else Q())


def _about(keys: Collection[str]) -> Q:
    """Calls of these tools, and the calls of others that were made in their place: wording can cause either."""
    return Q(tool_key__in=keys) | Q(instead__in=keys)


def results_of(experiment: Experiment, unread_sessions: int = 0) -> Results:
    arm_of, keys = experiment.variant.arm_of, experiment.tools
    arms, snapshots = {name: Arm(name) for name in ARMS}, arm_snapshots(experiment)
    tallies = ToolTally.objects.filter(_during(experiment), calls__gt=0)
    for caller, *sums in summed(tallies.filter(_about(keys)), "caller"):
        arms[arm_of(caller)].by_agent[caller].update(dict(zip(COUNTS, sums, strict=True)))
    for caller, calls, *_ in summed(tallies.filter(tool_key__in=keys), "caller"):
        arms[arm_of(caller)].by_agent[caller]["called"] = calls
    control = snapshots["control"]
    holders = [role for role in control.roles if not surface(control, role).by_key.keys().isdisjoint(keys)]
    for caller, calls, *_ in summed(tallies.filter(role__in=holders), "caller"):
        arms[arm_of(caller)].by_agent[caller]["all"] = calls

    for lock in {agent.lock for agent in agents(status="active").filter(role__in=holders)}:
        arms[arm_of(lock)].assigned += 1
    sessions = sessions_during(experiment).filter(role__in=holders).exclude(agent=None).order_by()
    locks = {it.pk: it.lock for it in Agent.objects.filter(pk__in=sessions.values("agent"))}
    for agent, role, scene, count in sessions.values_list("agent", "role", "scene").annotate(Count("pk")):
        if agent in locks:
            arm = arms[arm_of(locks[agent])]
            seen = surface(snapshots[arm.name], role, scenes_in(scene))
            arm.sessions += count * any(key in seen.by_key for key in keys)
            arm.list_tokens += count * sum(it.tokens for it in seen.listed if it.tool.key in keys)

    earlier = ToolTally.objects.filter(since__gte=experiment.started_at - AROUND, since__lt=experiment.started_at)
    history = {
        who: dict(zip(COUNTS, sums, strict=True)) for who, *sums in summed(earlier.filter(_about(keys)), "caller")
    }

    def observed(name: str, caller: str, counts: Counter[str]) -> Observed:
        if name == "called":
            return Observed(min(counts[name], counts["all"]), counts["all"])
        before = history.get(caller, {})
        return Observed(counts[name], counts["calls"], before.get(name, 0), before.get("calls", 0))

    def measure(name: str) -> Measure:
        sides = ([observed(name, *it) for it in arms[arm].by_agent.items()] for arm in ARMS)
        # Only the primary measure names a winner. The others share one allowance for error.
        alpha = ALPHA if name == PRIMARY else ALPHA / (len(LABELS) - 1)
        return Measure(name, LABELS[name], compare(next(sides), next(sides), alpha))

    return Results(experiment, list(arms.values()), [measure(name) for name in LABELS], unread_sessions)


@dataclass(frozen=True)
class Period:
    agents: int
    calls: int
    wrong: int
    refused: int
    abandoned: int
    retried: int

    @property
    def shares(self) -> list[float | None]:
        """In the order of MEASURES."""
        return [getattr(self, name) / self.calls if self.calls else None for name in MEASURES]


@dataclass(frozen=True)
class ToolChange:
    tool: str
    before: Period
    after: Period

    @property
    def periods(self) -> tuple[Period, Period]:
        return self.before, self.after


@dataclass(frozen=True)
class BeforeAndAfter:
    release: int
    experiments: list[int]
    """Those that it promoted. Their tools are left out here."""
    tools: list[ToolChange]

    caveat = (
        "A plain before and after, not an experiment: agents, tasks and upstreams change over time too, so it does not "
        "show that this release caused a difference."
    )


def before_and_after(number: int, teams: Teams = None) -> BeforeAndAfter:
    """For each called tool that the release changed: two weeks on either side, or up to its nearest other change."""
    release = find_release(number)
    promoted = list(Experiment.objects.filter(release=number, status=Experiment.Status.PROMOTED))
    times = Release.objects.values_list("number", "created_at")
    earlier = list(times.filter(number__lt=number)[:_NEIGHBOURS])
    later = times.filter(number__gte=number, created_at__lt=release.created_at + AROUND).order_by("number")
    window = (release.created_at - AROUND, min(release.created_at + AROUND, timezone.now()))
    tallies = ToolTally.objects.filter(since__range=window, calls__gt=0)
    changes = []
    if earlier and tallies.exists():
        was, now = _entry_digests(*earlier[0]), _entry_digests(number, release.created_at)
        changed = {key for key in was.keys() & now.keys() if was[key] != now[key] and are_theirs([key], teams)}
        changed -= {key for it in promoted for key in it.tools}
        called = tallies.order_by().values_list("tool_key", flat=True).distinct()
        experiments = list(Experiment.objects.filter(Q(ended_at=None) | Q(ended_at__gte=window[0])))
        rows = {key: tallies.filter(tool_key=key) for key in sorted(changed.intersection(called))}
        for key, own in rows.items():
            for tried in (it for it in experiments if key in it.tools):
                own = own.exclude(_during(tried))
            sides = (_period(own.filter(release__in=_alike(key, it))) for it in (earlier, later[:_NEIGHBOURS]))
            changes.append(ToolChange(key, next(sides), next(sides)))
    changes = [it for it in changes if it.before.calls or it.after.calls]
    return BeforeAndAfter(number, [it.pk for it in promoted if are_theirs(it.tools, teams)], changes)


def _alike(key: str, releases: Iterable[tuple[int, datetime]]) -> list[int]:
    """The first of them, and those that follow it without changing the tool."""
    found: list[tuple[int, datetime]] = []
    for release in releases:
        if found and _entry_digests(*release).get(key) != _entry_digests(*found[0]).get(key):
            break
        found.append(release)
    return [number for number, _ in found]


@lru_cache(maxsize=4 * _NEIGHBOURS)
def _entry_digests(number: int, at: datetime) -> dict[str, int]:
    """By tool. `at` tells the release from one of a database that was restored over this one."""
    snapshot = release_snapshot(number)
    sources = {**snapshot.texts(DEFINITIONS), **{key_of(name): it for name, it in snapshot.texts(COMPOSITES).items()}}
    return {key: hash((text, snapshot.entries.get(("tools", key)))) for key, text in sources.items()}


def _period(tallies: QuerySet[ToolTally]) -> Period:
    rows = summed(tallies, "caller")
    return Period(len(rows), *(sum(row[at] for row in rows) for at in range(1, len(COUNTS) + 1)))

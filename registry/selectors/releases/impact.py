"""Reads the call log for a replay: in short queries, so that it holds neither a lock nor a long snapshot."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache

from django.db.models import F, Max, Min, QuerySet
from django.db.models.functions import Coalesce, Left
from django.utils import timezone

from registry.models import Agent, Call, Identity, Run
from registry.models.calls import Origin
from registry.policy.impact.predictions import Described
from registry.policy.impact.replay import LoggedCall, Replay
from registry.policy.impact.report import Group, Impact
from registry.policy.releases.diff import Diff
from registry.policy.rules.sequences import Holder
from registry.selectors.runs.lookup import trees_of
from registry.selectors.sessions.readers import EVERYTHING, Reader
from registry.selectors.teams.grants import as_served

DEFAULT_DAYS = 7
MOST_DAYS = 90
MOST_CALLS = 500_000
_BATCH = 500
_COLUMNS = ("pk", "started_at", "kind", "tool", "tool_key", "arguments", "outcome")


def _of_agents(reader: Reader) -> QuerySet[Call]:
    """Not people's trials, nor the dry runs that are made for reviewers."""
    return reader.calls().filter(origin__in=[Origin.AGENT, Origin.INNER], agent__isnull=False)


def calls_of_last(days: int, reader: Reader) -> QuerySet[Call]:
    return _of_agents(reader).filter(started_at__gte=timezone.now() - timedelta(days=days))


def impact_of(
    diff: Diff,
    days: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    reader: Reader = EVERYTHING,
) -> Impact:
    """Of the calls that `reader` may read."""
    since, left_out = timezone.now() - timedelta(days=days), 0
    period = _of_agents(reader).filter(started_at__gte=since)
    if (total := period.count()) > MOST_CALLS:
        since = period.order_by("-started_at").values_list("started_at", flat=True)[MOST_CALLS - 1]
        left_out = period.filter(started_at__lt=since).count()
    replay = Replay(as_served(diff), since.timestamp())
    for batch in _batches(
        reader, _of_agents(reader).filter(started_at__gte=since - timedelta(seconds=replay.looks_back))
    ):
        progress(replay.calls, max(total - left_out, replay.calls))
        for call in batch:
            replay.add(call)
    return replay.impact(days, left_out)


def _batches(reader: Reader, calls: QuerySet[Call]) -> Iterator[list[LoggedCall]]:
    """In the order in which they were admitted."""
    # With a bare column, SQLite would walk the whole log from its oldest row, in place of using the index on time.
    ends = calls.aggregate(first=Min(F("pk") + 0), last=Max(F("pk") + 0))
    callers = _Callers()
    for start in range(ends["first"], ends["last"] + 1, _BATCH) if ends["first"] else ():
        batch = _of_agents(reader).filter(pk__gte=start, pk__lt=start + _BATCH).order_by("pk")
        rows = batch.values_list(*_COLUMNS, "agent", "role", Coalesce("run__root", "run"), "session__scene")
        yield [LoggedCall._make((row[0], row[1].timestamp(), *row[2:7], callers.of(*row[7:]))) for row in rows]


class _Callers:
    """Who made each call. The role and scenes are the logged ones, and the person is as on record now."""

    def __init__(self) -> None:
        self.of = cache(self._of)
        self._agent = cache(described_agent)
        self._resuming = set(Run.objects.filter(resumes__isnull=False).values_list("pk", flat=True))

    def _of(self, agent_id: int, role: str, root_id: int | None, scenes: str) -> Described:
        agent = self._agent(agent_id)
        root = Run.objects.filter(pk=root_id).first() if root_id and root_id in self._resuming else None
        holder = Holder(agent.holder.name, trees_of(root) if root else (root_id,) if root_id else ())
        return replace(agent, role=role, scenes=tuple(filter(None, scenes.split(", "))), holder=holder)


def described_agent(agent_id: int) -> Described:
    agent = Agent.objects.select_related("user").get(pk=agent_id)
    fields, user = {"id": f"agent-{agent.pk}", "name": agent.name}, agent.user
    if user:
        fields = {"id": str(user.pk), "name": user.username, "email": user.email}
    accounts = dict(Identity.objects.filter(user=user).values_list("upstream", "handle")) if user else {}
    return Described(agent.role, name=agent.name, holder=Holder(agent.lock), fields=fields, accounts=accounts)


def examples_of(groups: Sequence[Group], reader: Reader = EVERYTHING) -> list[list[Call]]:
    """For each group, those still in the log, each with `agent_name` and `arguments_start`."""
    calls = (
        reader.calls()
        .only("started_at", "agent")
        .annotate(agent_name=F("agent__name"), arguments_start=Left("arguments", 200))
    )
    found = calls.in_bulk([pk for group in groups for pk in group.example_ids])
    return [[found[pk] for pk in group.example_ids if pk in found] for group in groups]

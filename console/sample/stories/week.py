"""A made-up week before today's stories, so that charts have something to show.

Nothing is called. Calls that the other stories really made are logged again, at made-up times, by the gateway's own
log, so every total agrees with the sessions behind it. Each of these sessions says that it is a sample.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Length
from django.utils import timezone

from console.sample.setup import AGENTS
from console.sample.stage import Stage
from registry.calllog.calls import CallRecord, Grouping, Settlement, log_call, settle_call
from registry.calllog.sql import Sql
from registry.models import Agent, AuditEntry, Call, Outcome, Release, Session
from registry.models.calls import Origin
from registry.policy.limits.metering import teams_of
from registry.policy.teams.owners import Owners
from registry.selectors.releases.draft import live_snapshot

CLIENT = "sample-week"
_WEEK = timedelta(days=7)
_RELEASE = 5
"""The last of history.yaml, which was live all that week."""
_LARGEST_RESULT = 4000
# Sessions that people start in each hour of a working day, from midnight UTC.
_SESSIONS_BY_HOUR = (0, 0, 0, 0, 0, 1, 2, 5, 9, 13, 14, 12, 8, 10, 13, 14, 12, 8, 5, 3, 2, 1, 1, 0)
_PACE_BY_WEEKDAY = (1.0, 1.15, 1.05, 0.95, 0.85, 0.2, 0.25)
_SLIP_SHARE = 0.06
_BATCH = 500


@dataclass(frozen=True)
class Job:
    label: str
    agent: str
    tools: str
    """In order. One with a `?` is called half of the time."""


_EVERY_HOUR = Job("Check the boards", "sample-report-bot", "list_projects get_task? get_task_history?")
_JOBS = (
    Job("Catch up", "sample-ada-assistant", "search_tasks get_task get_task_history get_task? add_comment?"),
    Job("Stand-up notes", "sample-ada-assistant", "list_projects list_tasks get_task get_task_history? get_task?"),
    Job("File a bug", "sample-ben-editor", "search_tasks search_tasks? list_projects submit_task update_task?"),
    Job("Triage new reports", "sample-ben-editor", "list_tasks get_task update_task add_comment get_task?"),
    Job("Plan the sprint", "sample-cleo-planner", "list_projects list_tasks search_tasks update_task close_task?"),
    Job("Look up a ticket", "sample-dev-script", "search_tasks get_task get_task_history?"),
)


async def play(stage: Stage) -> None:
    await stage.run(make_up_week, timezone.now())


@transaction.atomic
def make_up_week(now: datetime) -> None:
    release = Release.objects.defer("snapshot").filter(number=_RELEASE, created_at__gt=now - timedelta(hours=1)).first()
    if release is None:
        return  # This demo has been in use, and has a past of its own.
    _set_up_a_week_earlier(release)
    agents = {agent.name: agent for agent in Agent.objects.select_related("user")}
    real, chance, owners = _real_calls(), Random(7), live_snapshot().owners
    made_up = []
    for number, (start, job) in enumerate(_schedule(now, chance)):
        agent, at = agents[job.agent], start
        person = agent.user.username if agent.user else ""
        grouping = Grouping(
            f"week/{number}", Session.Source.LABEL, f"{job.label} (sample)", CLIENT, person, agent.scene
        )
        for call in _calls_of(job, real, chance):
            at += timedelta(seconds=chance.uniform(2, 25))
            made_up.append(_again(call, agent, grouping, at, chance.uniform(20, 90), owners))
    for first in range(0, len(made_up), _BATCH):
        _log(made_up[first : first + _BATCH])
    # There is nothing to find in them that the real sessions do not show.
    Session.objects.filter(client=CLIENT).update(open_key=None, analyzed_at=now, analyzed_count=F("call_count"))


def _set_up_a_week_earlier(release: Release) -> None:
    """The agents and the policy were there before their calls."""
    earlier = _WEEK + timedelta(days=1)
    stories_began = Agent.objects.exclude(name__in=AGENTS).earliest("pk").created_at
    Release.objects.filter(number__lte=release.number).update(created_at=F("created_at") - earlier)
    Agent.objects.filter(created_at__lt=stories_began).update(created_at=F("created_at") - earlier)
    AuditEntry.objects.filter(at__lt=stories_began).update(at=F("at") - earlier)


def _real_calls() -> dict[tuple[str, bool], list[Call]]:
    """By the tool's own name, and by whether they went well. Those that a later fix reshaped are left out."""
    calls = Call.objects.alias(size=Length("result")).filter(size__lt=_LARGEST_RESULT, kind=Call.Kind.CALL)
    calls = calls.filter(outcome__in=[Outcome.OK, Outcome.ERROR, Outcome.INVALID_ARGUMENTS], approval=None)
    calls = calls.filter(origin=Origin.AGENT).exclude(tool_key="tracker/list_tasks", release__gt=_RELEASE + 1)
    found: dict[tuple[str, bool], list[Call]] = defaultdict(list)
    for call in calls.order_by("pk"):
        found[call.tool_key.removeprefix("tracker/"), call.outcome == Outcome.OK].append(call)
    return found


def _schedule(now: datetime, chance: Random) -> Iterator[tuple[datetime, Job]]:
    hour, end = (now - _WEEK).replace(minute=0, second=0, microsecond=0), now - timedelta(minutes=5)
    while hour < end:
        count = round(_SESSIONS_BY_HOUR[hour.hour] * _PACE_BY_WEEKDAY[hour.weekday()] * chance.uniform(0.75, 1.25))
        minutes = sorted(chance.uniform(1, 56) for _ in range(count))
        for minute, job in [(0.1, _EVERY_HOUR), *((minute, chance.choice(_JOBS)) for minute in minutes)]:
            if (start := hour + timedelta(minutes=minute)) < end:
                yield start, job
        hour += timedelta(hours=1)


def _calls_of(job: Job, real: dict[tuple[str, bool], list[Call]], chance: Random) -> Iterator[Call]:
    for step in job.tools.split():
        if step.endswith("?") and chance.random() < 0.5:
            continue
        tool = step.removesuffix("?")
        if real[tool, False] and chance.random() < _SLIP_SHARE:
            yield chance.choice(real[tool, False])
        if real[tool, True]:
            yield chance.choice(real[tool, True])


def _again(
    call: Call, agent: Agent, grouping: Grouping, at: datetime, duration_ms: float, owners: Owners
) -> tuple[CallRecord, Settlement]:
    record = CallRecord(
        grouping=grouping,
        kind=call.kind,
        approval_id=None,
        parent_id=None,
        agent_id=agent.pk,
        agent_name=agent.name,
        run_id=None,
        role=agent.role,
        release=_RELEASE,
        tool=call.tool,
        tool_key=call.tool_key,
        upstream=call.upstream,
        effect=call.effect,
        arguments=call.arguments,
        supplied=call.supplied,
        teams=teams_of(owners, agent.role, call.tool_key),
        started_at=at,
        deadline=at + timedelta(minutes=1),
    )
    outcome = Outcome(call.outcome)
    ending = Settlement(outcome, call.message, call.result, call.result_tokens, call.truncated, duration_ms, call.cost)
    return record, ending


def _log(calls: list[tuple[CallRecord, Settlement]]) -> None:
    sql = Sql()
    sql.combines = True
    logged = [log_call(sql, record) for record, _ in calls]
    sql.flush()
    for (record, ending), place in zip(calls, logged, strict=True):
        settle_call(sql, record, place, ending)
    sql.flush()

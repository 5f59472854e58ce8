"""Usage, from the hourly totals. Every page, report and route takes its figures from here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db.models import F, Q, QuerySet, Sum
from django.utils import timezone

from registry.models import Outcome, Usage
from registry.models.calls import REFUSED_BY_A_RULE
from registry.policy.errors import Invalid, NotFound
from registry.policy.limits.anomalies import FLOORS, HISTORY_DAYS, Spike, spikes
from registry.policy.limits.budgets import money_text, window
from registry.policy.text.jsontext import Json
from registry.policy.text.spreadsheets import csv_lines
from registry.selectors.limits.rehearsals import ADMITTED
from registry.selectors.releases.draft import current_state
from registry.selectors.teams.owners import team_names
from registry.selectors.teams.scoped import Teams

WATCHED = {"role": "role", "agent": "agent", "tool": "tool_key"}
"""The axes on which unusual hours are looked for, each with its column."""
AXES = {**WATCHED, "team": "team", "person": "person", "upstream": "upstream"}
FILTERS = {**AXES, "upstream_team": "upstream_team"}
NONE = "(none)"
"""Stands for an empty subject, in answers and in filters."""
_ANY = Q()
_NOT_OK = ~Q(outcome=Outcome.OK)
_REFUSED = Q(outcome__in=REFUSED_BY_A_RULE)
_HELD = Q(outcome=Outcome.APPROVAL_PENDING)
_SUMS = {
    "calls": Sum("calls"),
    "errors": Sum("calls", filter=_NOT_OK & ~_REFUSED & ~_HELD),
    "refused": Sum("calls", filter=_REFUSED),
    "result_tokens": Sum("result_tokens"),
    "cost": Sum("cost"),
    "model_tokens": Sum("model_tokens"),
    "reported_cost": Sum("reported_cost"),
    "held": Sum("calls", filter=_HELD),
    "not_ok": Sum("calls", filter=_NOT_OK),
    "gateway_calls": Sum("gateway_calls"),
    "gateway_not_ok": Sum("gateway_calls", filter=_NOT_OK),
    "duration_ms": Sum("duration_ms"),
}
FIGURES = tuple(name for name in _SUMS if name != "duration_ms")
"""`not_ok` is `errors`, `refused` and `held` together. Only `cost` counts the gateway's calls with the agents'."""
LONGEST = timedelta(days=366)
_HOUR = timedelta(hours=1)
Series = list[tuple[datetime, int]]


@dataclass(frozen=True)
class Span:
    since: datetime
    until: datetime

    @classmethod
    def of_month(cls, name: str) -> "Span":
        try:
            return cls(*window("month", datetime.strptime(name, "%Y-%m").replace(tzinfo=UTC)))
        except (ValueError, OverflowError):
            raise Invalid(f"{name[:40]!r} is not a month. Give one such as 2026-03.") from None

    @classmethod
    def of(cls, since: datetime | None = None, until: datetime | None = None, *, hours: int = 7 * 24) -> "Span":
        """Widened to whole hours. Without a start, it is the last `hours` up to and with this one."""
        end = window("hour", until - timedelta(microseconds=1) if until else timezone.now())[1]
        start = window("hour", since)[0] if since else end - hours * _HOUR
        if not start < end <= start + LONGEST:
            raise Invalid(f"A period must end after it starts, and last at most {LONGEST.days} days. Change its dates.")
        return cls(start, end)


@dataclass(frozen=True)
class Slice:
    """The part of the usage that is asked for, and that the asker may see."""

    teams: Teams = None
    """Keeps it to what their roles used, and to what anyone used of their tools."""
    filters: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return self.teams is None and not any(self.filters.values())

    @property
    def condition(self) -> Q:
        own = Q() if self.teams is None else Q(team__in=self.teams) | Q(upstream_team__in=self.teams)
        return own & Q(*(_being(name, value) for name, value in self.filters.items() if value))


def _being(name: str, value: str) -> Q:
    return Q(**{FILTERS[name]: "" if value == NONE else value})


ALL = Slice()


@dataclass(frozen=True)
class Anomaly:
    by: str
    subject: str
    dimension: str
    spike: Spike


def _summed(
    span: Span, columns: Sequence[str], wanted: Q, *, having: Q = _ANY, busiest: int | None = None
) -> Iterator[Json]:
    """The first of the columns is also the `subject`."""
    rows: QuerySet[Any, Any] = Usage.objects.filter(wanted, hour__gte=span.since, hour__lt=span.until)
    sums = {f"sum_{name}": total for name, total in _SUMS.items()}
    rows = rows.values_list(*columns).annotate(**sums).filter(having)
    for *values, time in rows.order_by("-sum_calls", *columns)[:busiest] if busiest else rows.order_by(*columns):
        figures = {name: int(amount or 0) for name, amount in zip(FIGURES, values[len(columns) :], strict=True)}
        yield {"subject": values[0], **dict(zip(columns, values, strict=False)), **figures, "duration_ms": time}


def in_money(row: Json) -> Json:
    return row | {name: money_text(row[name]) for name in ("cost", "reported_cost")}


def totals(by: str, span: Span, part: Slice = ALL) -> list[Json]:
    """FIGURES for each `subject`, busiest first. An empty subject holds what has none on this axis."""
    return sorted(_summed(span, [AXES[by]], part.condition), key=lambda row: -row["calls"])


def most_called_tools(span: Span, part: Slice, limit: int) -> list[Json]:
    """The head of `totals`, without reading a row for each of thousands of tools."""
    wanted = part.condition & ~Q(tool_key="")
    return list(_summed(span, ["tool_key"], wanted, having=Q(sum_calls__gt=0), busiest=limit))


def tools_not_all_ok(span: Span, part: Slice) -> list[Json]:
    """Those of `totals` with a call that was not OK, whoever made it."""
    found = _summed(span, ["tool_key"], part.condition, having=Q(sum_not_ok__gt=0) | Q(sum_gateway_not_ok__gt=0))
    return sorted(found, key=lambda row: -row["calls"])


def hourly(span: Span, part: Slice = ALL) -> list[Json]:
    """FIGURES for each hour that has any, with the hour as `subject`."""
    return list(_summed(span, ["hour"], part.condition))


def calls_by_hour(by: str, span: Span, subject: str = "", part: Slice = ALL) -> Series:
    """For a chart. It spares the database the other sums."""
    wanted = part.condition & (_being(by, subject) if subject else Q())
    rows = Usage.objects.filter(wanted, hour__gte=span.since, hour__lt=span.until)
    return [(hour, int(calls)) for hour, calls in rows.values_list("hour").annotate(Sum("calls")).order_by()]


def chargeback(span: Span, part: Slice = ALL) -> Iterator[str]:
    """As CSV, a line for each user and upstream. Its columns add up to the totals on any axis."""
    parties = ("team", "person", "agent", "upstream_team", "upstream")
    figures = ("calls", "not_ok", "gateway_calls", "result_tokens", "cost", "model_tokens", "reported_cost")
    period = {"since": span.since, "until": span.until}
    rows = [period | in_money(row) for row in _summed(span, parties, part.condition)]
    return csv_lines([*period, *parties, *figures], rows)


def teams_ever() -> set[str]:
    """A team that is gone still has its bill."""
    billed = Usage.objects.values_list("team", "upstream_team").distinct()
    return {NONE, *team_names(), *(name for pair in billed for name in pair if name)}


def anomalies(by: str, span: Span, subject: str = "") -> list[Anomaly]:
    """Newest first. Only what was really spent counts: refused calls are incidents."""
    start = window("day", span.since)[0] - timedelta(days=HISTORY_DAYS)
    last_day = window("day", span.until - _HOUR)[0]
    stamp = (current_state().live_version, Usage.objects.filter(hour__gte=start, hour__lt=last_day).count())
    peaks, earlier = _days_that_are_over(by, subject, Span(start, last_day), span.since, stamp)
    found = list(earlier)
    for key, series in _series(AXES[by], subject, Span(last_day, span.until)):
        unusual = spikes([*peaks.get(key, ()), *series], since=max(span.since, last_day), floor=FLOORS[key[1]])
        found += [Anomaly(by, *key, spike) for spike in unusual]
    return sorted(found, key=lambda it: it.spike.hour, reverse=True)


def _series(column: str, subject: str, span: Span) -> Iterator[tuple[tuple[str, str], Series]]:
    """For each subject and dimension, the amount in each hour. No budget counts trials, which have no agent."""
    usage = Usage.objects.filter(hour__gte=span.since, hour__lt=span.until, outcome__in=ADMITTED)
    usage = usage.filter(**{column: subject}) if subject else usage.exclude(**{column: ""})
    usage = usage.exclude(agent="", calls=0)
    as_budgets_count = {"calls": F("calls") + F("gateway_calls"), "cost": F("cost") + F("reported_cost")}
    sums = {f"sum_{name}": Sum(as_budgets_count.get(name, name)) for name in FLOORS}
    rows: QuerySet[Any, Any] = usage.values_list(column, "hour").annotate(**sums).order_by(column, "hour")
    for name, own in groupby(rows.iterator(), itemgetter(0)):
        hours = list(own)
        for index, dimension in enumerate(FLOORS, 2):
            yield (name, dimension), [(row[1], int(row[index])) for row in hours if row[index]]


@lru_cache(maxsize=6)
def _days_that_are_over(
    by: str, subject: str, days: Span, since: datetime, stamp: object
) -> tuple[dict[tuple[str, str], Series], list[Anomaly]]:
    """Each day's busiest hour, and the anomalies from `since`. They do not change, and are most of the work."""
    peaks, found = {}, []
    for key, series in _series(AXES[by], subject, days):
        peaks[key] = [max(day, key=itemgetter(1)) for _, day in groupby(series, lambda it: it[0].date())]
        found += [Anomaly(by, *key, spike) for spike in spikes(series, since=since, floor=FLOORS[key[1]])]
    return peaks, found


def find_anomaly(by: str, subject: str, dimension: str, hour: datetime) -> Anomaly:
    for anomaly in anomalies(by, Span.of(*window("hour", hour)), subject) if subject else ():
        if anomaly.dimension == dimension:
            return anomaly
    raise NotFound(f"anomaly at {hour:%Y-%m-%d %H:00} UTC for the {by}", subject)

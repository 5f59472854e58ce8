"""Usage by role, agent and tool, from the hourly totals."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db.models import F, Q, QuerySet, Sum
from django.utils import timezone

from registry.models import Outcome, Usage
from registry.policy.anomalies import FLOORS, HISTORY_DAYS, Spike, spikes
from registry.policy.budgets import window
from registry.policy.errors import Invalid, NotFound
from registry.policy.jsontext import Json
from registry.selectors.rehearsals import ADMITTED

AXES = {"role": "role", "agent": "agent", "tool": "tool_key"}
FIGURES = ("calls", "errors", "refused", "result_tokens", "cost", "model_tokens", "reported_cost")
LONGEST = timedelta(days=366)
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Span:
    since: datetime
    until: datetime

    @classmethod
    def of(cls, since: datetime | None = None, until: datetime | None = None, *, hours: int = 7 * 24) -> "Span":
        """Widened to whole hours. Without a start, it is the last `hours` up to and with this one."""
        end = window("hour", until - timedelta(microseconds=1) if until else timezone.now())[1]
        start = window("hour", since)[0] if since else end - hours * _HOUR
        if not start < end <= start + LONGEST:
            raise Invalid(f"A period must end after it starts, and last at most {LONGEST.days} days. Change its dates.")
        return cls(start, end)


@dataclass(frozen=True)
class Anomaly:
    by: str
    subject: str
    dimension: str
    spike: Spike


def _summed(span: Span, column: str, **wanted: str) -> Iterator[Json]:
    limited = Q(outcome__in=(Outcome.BUDGET_EXCEEDED, Outcome.LOOP_DETECTED))
    rows: QuerySet[Any, Any] = Usage.objects.filter(hour__gte=span.since, hour__lt=span.until, **wanted).values(column)
    sums = {name: Sum(name) for name in FIGURES if name not in ("errors", "refused")} | {
        "errors": Sum("calls", filter=~Q(outcome__in=(Outcome.OK, Outcome.APPROVAL_PENDING)) & ~limited, default=0),
        "refused": Sum("calls", filter=limited, default=0),
    }
    for row in rows.annotate(**{f"sum_{name}": total for name, total in sums.items()}).order_by(column):
        yield {"subject": row[column]} | {name: int(row[f"sum_{name}"]) for name in FIGURES}


def totals(by: str, span: Span) -> list[Json]:
    """FIGURES for each `subject`, busiest first. An empty subject holds what has no agent, or no tool."""
    return sorted(_summed(span, AXES[by]), key=lambda row: -row["calls"])


def hourly(by: str, span: Span, subject: str = "") -> list[Json]:
    """FIGURES for each hour that has any, with the hour as `subject`."""
    return list(_summed(span, "hour", **({AXES[by]: subject} if subject else {})))


def anomalies(by: str, span: Span, subject: str = "") -> list[Anomaly]:
    """Newest first. Only what was really spent counts: refused calls are incidents."""
    column, start = AXES[by], window("day", span.since)[0] - timedelta(days=HISTORY_DAYS)
    usage = Usage.objects.filter(hour__gte=start, hour__lt=span.until, outcome__in=ADMITTED).exclude(**{column: ""})
    rows: QuerySet[Any, Any] = usage.filter(**({column: subject} if subject else {})).values(column, "hour")
    sums = {f"sum_{name}": Sum(F("cost") + F("reported_cost") if name == "cost" else name) for name in FLOORS}
    found = []
    for name, own in groupby(rows.annotate(**sums).order_by(column, "hour").iterator(), itemgetter(column)):
        hours = list(own)
        for dimension, floor in FLOORS.items():
            series = [(row["hour"], int(row[f"sum_{dimension}"])) for row in hours]
            found += [Anomaly(by, name, dimension, it) for it in spikes(series, since=span.since, floor=floor)]
    return sorted(found, key=lambda it: it.spike.hour, reverse=True)


def find_anomaly(by: str, subject: str, dimension: str, hour: datetime) -> Anomaly:
    for anomaly in anomalies(by, Span.of(*window("hour", hour)), subject) if subject else ():
        if anomaly.dimension == dimension:
            return anomaly
    raise NotFound(f"anomaly at {hour:%Y-%m-%d %H:00} UTC for the {by}", subject)

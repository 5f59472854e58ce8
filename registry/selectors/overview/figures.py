"""Figures over time. They come from the hourly totals and the releases' stored sizes, never from the calls."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from registry.models import Outcome, Release, Usage

_HOUR = timedelta(hours=1)


@dataclass
class Traffic:
    start: datetime
    calls: int = 0
    errors: int = 0
    result_tokens: int = 0


@dataclass(frozen=True)
class RoleSize:
    release: int
    tools: int
    tokens: int


def _totals(usage: QuerySet[Usage], *, by: str) -> Iterable[dict[str, Any]]:
    """The totals for each value of the column `by`, busiest first."""
    rows: QuerySet[Any, Any] = usage.values(by).annotate(
        total=Sum("calls"),
        errors=Sum("calls", filter=~Q(outcome=Outcome.OK), default=0),
        tokens=Sum("result_tokens"),
        time=Sum("duration_ms"),
    )
    return rows.order_by("-total", by)


def traffic(*, hours: int, step: int = 1) -> list[Traffic]:
    """The last `hours` up to and with this one, in periods of `step` hours, oldest first. Quiet ones are kept."""
    start = timezone.now().replace(minute=0, second=0, microsecond=0) - (hours - 1) * _HOUR
    periods = [Traffic(start + offset * _HOUR) for offset in range(0, hours, step)]
    for row in _totals(Usage.objects.filter(hour__gte=start, hour__lt=start + hours * _HOUR), by="hour"):
        period = periods[(row["hour"] - start) // (step * _HOUR)]
        period.calls += row["total"]
        period.errors += row["errors"]
        period.result_tokens += row["tokens"]
    return periods


def busiest_tools(*, since: datetime, limit: int = 8) -> list[dict[str, Any]]:
    """Each has `tool_key`, `total`, `errors`, `tokens` and `mean_ms`."""
    rows = _totals(Usage.objects.filter(hour__gte=since).exclude(tool_key=""), by="tool_key")
    return [{**row, "mean_ms": row["time"] / row["total"]} for row in islice(rows, limit)]


def recent_releases(limit: int = 20) -> list[Release]:
    """Oldest first, without their snapshots."""
    return list(Release.objects.defer("snapshot")[:limit])[::-1]


def role_sizes(releases: list[Release]) -> dict[str, list[RoleSize]]:
    """What each role of the last release saw in each of them. Before a role existed, it saw nothing."""
    sizes = [(release.number, release.role_sizes) for release in releases]
    absent = {"tools": 0, "tokens": 0}
    return {
        role: [RoleSize(number, (size := roles.get(role, absent))["tools"], size["tokens"]) for number, roles in sizes]
        for role in sorted(sizes[-1][1] if sizes else ())
    }

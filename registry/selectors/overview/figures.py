"""Figures over time. They come from the hourly totals and the releases' stored sizes, never from the calls."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from registry.models import Release
from registry.policy.releases.diff import sizes_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.surface import surface
from registry.selectors.limits.usage import Slice, Span, hourly, most_called_tools
from registry.selectors.releases.draft import live_snapshot, suspended_keys
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import Teams

_HOUR = timedelta(hours=1)


@dataclass
class Traffic:
    start: datetime
    calls: int = 0
    not_ok: int = 0
    result_tokens: int = 0
    gateway_calls: int = 0
    gateway_not_ok: int = 0


@dataclass(frozen=True)
class RoleSize:
    release: int
    tools: int
    tokens: int


def traffic(span: Span, teams: Teams = None, *, step: int = 1) -> list[Traffic]:
    """In periods of `step` hours, oldest first. Quiet ones are kept."""
    periods = [Traffic(span.since + offset * _HOUR) for offset in range(0, (span.until - span.since) // _HOUR, step)]
    for row in hourly(span, Slice(teams)):
        period = periods[(row["subject"] - span.since) // (step * _HOUR)]
        for name in row.keys() & vars(period):
            setattr(period, name, getattr(period, name) + row[name])
    return periods


def busiest_tools(span: Span, teams: Teams = None, limit: int = 8) -> list[Json]:
    """The tools that agents called most, each with its figures and `mean_ms`."""
    called = most_called_tools(span, Slice(teams), limit)
    return [{**row, "mean_ms": row["duration_ms"] / row["calls"]} for row in called]


def recent_releases(limit: int = 20) -> list[Release]:
    """Oldest first, without their snapshots."""
    return list(Release.objects.defer("snapshot")[:limit])[::-1]


def live_sizes(release: Release) -> Json:
    """Counting the tokens of every role takes seconds on a large policy, so those that are stored serve if they can."""
    suspended = suspended_keys()
    if suspended == release.suspended_keys("after"):
        return release.role_sizes
    live = live_snapshot()
    return sizes_of({role: surface(live, role, None, suspended) for role in live.roles})


def role_sizes(releases: list[Release], teams: Teams = None) -> dict[str, list[RoleSize]]:
    """What each role of the last release saw in each of them. Before a role existed, it saw nothing.

    The live release counts as it is served now, since tools may have been suspended or resumed after it was published.
    """
    sizes = [(release.number, release.role_sizes) for release in releases[:-1]]
    sizes += [(release.number, live_sizes(release)) for release in releases[-1:]]
    absent, known = {"tools": 0, "tokens": 0}, owners()
    return {
        role: [RoleSize(number, (size := roles.get(role, absent))["tools"], size["tokens"]) for number, roles in sizes]
        for role in sorted(sizes[-1][1] if sizes else ())
        if teams is None or known.of_role(role) in teams
    }

"""The first page: what is served, how it is used, and what needs a person."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse

from console.web.access import requires
from console.web.layout.charts import columns, midnights, round_ceiling
from console.web.layout.filters import PERIODS
from registry.selectors.identity.agents import agents
from registry.selectors.limits.usage import Span
from registry.selectors.overview.attention import Concern, concerns
from registry.selectors.overview.figures import RoleSize, Traffic, busiest_tools, recent_releases, role_sizes, traffic
from registry.selectors.releases.draft import draft_snapshot, live_snapshot, suspended_keys
from registry.selectors.sessions.sessions import sessions
from registry.services.access import Ability, Actor, Scope

# The hours that a period covers, and the hours in each of its columns.
_SPANS = {"24h": (24, 1), "7d": (7 * 24, 4), "30d": (30 * 24, 24)}
_RELEASES = 16
# For each kind of concern: the page that deals with it, and the filter that takes its subject.
_PLACES = {
    "approvals": ("approvals", ""),
    "upstream_down": ("upstreams", ""),
    "suspended": ("inbox", "show"),
    "suspended_until_published": ("publish", ""),
    "inbox": ("inbox", ""),
    "incidents": ("incidents", "response"),
    "findings": ("findings", ""),
    "failing_tool": ("sessions", "tool"),
    "unclassified": ("upstreams", ""),
    "long_list": ("preview", "role"),
    "no_role": ("agents", ""),
    "expiring": ("agents", ""),
    "blocks": ("blocks", ""),
}


@requires(Ability.VIEW, scope=Scope.TEAMS)
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    period = request.GET["period"] if request.GET.get("period") in _SPANS else "24h"
    hours, step = _SPANS[period]
    span, teams = Span.of(hours=hours), actor.reader.teams
    usage, releases = traffic(span, teams, step=step), recent_releases(_RELEASES)
    live, draft = live_snapshot(), draft_snapshot()
    agent_count = agents(status="active", teams=teams).count()
    context = {
        "period": period,
        "period_label": PERIODS[period],
        "periods": [(name, PERIODS[name].removeprefix("Last ")) for name in _SPANS],
        "release": releases[-1] if releases else None,
        "first_release": releases[0] if releases else None,
        "tool_count": len({key for key, tool in live.tools.items() if not tool.policy.hidden} - suspended_keys()),
        "upstream_count": len(live.upstreams),
        "agent_count": agent_count,
        "has": {
            "upstream": bool(draft.upstreams),
            "role": bool(draft.roles),
            "session": sessions(actor.reader).filter(agent__isnull=False).exists(),
        },
        "concerns": [(concern, _place(concern)) for concern in concerns(teams)],
        "traffic": _traffic_chart(usage),
        "days": midnights(span.since, span.until, timedelta(hours=step)) if period != "24h" else [],
        "busiest": busiest_tools(span, teams),
        **_role_rows(role_sizes(releases, teams)),
    }
    return render(request, "overview/overview.html", context)


def _place(concern: Concern) -> str:
    name, parameter = _PLACES[concern.kind]
    return reverse(name, query={parameter: concern.subject} if parameter and concern.subject else None)


def _traffic_chart(usage: list[Traffic]) -> dict[str, Any]:
    calls, errors = [period.calls for period in usage], [period.not_ok for period in usage]
    top = round_ceiling(max(calls))
    return {
        "calls": sum(calls),
        "not_ok": sum(errors),
        "gateway_calls": sum(period.gateway_calls for period in usage),
        "gateway_not_ok": sum(period.gateway_not_ok for period in usage),
        "error_share": f"{sum(errors) / sum(calls):.1%} of calls" if any(calls) else "",
        "tokens": sum(period.result_tokens for period in usage),
        "axis": [top, top // 2, 0],
        "columns": list(zip(usage, columns(calls, top), columns(errors, top), strict=True)),
        "hours": [period.start for period in usage[:: len(usage) // 6]],
    }


def _role_rows(history: dict[str, list[RoleSize]]) -> dict[str, Any]:
    rows = []
    for role, sizes in history.items():
        now, before = sizes[-1], sizes[-2:][0]
        row = {"name": role, "now": now}
        for figure in ("tools", "tokens"):
            values = [getattr(size, figure) for size in sizes]
            marks = columns(values, max(values), places=_RELEASES // 2)
            row[figure] = {
                "change": getattr(now, figure) - getattr(before, figure),
                "marks": list(zip(sizes, values, marks, strict=True)),
            }
        rows.append(row)
    return {"roles": rows, "most_tokens": max((sizes[-1].tokens for sizes in history.values()), default=0)}


urlpatterns = [path("", overview, name="overview")]

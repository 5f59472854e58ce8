"""Usage on each axis, with the hours that stand out, and the file for charging back."""

import math
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST

from console.downloads import chargeback_download
from console.web.access import requires
from console.web.layout.charts import columns, midnights, round_ceiling
from console.web.layout.filters import day_of, day_range
from console.web.layout.paging import paginate
from console.web.limits.incidents import after_drafting
from registry.policy.errors import Invalid
from registry.policy.limits.anomalies import FEWEST_DAYS
from registry.policy.limits.budgets import window
from registry.selectors.limits.usage import (
    AXES,
    FIGURES,
    FILTERS,
    NONE,
    WATCHED,
    Anomaly,
    Series,
    Slice,
    Span,
    anomalies,
    calls_by_hour,
    totals,
)
from registry.selectors.teams.owners import team_names
from registry.services.access import Ability, Actor, Scope
from registry.services.limits.editing import draft_rule_for_anomaly

_PERIODS = {"24h": ("24 hours", 24), "7d": ("7 days", 7 * 24), "30d": ("30 days", 30 * 24), "90d": ("90 days", 90 * 24)}
_HOUR = timedelta(hours=1)
_SWAPPED = "The first day was after the last, so the two were swapped."
_MOST_COLUMNS = 96
_ANOMALIES_SHOWN = 20
_WITHOUT = {
    "agent": "Tried in the console",
    "tool": "Unknown tools",
    "team": "No team",
    "person": "No person",
    "upstream": "No upstream",
}


def _span(request: HttpRequest) -> tuple[str, Span, str]:
    """The period's name, its span, and what to say of dates that were not taken as given.

    A month or dates, where given, speak instead of the period. Both days are included.
    """
    period = request.GET["period"] if request.GET.get("period") in _PERIODS else "7d"
    usual = Span.of(hours=_PERIODS[period][1])
    try:
        if month := request.GET.get("month"):
            return "", Span.of_month(month), ""
        since, until = day_range(request)
        if not (since or until):
            return period, usual, ""
        is_swapped = since and since != day_of(request.GET["from"])
        return "", Span.of(since, until), _SWAPPED if is_swapped else ""
    except Invalid as error:
        return period, usual, f"{error} These are the last {_PERIODS[period][0]}."


def _slice(request: HttpRequest, actor: Actor) -> Slice:
    """A plain `team` in the address is the one that they act for, so the filters are `of_team` and so on."""
    given = {name: value for name in FILTERS if (value := request.GET.get(f"of_{name}"))}
    return Slice(actor.teams_for(Ability.VIEW), given)


def _with(request: HttpRequest, **changes: str) -> str:
    """The page's address with these parameters changed. An empty one is left out."""
    query = {**request.GET.dict(), "page": "", **changes}
    return f"?{urlencode({name: value for name, value in query.items() if value})}"


@requires(Ability.VIEW, scope=Scope.TEAMS)
def chargeback_file(request: HttpRequest, actor: Actor) -> HttpResponse:
    period, span, notice = _span(request)
    if notice and period:
        raise Invalid("The period in this address cannot be read. Choose it on the Usage page, and download again.")
    return chargeback_download(span, _slice(request, actor))


@requires(Ability.VIEW, scope=Scope.TEAMS)
def usage_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    by = request.GET["by"] if request.GET.get("by") in AXES else "role"
    sort = request.GET["sort"] if request.GET.get("sort") in FIGURES else "calls"
    (period, span, notice), subject = _span(request), request.GET.get("subject", "")
    part = _slice(request, actor)
    rows = sorted(totals(by, span, part), key=lambda row: -row[sort])
    is_watched = by in WATCHED and part.is_whole
    hours, unusual = calls_by_hour(by, span, subject, part), anomalies(by, span, subject) if is_watched else []
    narrowed = {f"of_{by}": subject} if subject else {}
    this_month = window("month", timezone.now())[0]
    chosen = [row for row in rows if subject in ("", row["subject"] or NONE)]
    total = {name: sum(row[name] for row in chosen) for name in FIGURES}
    context = {
        "notice": notice,
        "by": by,
        "axes": [
            (axis, _with(request, by=axis, subject="", **narrowed if axis != by else {}))
            for axis in AXES
            if axis != "team" or by == "team" or team_names()
        ],
        "without": _WITHOUT.get(by),
        "none": NONE,
        "is_watched": is_watched,
        "own_teams": part.teams and sorted(part.teams),
        "filters": [(name, value, _with(request, **{f"of_{name}": ""})) for name, value in part.filters.items()],
        "months": [("This month", f"{this_month:%Y-%m}"), ("Last month", f"{this_month - _HOUR:%Y-%m}")],
        "file_query": _with(request, **narrowed),
        "sort": sort,
        "subject": subject,
        "period": period,
        "periods": [(name, label) for name, (label, _) in _PERIODS.items()],
        "first_day": span.since.date().isoformat(),
        "last_day": (span.until - _HOUR).date().isoformat(),
        "total": total,
        "not_ok_note": f"{total['refused']:,} refused by a rule",
        "page": paginate(request, rows),
        "scale": max((row["calls"] for row in rows), default=0),
        "anomalies": unusual[:_ANOMALIES_SHOWN],
        "anomaly_count": len(unusual),
        "unusual": {anomaly.subject for anomaly in unusual},
        "fewest_days": FEWEST_DAYS,
        "chart": _chart(span, hours, unusual),
    }
    return render(request, "limits/usage.html", context, status=400 if notice and period else 200)


def _chart(span: Span, hours: Series, unusual: list[Anomaly]) -> dict[str, Any]:
    length = (span.until - span.since) // _HOUR
    step = next(it for it in (1, 2, 4, 12, 24, 48, 96) if length <= it * _MOST_COLUMNS) * _HOUR
    starts = [span.since + index * step for index in range(math.ceil((span.until - span.since) / step))]
    calls = [0] * len(starts)
    for hour, count in hours:
        calls[(hour - span.since) // step] += count
    marked = {(anomaly.spike.hour - span.since) // step for anomaly in unusual}
    top = round_ceiling(max(calls))
    ticks = next((count for count in (7, 6, 5, 4) if len(starts) % count == 0), min(len(starts), 6))
    return {
        "axis": [top, top // 2, 0],
        "columns": [(starts[at], calls[at], mark, at in marked) for at, mark in enumerate(columns(calls, top))],
        "hours": [starts[index * len(starts) // ticks] for index in range(ticks)],
        "days": midnights(span.since, span.until, step) if length > 48 else [],
    }


@requires(Ability.EDIT)
@require_POST
def anomaly_rule(request: HttpRequest, actor: Actor) -> HttpResponse:
    by, subject, dimension, hour = (request.POST.get(name, "") for name in ("by", "subject", "dimension", "hour"))
    day, _, number = hour.partition("T")
    if by not in WATCHED or "\0" in subject or number not in {f"{it:02}" for it in range(24)}:
        raise Invalid("The form arrived damaged, and nothing was saved. Reload the page and try again.")
    at = day_of(day).replace(hour=int(number))
    return after_drafting(
        request, draft_rule_for_anomaly(actor=actor, by=by, subject=subject, dimension=dimension, hour=at)
    )


urlpatterns = [
    path("usage/", usage_page, name="usage"),
    path("usage/chargeback/", chargeback_file, name="chargeback"),
    path("usage/rule/", anomaly_rule, name="anomaly-rule"),
]

"""The monthly audit reports."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path

from console.downloads import report_download
from console.web.access import requires
from console.web.layout.paging import paginate
from console.web.templatetags.text import number, visible, when
from registry.policy.limits.budgets import to_units
from registry.policy.limits.wording import figure
from registry.policy.text.jsontext import Json
from registry.selectors.audit.reports import find_report, months
from registry.services.access import Ability, Actor

_ROWS_SHOWN = 100


@requires(Ability.VIEW)
def report_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    return render(request, "audit/reports/list.html", {"page": paginate(request, months())})


@requires(Ability.VIEW)
def report_page(request: HttpRequest, actor: Actor, month: str) -> HttpResponse:
    report = find_report(month)
    days = {"from": report.start.date(), "to": report.span.until.date() - timedelta(days=1)}
    context = {"report": report, "tables": [_shown(it) for it in report.tables], "days": urlencode(days)}
    return render(request, "audit/reports/detail.html", context)


@requires(Ability.VIEW)
def report_csv(request: HttpRequest, actor: Actor, month: str) -> StreamingHttpResponse:
    return report_download(request, find_report(month), request.GET.get("table", ""))


def _shown(table: Json) -> Json:
    rows = [[_cell(name, value) for name, value in row.items()] for row in table["rows"][:_ROWS_SHOWN]]
    heads = zip(table["columns"], (style for style, _ in rows[0]), strict=True) if rows else ()
    return table | {"count": len(table["rows"]), "rows": rows, "heads": list(heads)}


def _cell(column: str, value: Any) -> tuple[str, str]:
    """Its class and its content."""
    if isinstance(value, int):
        return "num", number(value)
    if column.endswith("cost"):
        return "num", figure("cost", to_units(Decimal(value)))
    if column == "at":
        return "nowrap", when(datetime.fromisoformat(value), "full")
    return "wraps" if column in ("detail", "setting") else "nowrap", visible(value)


urlpatterns = [
    path("reports/", report_list, name="reports"),
    path("reports/<str:month>/", report_page, name="report"),
    path("reports/<str:month>/csv/", report_csv, name="report-csv"),
]

"""Files that both the pages and the REST API hand out."""

from collections.abc import Iterable

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from registry.policy.spreadsheets import CONTENT_TYPE
from registry.selectors.reports import Report


def csv_download(name: str, lines: Iterable[str]) -> HttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=f"{name}.csv")
    return HttpResponse("".join(lines), content_type=CONTENT_TYPE, headers={"Content-Disposition": disposition})


def report_download(report: Report, table: str) -> HttpResponse:
    parts = ("toolweir-audit", report.month, table, "" if report.is_final else "so-far")
    return csv_download("-".join(filter(None, parts)), report.csv(table))

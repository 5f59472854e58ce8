"""Files that both the pages and the REST API hand out."""

from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import timedelta

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from registry.models import AuditEntry, Session
from registry.policy.text.exports import FORMATS, export_lines
from registry.policy.text.spreadsheets import CONTENT_TYPE
from registry.selectors.audit.reports import Report
from registry.selectors.audit.trail import COLUMNS, trail_rows
from registry.selectors.findings.findings import Diagnosis
from registry.selectors.limits.usage import Slice, Span, chargeback
from registry.selectors.sessions.export import CALL_COLUMNS, PAYLOADS, call_rows
from registry.services.access import Actor
from registry.services.sessions.reads import note_sessions

_PIECE = 256 * 1024


def _headers(filename: str) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(as_attachment=True, filename=filename)}


def csv_download(name: str, lines: Iterable[str]) -> HttpResponse:
    return HttpResponse("".join(lines), content_type=CONTENT_TYPE, headers=_headers(f"{name}.csv"))


def chargeback_download(span: Span, part: Slice) -> HttpResponse:
    last_day = span.until - timedelta(hours=1)
    return csv_download(f"toolweir-chargeback-{span.since:%Y-%m-%d}-to-{last_day:%Y-%m-%d}", chargeback(span, part))


def finding_download(found: Diagnosis) -> HttpResponse:
    headers = _headers(f"toolweir-finding-{found.finding.pk}.md")
    return HttpResponse(found.report, content_type="text/markdown; charset=utf-8", headers=headers)


def sessions_download(
    request: HttpRequest, actor: Actor, sessions: QuerySet[Session], file_format: str
) -> StreamingHttpResponse:
    lines = export_lines(file_format, CALL_COLUMNS, call_rows(actor.reader, sessions), json_columns=PAYLOADS)
    note_sessions(actor, "an export", sessions)
    return _streamed(request, "toolweir-sessions", file_format, lines)


def trail_download(request: HttpRequest, entries: QuerySet[AuditEntry], file_format: str) -> StreamingHttpResponse:
    lines = export_lines(file_format, COLUMNS, trail_rows(entries), json_columns=["detail"])
    return _streamed(request, "toolweir-audit-trail", file_format, lines)


def report_download(request: HttpRequest, report: Report, table: str) -> StreamingHttpResponse:
    parts = ("toolweir-audit", report.month, table, "" if report.is_final else "so-far")
    return _streamed(request, "-".join(filter(None, parts)), "csv", report.csv(table))


def _streamed(request: HttpRequest, name: str, file_format: str, lines: Iterator[str]) -> StreamingHttpResponse:
    pieces = _in_pieces(lines)
    # Under ASGI, Django would read a plain iterator to its end before sending any of it.
    content = _asynchronously(pieces) if isinstance(request, ASGIRequest) else pieces
    headers = _headers(f"{name}.{file_format}")
    return StreamingHttpResponse(content, content_type=FORMATS[file_format], headers=headers)


def _in_pieces(lines: Iterator[str]) -> Iterator[bytes]:
    piece = bytearray()
    for line in lines:
        piece += line.encode()
        if len(piece) >= _PIECE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


async def _asynchronously(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while piece := await sync_to_async(lambda: next(pieces, b""))():
        yield piece

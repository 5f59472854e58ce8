"""Files that both the pages and the REST API hand out."""

from collections.abc import AsyncIterator, Iterable, Iterator

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from registry.models import Session
from registry.policy.text.spreadsheets import CONTENT_TYPE
from registry.selectors.audit.reports import Report
from registry.selectors.findings.findings import Diagnosis
from registry.selectors.sessions.export import FORMATS, export_lines

_PIECE = 256 * 1024


def _headers(filename: str) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(as_attachment=True, filename=filename)}


def csv_download(name: str, lines: Iterable[str]) -> HttpResponse:
    return HttpResponse("".join(lines), content_type=CONTENT_TYPE, headers=_headers(f"{name}.csv"))


def finding_download(found: Diagnosis) -> HttpResponse:
    headers = _headers(f"toolweir-finding-{found.finding.pk}.md")
    return HttpResponse(found.report, content_type="text/markdown; charset=utf-8", headers=headers)


def sessions_download(request: HttpRequest, sessions: QuerySet[Session], file_format: str) -> StreamingHttpResponse:
    pieces = _in_pieces(export_lines(sessions, file_format))
    # Under ASGI, Django would read a plain iterator to its end before sending any of it.
    content = _asynchronously(pieces) if isinstance(request, ASGIRequest) else pieces
    headers = _headers(f"toolweir-sessions.{file_format}")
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


def report_download(report: Report, table: str) -> HttpResponse:
    parts = ("toolweir-audit", report.month, table, "" if report.is_final else "so-far")
    return csv_download("-".join(filter(None, parts)), report.csv(table))

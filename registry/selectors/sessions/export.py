"""Sessions as a file with one line for each call, read in batches so that any number fits in memory."""

import json
from collections.abc import Iterator

from django.db.models import QuerySet

from registry.models import Call, Session
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json, dumps
from registry.policy.text.spreadsheets import csv_lines

FORMATS = {"jsonl": "application/jsonl; charset=utf-8", "csv": "text/csv; charset=utf-8"}
_PAYLOADS = ("arguments", "supplied", "result")
_OWN = ("id", "parent", "kind", "started_at", "role", "release", "tool", "tool_key", "outcome", "message")
_FIGURES = ("duration_ms", "result_tokens", "truncated")
_JOINED = {"session": "session", "label": "session__label", "agent": "agent__name", "person": "session__person"}
_COLUMNS = _JOINED | {name: name for name in (*_OWN, *_FIGURES, *_PAYLOADS)}
_BATCH = 100


def export_lines(sessions: QuerySet[Session], file_format: str) -> Iterator[str]:
    if file_format not in FORMATS:
        raise Invalid(fields={"as": f"Give one of {', '.join(FORMATS)}."})
    if file_format == "csv":
        return csv_lines(list(_COLUMNS), _rows(sessions))
    return (f"{dumps(_with_json(row))}\n" for row in _rows(sessions))


def _rows(sessions: QuerySet[Session]) -> Iterator[Json]:
    for session in list(sessions.order_by("pk").values_list("pk", flat=True)):
        after, calls = 0, Call.objects.filter(session=session).order_by("pk").values_list(*_COLUMNS.values())
        while True:
            batch = [dict(zip(_COLUMNS, values, strict=True)) for values in calls.filter(pk__gt=after)[:_BATCH]]
            yield from batch
            if len(batch) < _BATCH:
                break
            after = batch[-1]["id"]


def _with_json(row: Json) -> Json:
    payloads = {name: json.loads(row[name]) if row[name] else None for name in _PAYLOADS}
    return row | payloads | {"started_at": row["started_at"].isoformat()}

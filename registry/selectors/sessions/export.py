"""Sessions as a row for each call, read in batches so that any number fits in memory."""

from collections.abc import Iterator

from django.db.models import F, QuerySet

from registry.models import Session
from registry.policy.limits.budgets import money_text
from registry.policy.text.jsontext import Json
from registry.selectors.sessions.readers import Reader

PAYLOADS = ("arguments", "supplied", "result")
_OWN = ("id", "parent", "kind", "started_at", "role", "release", "tool", "tool_key", "outcome", "message")
_FIGURES = ("duration_ms", "result_tokens", "truncated")
_JOINED = {"session": "session", "label": "session__label", "agent": "agent__name", "person": "session__person"}
_SOURCES = _JOINED | {name: name for name in (*_OWN, *_FIGURES, *PAYLOADS, "origin", "cost")}
CALL_COLUMNS = tuple(_SOURCES)
_BATCH = 100


def call_rows(reader: Reader, sessions: QuerySet[Session]) -> Iterator[Json]:
    for session, label in list(sessions.order_by("pk").values_list("pk", F("seen_label"))):
        after, calls = 0, reader.calls().filter(session=session).order_by("pk").values_list(*_SOURCES.values())
        while True:
            batch = [dict(zip(_SOURCES, values, strict=True)) for values in calls.filter(pk__gt=after)[:_BATCH]]
            private = reader.private_payloads([row["id"] for row in batch])
            for row in batch:
                row |= {name: text for name, text in private.get(row["id"], {}).items() if name in row}
                row["label"] = label
                yield row | {"started_at": row["started_at"].isoformat(), "cost": money_text(row["cost"])}
            if len(batch) < _BATCH:
                break
            after = batch[-1]["id"]

"""Results of a telling size: too large to read, or cut at a round number with nothing said."""

import re
from typing import Any

from registry.policy.findings.listed import list_facts
from registry.policy.findings.types import Kind, LoggedCall, Sign
from registry.policy.findings.values import person_path, step, typical
from registry.policy.results.rows import Table
from registry.policy.text.jsontext import Json, digest, dumps
from registry.policy.tools.naming import IDENTIFIER, turns_the_page

OVERSIZED_TOKENS = 10_000
ENOUGH_TOKENS = 4_000
_ROUND = {10, 15, 20, 25, 30, 40, 50, 60, 100, 200, 250, 300, 500, 1000, 2000, 5000, 10_000}
_SAYS_MORE = re.compile(r"next|more|total|cursor|page|truncat|remaining|complete|continu|offset|limit", re.IGNORECASE)
_MOST_SELECTED = 15


def oversized(call: LoggedCall) -> Sign | None:
    if not call.is_ok or call.tokens < OVERSIZED_TOKENS:
        return None
    facts: Json = {"tokens": call.tokens}
    if call.table and call.table.rows:
        facts |= {
            "rows": len(call.table.rows),
            "short_fields": _short_fields(call.table),
            **list_facts(call.table, call.arguments),
        }
    return Sign(Kind.OVERSIZED_RESULT, (call.key,), (call.id,), facts, wasted_tokens=call.tokens - ENOUGH_TOKENS)


def _short_fields(table: Table) -> list[str]:
    """Those that name and date a row; none if the rows would not be much smaller for it."""
    row = typical(table.rows[:50])
    short = {
        person_path(name, it) or step(name): it for name, it in row.items() if _is_short(it) or person_path(name, it)
    }
    kept = list(short)[:_MOST_SELECTED]
    size = sum(len(path) + min(len(dumps(short[path])), 100) for path in kept)
    return kept if 2 * size < len(dumps(row)) else []


def _is_short(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and 0 < len(value) <= 100 and "://" not in value)


def cut_silently(call: LoggedCall) -> Sign | None:
    """One is only a suspicion: its mark tells apart lists that differ and still end at the same count."""
    table = call.table
    if table is None or (count := len(table.rows)) not in _ROUND or any(map(turns_the_page, call.arguments)):
        return None
    if any(str(value) == str(count) and not IDENTIFIER.search(name) for name, value in call.arguments.items()):
        return None
    texts = (block.get("text") for block in call.answer.get("content", ()) if isinstance(block, dict))
    notes = [text for text in texts if isinstance(text, str) and not text.lstrip().startswith(("{", "["))]
    if any(map(_SAYS_MORE.search, [dumps(table.with_rows([])), *notes])):
        return None
    facts = {"count": count, **list_facts(table, call.arguments)}
    # Asking one thing again is polling, and a list that is the same whatever is asked is simply that long.
    mark = f"{call.query[:16]} {digest(table.rows)[:16]}"
    return Sign(Kind.SILENT_TRUNCATION, (call.key,), (call.id,), facts, subject=str(count), mark=mark)

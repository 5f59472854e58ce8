"""Results of a telling size: too large to read, or cut at a round number with nothing said."""

import re
from collections import defaultdict
from typing import Any

from registry.policy.findings.listed import list_facts
from registry.policy.findings.types import LOOK_BACK, Kind, LoggedCall, Sign
from registry.policy.findings.values import joined, leaves, step, typical
from registry.policy.results.paths import pick
from registry.policy.results.rows import Table
from registry.policy.text.jsontext import Json, digest, dumps
from registry.policy.tools.naming import IDENTIFIER, MOMENT, PERSON, STATE, turns_the_page

OVERSIZED_TOKENS = 10_000
ENOUGH_TOKENS = 4_000
_ROUND = {10, 15, 20, 25, 30, 40, 50, 60, 100, 200, 250, 300, 500, 1000, 2000, 5000, 10_000}
_SAYS_MORE = re.compile(r"next|more|total|cursor|page|truncat|remaining|complete|continu|offset|limit", re.IGNORECASE)
_MOST_SELECTED = 70
_MOST_USED = 30
_NAMING = ("login", "username", "full_name", "name", "displayName", "title", "ref", "key", "email")
_EXPECTED = re.compile(r"(?i)body|description|text|title|labels|tags|milestone|comments|count|total|amount|error")
_API_LINK = re.compile(r"(?!html_|web_|browser_)\w+_url|node_id|etag")


class OversizedResults:
    """Each is followed for a while, to see which fields of its rows later calls use."""

    def __init__(self) -> None:
        self._open: list[tuple[int, Sign, dict[str, set[str]]]] = []
        self._found: list[Sign] = []
        self._count = 0

    def see(self, call: LoggedCall) -> None:
        self._count += 1
        self._open = [it for it in self._open if self._count - it[0] <= LOOK_BACK]
        for _, sign, paths in self._open:
            parts = {part for sent in call.given.values() for part in (sent, *re.split(r"[\s'\"=,]+", sent))}
            used = {path for part in parts for path in paths.get(part, ())}
            sign.facts["used_fields"] = sorted(used.union(sign.facts["used_fields"]))[:_MOST_USED]
        if not call.is_ok or call.tokens < OVERSIZED_TOKENS:
            return
        facts: Json = {"tokens": call.tokens}
        sign = Sign(Kind.OVERSIZED_RESULT, (call.key,), (call.id,), facts, wasted_tokens=call.tokens - ENOUGH_TOKENS)
        self._found.append(sign)
        if (table := call.table) and table.rows:
            facts |= {"rows": len(table.rows), "short_fields": short_fields(table.rows), "used_fields": []}
            facts |= list_facts(table, call.arguments)
            self._open.append((self._count, sign, _paths_by_value(table, facts["short_fields"], call)))

    def open_from(self) -> int | None:
        return min((sign.calls[0] for _, sign, _ in self._open), default=None)

    def signs(self) -> list[Sign]:
        return self._found


def _paths_by_value(table: Table, kept: list[str], call: LoggedCall) -> dict[str, set[str]]:
    """Of the values that would be gone from a row if it kept only these fields."""
    paths: dict[str, set[str]] = defaultdict(set)
    for row in table.rows[:2000] if kept else ():
        remaining = {value for path in kept for _, value in leaves(pick(path, row))} | set(call.given.values())
        for path, value in leaves(row):
            if value not in remaining:
                paths[value].add(path)
    return dict(paths)


def short_fields(rows: list[Json]) -> list[str]:
    """All that a row says of itself, with each object in it cut down to its name. Empty if that saves little."""
    rows = rows[:200]
    kept = [path for name, value in typical(rows).items() for path in _worth_keeping(name, value, rows)]
    size = sum(len(dumps({path: pick(path, row) for path in kept})) for row in rows)
    return kept if len(kept) <= _MOST_SELECTED and 3 * size < 2 * len(dumps(rows)) else []


def _worth_keeping(name: str, value: Any, rows: list[Json]) -> list[str]:
    if isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict)):
        inner, path = (value, step(name)) if isinstance(value, dict) else (value[0], f"{step(name)}[]")
        naming = next((it for it in _NAMING if isinstance(inner.get(it), str | int)), None)
        return [joined(path, naming) if naming and len(dumps(value)) > 100 else step(name)]
    is_known = any(pattern.search(name) for pattern in (_EXPECTED, PERSON, MOMENT)) or STATE.fullmatch(name)
    if _API_LINK.fullmatch(name) or not (is_known or any(row.get(name) or row.get(name) is False for row in rows)):
        return []
    return [step(name)]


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

"""`select`: only the chosen fields of rows are passed on, wherever in the result the rows are repeated."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from registry.policy.results.completeness import is_about_paging, is_paging_note, said_of_paging
from registry.policy.results.fixes import Fixes
from registry.policy.results.paths import pick
from registry.policy.results.rows import Table, is_data
from registry.policy.text.jsontext import Json, dumps

ROW_ERROR = "_error"
"""In a row: which added fields could not be fetched, and why."""
ROW_INCOMPLETE = "_incomplete"
"""In a row: each added field that was taken from only part of its detail, and why."""
_LONGEST_WORD = 3
_WORD = re.compile(rf"\b\w{{2,{_LONGEST_WORD}}}\b")
"""A value as short as this tells only where it stands as a word."""


def selected(fixes: Fixes, rows: list[Json]) -> list[Json]:
    if not fixes.selects:
        return rows
    added = [*fixes.added_fields, ROW_ERROR, ROW_INCOMPLETE]
    own = [path for path in fixes.select if path not in added]
    return [
        {path: pick(path, row) for path in own} | {name: row[name] for name in added if name in row} for row in rows
    ]


def selected_data(fixes: Fixes, table: Table, rows: list[Json]) -> Any:
    """The table's data with these selected rows. What wraps them stays, unless it may be a row itself."""
    data = table.with_rows(rows)
    is_a_guess = not (fixes.rows or table.rows)
    return _around(fixes, data, table.path, is_a_guess) if fixes.selects else data


def _around(fixes: Fixes, data: Any, path: tuple[str, ...], is_a_guess: bool) -> Any:
    if not path:
        return data
    may_be_a_row = is_a_guess or not (fixes.expected_fields - {path[0]}).isdisjoint(data)
    kept = {}
    for name, value in data.items():
        if name == path[0]:
            kept[name] = _around(fixes, value, path[1:], is_a_guess)
        elif is_about_paging(name):
            kept[name] = value
        elif not may_be_a_row:
            kept[name] = _beside(fixes, value)
    return kept


def _beside(fixes: Fixes, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(fixes, item) for item in value]
    if not isinstance(value, dict):
        return value
    if fixes.expected_fields.isdisjoint(value):
        return {name: _beside(fixes, member) for name, member in value.items()}
    return selected(fixes, [value])[0]


def without_retellings(result: Json, before: Any, after: Any, *, was_text: bool) -> Json:
    """Of a block beside the data that tells a value which was left out, only what it says of paging stays.

    Where the rows were read from text, any other text may be a row that was not, so all of it is treated so.
    """
    left_out = cache(lambda: set(_values(before)) - set(_values(after)))
    blocks = []
    for block in result.get("content", ()):
        text = block.get("text") if isinstance(block.get("text"), str) else None
        if is_paging_note(block) or is_data(block) or block.get("type") in ("image", "audio"):
            blocks.append(block)
        elif text is None:
            blocks += [] if _retells(dumps(block), left_out()) else [block]
        elif not (was_text or _retells(text, left_out())):
            blocks.append(block)
        elif (said := said_of_paging(text)) and not _has_a_long_one(said, left_out()):
            blocks.append({"type": "text", "text": said})
    return {**result, "content": blocks}


def _retells(text: str, values: set[str]) -> bool:
    return not values.isdisjoint(_WORD.findall(text)) or _has_a_long_one(text, values)


def _has_a_long_one(text: str, values: set[str]) -> bool:
    return any(len(value) > _LONGEST_WORD and value in text for value in values)


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for member in data.values() if isinstance(data, dict) else data:
            yield from _values(member)
    elif data is not None and not isinstance(data, bool):
        yield str(data)

"""Finding the data in a tool's result, and the rows in the data, however the upstream wrapped them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Self

from registry.policy.results.notices import without_notice
from registry.policy.text.jsontext import Json, dumps, loads

_MAX_NESTING = 4


def _parsed(block: Any) -> Any:
    """The object or list that a text block spells, or None."""
    text = block.get("text") if isinstance(block, dict) and block.get("type") == "text" else None
    if not isinstance(text, str) or not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return loads(text)
    except ValueError:
        return None


def is_data(block: Any) -> bool:
    """Whether `with_data` replaces this block."""
    return _parsed(block) is not None


def data_of(result: Json) -> Any:
    """The structured content, or else the JSON in the text. None for a result that is only prose or media."""
    structured = without_notice(result.get("structuredContent"))
    # SDKs wrap a tool's text as {"result": text}, and that text may be JSON.
    wraps_text = isinstance(structured, dict) and [type(value) for value in structured.values()] == [str]
    if structured is not None and not wraps_text:
        return structured
    values = [value for value in map(_parsed, result.get("content") or ()) if value is not None]
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        return values  # A block for each row.
    if len(values) > 1 and all(map(_is_rows, values)):
        return [row for rows in values for row in rows]  # A block for each batch.
    return values[0] if values else structured


def is_empty(result: Json) -> bool:
    """How some upstreams say that there are no rows."""
    said = [block.get("text") for block in result.get("content", ()) if isinstance(block, dict)]
    structured = result.get("structuredContent")
    said += [value or "" for value in (structured.values() if isinstance(structured, dict) else [structured])]
    return all(it in ("", "null", "[]", "{}") for it in said)


def with_data(result: Json, data: Any, *, keep_notes: bool = True) -> Json:
    """The result with `data` in place of its own. Notes are text that stood beside the JSON, such as paging hints."""
    blocks = [block for block in result.get("content") or () if isinstance(block, dict)]
    others = [block for block in blocks if not is_data(block)]
    if not keep_notes or len(others) == len(blocks):  # With no JSON beside it, the text tells the old data in prose.
        others = [block for block in others if block.get("type") != "text"]
    changed = {**result, "content": [{"type": "text", "text": dumps(data)}, *others]}
    if changed.pop("structuredContent", None) is not None and isinstance(data, dict):
        changed["structuredContent"] = data
    return changed


@dataclass(frozen=True)
class Table:
    data: Any
    path: tuple[str, ...]
    """Where in `data` the rows are."""
    rows: list[Json]
    is_single: bool = False
    """The data is one record, not a list."""
    around: Any = None
    """See `Readable`."""

    @classmethod
    def at(cls, data: Any, path: tuple[str, ...]) -> Self | None:
        found = data
        for step in path:
            if not isinstance(found, dict) or step not in found:
                return None
            found = [] if found[step] is None else found[step]  # Go writes an empty list as null.
        if isinstance(found, dict):
            return cls(data, path, [found], is_single=True)
        return cls(data, path, found) if _is_rows(found) else None

    def with_rows(self, rows: list[Json]) -> Any:
        return _replaced(self.data, self.path, rows[0] if self.is_single else rows)


def _replaced(data: Any, path: tuple[str, ...], value: Any) -> Any:
    return {**data, path[0]: _replaced(data[path[0]], path[1:], value)} if path else value


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def tables_in(data: Any) -> Iterator[Table]:
    """Every list of objects that is reached through objects alone, outermost first."""
    level: list[tuple[tuple[str, ...], Any]] = [((), data)]
    for _ in range(_MAX_NESTING + 1):
        yield from (Table(data, path, value) for path, value in level if _is_rows(value))
        level = [((*path, name), it) for path, value in level if isinstance(value, dict) for name, it in value.items()]


def find_table(data: Any, *, at: str | None = None, expecting: Collection[str] = ()) -> Table | None:
    """The rows at the dotted path `at` ("@" is the data itself), or else those with most of the expected fields."""
    if at:
        return Table.at(data, () if at == "@" else tuple(at.split(".")))

    def fit(table: Table) -> int:
        return sum(any(name in row for row in table.rows[:20]) for name in expecting)

    tables = list(tables_in(data))
    best = max(tables, key=lambda table: (fit(table), len(table.rows)), default=None)
    # A record may hold lists of its own, such as labels. A mere wrapper has no id.
    record = Table.at(data, ()) if isinstance(data, dict) else None
    if record and fit(record) and (best is None or fit(record) + ("id" in data) > fit(best)):
        return record
    if best and expecting and not fit(best):
        return next((table for table in tables if not table.rows), None)
    return best

"""Three parameters with which an agent takes only what it needs from any rows: `where`, `contains` and `fields`."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from registry.policy.results.forms.reading import as_record, record_in
from registry.policy.results.selecting import ROW_ERROR, ROW_INCOMPLETE
from registry.policy.text.jsontext import Json, dumps, storable

PARAMETERS: Json = {
    "where": {
        "type": "object",
        "additionalProperties": {"type": ["string", "number", "boolean"]},
        "description": 'Only the rows whose own fields have these values, as in {"name": "*.md"}. * is any text.',
    },
    "contains": {
        "type": "string",
        "description": 'Only the rows that hold this text anywhere, in any letter case; "field: value" works too. '
        "Lists inside a row keep only their matching items.",
    },
    "fields": {
        "type": "array",
        "items": {"type": "string"},
        "description": "Only these fields of each row, with dots for inner ones. Name those that your question needs: "
        "whole rows take many times the tokens.",
    },
}


class UnknownField(ValueError):
    """Says which fields there are."""


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else dumps(value)).casefold()


def _values_at(value: Any, path: str) -> Iterator[Any]:
    if isinstance(value, list):
        yield from (found for item in value for found in _values_at(item, path))
    elif not path:
        yield value
    elif step := _step(value, path):
        yield from _values_at(value[step[0]], step[1])


def _step(value: Any, path: str) -> tuple[str, str] | None:
    """The field that a path starts with, and the rest. A field's own name may hold dots."""
    first, _, rest = path.partition(".")
    if not isinstance(value, dict):
        return None
    return (path, "") if path in value else (first, rest) if first in value else None


def require_known(rows: Sequence[Json], parameter: str, paths: Sequence[str]) -> None:
    """A misspelt field must not pass for "nothing matches"."""
    whole = [row for row in rows if ROW_ERROR not in row]
    for path in paths:
        if whole and not any(_knows(row, path) for row in whole):
            known = ", ".join(list(dict.fromkeys(name for row in whole[:50] for name in row))[:60])
            raise UnknownField(f"{no_row_has(parameter)} {storable(path, 80)!r}. The rows have {storable(known, 800)}.")


def no_row_has(parameter: str) -> str:
    return f"{parameter}: no row has"


def _knows(value: Any, path: str) -> bool:
    """An empty value may be one that would have the field."""
    if not path or value is None or value == []:
        return True
    if isinstance(value, list):
        return any(_knows(item, path) for item in value)
    if isinstance(value, str):
        return "\n" in value and _knows(as_record(value), path)
    return bool((step := _step(value, path)) and _knows(value[step[0]], step[1]))


def only(rows: list[Json], where: Json | None) -> list[Json]:
    """The rows whose fields have these values."""
    require_known(rows, "where", list(where or ()))
    globs = {path: _text(value).replace("[", "[[]").replace("?", "[?]") for path, value in (where or {}).items()}
    return [
        row
        for row in rows
        if all(any(fnmatchcase(_text(it), glob) for it in _values_at(row, path)) for path, glob in globs.items())
    ]


def _holds(value: Any, text: str, name: str = "") -> bool:
    if isinstance(value, dict):
        return any(_holds(inner, text, key) for key, inner in value.items() if key != ROW_ERROR)
    if isinstance(value, list):
        return any(_holds(item, text, name) for item in value)
    return text in (f"{name.casefold()}: " if ":" in text else "") + _text(value)


def _pruned(value: Any, text: str) -> Any:
    if isinstance(value, dict):
        return {name: _pruned(inner, text) for name, inner in value.items()}
    if isinstance(value, list) and (kept := [it for it in value if isinstance(it, dict) and _holds(it, text)]):
        return [_pruned(item, text) for item in kept]
    return value


def containing(rows: list[Json], text: str | None) -> tuple[list[Json], list[Json]]:
    """The rows that hold the text, and those that do not but lack a detail which might."""
    if not text:
        return rows, []
    held = [(row, _holds(row, text.casefold())) for row in rows]
    matched = [row if has_failed(row) else _pruned(row, text.casefold()) for row, holds in held if holds]
    return matched, [row for row, holds in held if not holds and has_failed(row)]


def has_failed(row: Json) -> bool:
    inner = (it for value in row.values() if isinstance(value, list) for it in value if isinstance(it, dict))
    return ROW_ERROR in row or any(ROW_ERROR in it for it in inner)


def with_fields(rows: list[Json], fields: Sequence[str] | None) -> list[Json]:
    return [_projected(row, fields) for row in rows] if fields else rows


def _projected(value: Any, paths: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_projected(item, paths) for item in value]
    if isinstance(value, str) and "" not in paths:
        found = record_in(value)  # Such as the line "Owner: Ada" of a document.
        return value if found.strays else _projected(found.data, paths)
    if "" in paths or not isinstance(value, dict):
        return value
    below: dict[str, list[str]] = {}
    for name, rest in filter(None, (_step(value, path) for path in (*paths, ROW_ERROR, ROW_INCOMPLETE))):
        below.setdefault(name, []).append(rest)
    return {name: _projected(value[name], rests) for name, rests in below.items()}

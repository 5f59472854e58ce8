"""The plain values in JSON, each with the path that picks it."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from registry.policy.text.jsontext import Json
from registry.policy.tools.naming import PERSON

_DEEPEST = 3
_LONGEST = 300
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:|$)")
_HANDLES = ("login", "username", "accountId", "id", "email", "name")


def step(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name)


def joined(*steps: str) -> str:
    return ".".join(filter(None, steps))


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """As text, because a row may give as a number what the next call sends as a string."""
    if isinstance(value, dict) and depth < _DEEPEST:
        for name, inner in value.items():
            yield from leaves(inner, joined(path, step(name)), depth + 1)
    elif isinstance(value, list) and depth <= _DEEPEST:
        for inner in value:
            yield from leaves(inner, f"{path}[]", depth + isinstance(inner, list))
    elif type(value) is int or (isinstance(value, str) and 0 < len(value) <= _LONGEST):
        yield path or "@", str(value)
    elif type(value) is float and value.is_integer():
        yield path or "@", str(int(value))


def last_name(path: str) -> str:
    return path.rpartition(".")[2].strip('"[]')


def is_date(value: Any) -> bool:
    return isinstance(value, str) and bool(_DATE.match(value))


def person_path(name: str, value: Any) -> str | None:
    """The path of the value by which a field names a person; None for any other field."""
    if not PERSON.search(name):
        return None
    if isinstance(value, dict):
        return next((joined(step(name), handle) for handle in _HANDLES if value.get(handle)), None)
    return step(name) if type(value) in (str, int) else None


def typical(rows: Iterable[Json]) -> Json:
    """Every field of these rows, with its first value that is not empty."""
    fields: Json = {}
    for row in rows:
        for name, value in row.items():
            if fields.get(name) in (None, "", [], {}):
                fields[name] = value
    return fields


def field_name(text: str) -> str:
    """`text` as a field that the gateway can add."""
    return re.sub(r"^[^A-Za-z]+", "", re.sub(r"[^A-Za-z0-9_]+", "_", text))[:40].strip("_") or "detail"

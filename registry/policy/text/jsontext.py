"""JSON as text: one compact form for the wire and the database, and one canonical form for comparing."""

import hashlib
import json
import math
import re
from typing import Any, NoReturn

Json = dict[str, Any]

MAX_DEPTH = 100
SURROGATE = re.compile("[\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False)


class TooDeep(ValueError):
    """The text may be JSON, but is nested past MAX_DEPTH."""


def dumps(value: Any) -> str:
    """Compact JSON in the given key order. NUL and lone surrogates are escaped, so any database can hold it."""
    text = _COMPACT.encode(value)
    return text if text.isascii() else SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _not_json(text: str) -> NoReturn:
    raise ValueError(f"{text[:40]} is not a number that JSON can carry")


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _not_json(text)


_STRICT = json.JSONDecoder(parse_constant=_not_json, parse_float=_finite)


def loads(text: str | bytes) -> Any:
    """Parse JSON from outside. Raises ValueError for NaN, infinity, bad UTF-8 and nesting past MAX_DEPTH."""
    if isinstance(text, bytes):
        text = text.decode()
    try:
        value = _STRICT.decode(text)
        too_deep = text.count("{") + text.count("[") > MAX_DEPTH and _deeper_than(value, MAX_DEPTH)
    except RecursionError:
        too_deep = True
    if too_deep:
        raise TooDeep(f"the JSON is nested more than {MAX_DEPTH} levels deep")
    return value


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def digest(value: Any) -> str:
    """A hash that ignores key order and spacing."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def storable(text: str, limit: int | None = None) -> str:
    """Outside text made fit for a text column: NUL and lone surrogates are replaced, and a cut is marked."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNSTORABLE.sub("\ufffd", text)

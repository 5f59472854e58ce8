"""JSON as text: one compact form for the wire and the database, and one canonical form for comparing.

The standard library defines what is read and written. msgspec does the work wherever it gives the same, to the byte.
"""

import gc
import hashlib
import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from operator import length_hint
from typing import Any, NoReturn

import msgspec

Json = dict[str, Any]

MAX_DEPTH = 100
_NEAR_THE_TOP = 4
_SHORT = 2000
SURROGATE = re.compile("[\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False)
_LENIENT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str)
_WRITTEN_ALIKE = frozenset({dict, list, tuple, str, int, bool, type(None)})
_DECLINED = (msgspec.MsgspecError, ValueError, TypeError, OverflowError, RecursionError)


class TooDeep(ValueError):
    """The text may be JSON, but is nested past MAX_DEPTH."""


def dumps(value: Any) -> str:
    """Compact JSON in the given key order. NUL and lone surrogates are escaped, so any database can hold it."""
    written = _written_natively(value)
    return _written_plainly(value) if written is None else written.decode()


def encoded(value: Any) -> bytes:
    """`dumps`, in UTF-8."""
    return _written_natively(value) or _written_plainly(value).encode()


def lenient_dumps(value: Any) -> str:
    """As `dumps`, but lone surrogates stay as they are, and what JSON cannot carry is no error."""
    written = _written_natively(value)
    return _LENIENT.encode(value) if written is None else written.decode()


def searchable(value: Any) -> bytes:
    """To search, measure or hash, and never to send: its strings are as in `encoded`, but a number may differ."""
    try:
        return msgspec.json.encode(value)
    except _DECLINED:
        return _LENIENT.encode(value).encode(errors="surrogatepass")


def _written_plainly(value: Any) -> str:
    text = _COMPACT.encode(value)
    return text if text.isascii() else SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _written_natively(value: Any) -> bytes | None:
    """None where msgspec would differ: it writes NaN as null, spells exponents otherwise, and takes dates and sets."""
    try:
        written = msgspec.json.encode(value)
    except _DECLINED:
        return None
    for level in _levels(value):
        if not (_WRITTEN_ALIKE.issuperset(map(type, level)) or _has_only_plain_floats(level)):
            return None
    return written


def _has_only_plain_floats(level: list[Any]) -> bool:
    """Beside what is written alike."""
    others = set(map(type, level)) - _WRITTEN_ALIKE
    return others == {float} and all(1e-4 <= abs(it) < 1e16 for it in level if type(it) is float and it)


def _levels(value: Any) -> Iterator[list[Any]]:
    """The value, then its members, then theirs. The collector lists these ten times as fast as a loop of ours."""
    level = [value]
    while level:
        yield level
        level = gc.get_referents(*level)


def is_longer_than(value: Any, characters: int) -> bool:
    """Roughly, as JSON. A long text or list near the top settles it, and then nothing is written."""
    for level in islice(_levels(value), 1, 1 + _NEAR_THE_TOP):
        if sum(map(length_hint, level)) > characters:
            return True
    return len(searchable(value)) > characters


def _not_json(text: str) -> NoReturn:
    raise ValueError(f"{text[:40]} is not a number that JSON can carry")


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _not_json(text)


_STRICT = json.JSONDecoder(parse_constant=_not_json, parse_float=_finite)


def loads(text: str | bytes) -> Any:
    """Parse JSON from outside. Raises ValueError for NaN, infinity, bad UTF-8 and nesting past MAX_DEPTH."""
    try:
        value = _parsed(text)
        too_deep = _may_be_too_deep(text) and _deeper_than(value, MAX_DEPTH)
    except RecursionError:
        too_deep = True
    if too_deep:
        raise TooDeep(f"the JSON is nested more than {MAX_DEPTH} levels deep")
    return value


def _parsed(text: str | bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except _DECLINED:  # It may be JSON all the same, with a lone surrogate.
        return _STRICT.decode(text.decode() if isinstance(text, bytes) else text)


def _may_be_too_deep(text: str | bytes) -> bool:
    return isinstance(text, str) or len(text) > _SHORT or text.count(b"{") + text.count(b"[") > MAX_DEPTH


def _deeper_than(value: Any, limit: int) -> bool:
    return any(isinstance(it, dict | list) for it in next(islice(_levels(value), limit, None), ()))


def digest(value: Any) -> str:
    """A hash that ignores key order and spacing."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def storable(text: str, limit: int | None = None) -> str:
    """Outside text made fit for a text column: NUL and lone surrogates are replaced, and a cut is marked."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNSTORABLE.sub("\ufffd", text) if "\0" in text or has_surrogates(text) else text


def has_surrogates(value: Any) -> bool:
    """In any name or string. Encoding finds one many times as fast as a pattern does."""
    try:
        if not isinstance(value, str):
            msgspec.json.encode(value)
        elif not value.isascii():
            value.encode()
    except _DECLINED:
        return bool(SURROGATE.search(_LENIENT.encode(value)))
    return False

"""The scanner, applied to JSON: as a value, or written in a text. What was JSON stays JSON."""

import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from registry.policy.masks.scanner import NOT_JSON, Scanner, parsed, with_quoted_marks
from registry.policy.text.jsontext import lenient_dumps, searchable

_SHORT = 2000


def written_like(text: str, value: Any) -> str:
    indent = re.match(r"\s*[\[{]\r?\n([ \t]*)", text)
    separators = None if indent or '": ' in text[:200] else (",", ":")
    return json.dumps(value, ensure_ascii=False, indent=indent[1] if indent else None, separators=separators)


def scanned_texts(scanner: Scanner, texts: list[str], found: Counter[str]) -> list[str]:
    scanned = scanner.texts(texts, found)
    for index, (old, new) in enumerate(zip(texts, scanned, strict=True)):
        if new is not old and parsed(new) is NOT_JSON and (value := parsed(old)) is not NOT_JSON:
            scanned[index] = with_quoted_marks(new)
            if parsed(scanned[index]) is NOT_JSON:
                scanned[index] = written_like(old, scanned_leaves(scanner, value, Counter(), named=True))
    return scanned


def scanned_value(scanner: Scanner, value: Any, found: Counter[str]) -> Any:
    """Reading its text is many times quicker than walking it. An unchanged value is the same object."""
    if len(written := searchable([value])) < _SHORT and scanner.finds_nothing(written.decode(errors="surrogatepass")):
        return value
    [scanned] = scanner.texts([text := lenient_dumps([value])], found)
    if scanned is text:
        return value
    for mended in (str, with_quoted_marks):
        with suppress(ValueError):
            return json.loads(mended(scanned), object_pairs_hook=_with_distinct_keys)[0]
    return scanned_leaves(scanner, value, Counter(), named=True)


def scanned_leaves(scanner: Scanner, value: Any, found: Counter[str], *, named: bool = False) -> Any:
    """Each name, string and number by itself; with `named`, also as the value of its field."""
    leaves: list[str] = []
    fields: list[str] = []

    def note(leaf: str, name: str) -> str:
        leaves.append(leaf)
        fields.append(f"{json.dumps(name)}:{json.dumps(leaf)}" if named else "")
        return leaf

    _map_leaves(value, note)
    alone = scanner.texts(leaves, found)
    if named:
        for index, (old, new) in enumerate(zip(fields, scanner.texts(fields, found), strict=True)):
            if new is not old and alone[index] is leaves[index] and isinstance(field := parsed(f"{{{new}}}"), dict):
                [alone[index]] = field.values()
    if alone == leaves:
        return value
    replacements = iter(alone)
    return _map_leaves(value, lambda *_: next(replacements))


def _map_leaves(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """`change` is given each leaf as text, with its field's name. It reaches into JSON that a string holds."""
    if isinstance(value, dict):
        return _with_distinct_keys([(change(key, ""), _map_leaves(it, change, key)) for key, it in value.items()])
    if isinstance(value, list | tuple):
        return [_map_leaves(item, change, name) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str) and (inner := parsed(value)) is not NOT_JSON:
        changed = _map_leaves(inner, change, name)
        return value if changed == inner else written_like(value, changed)
    text = change(str(value), name)
    return value if text == str(value) else text


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Two addresses that were keys get one placeholder, and neither's entry may be lost."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields = {}
        for number, (key, value) in enumerate(pairs, 1):
            fields[f"{key} {number}" if key in fields else key] = value
    return fields

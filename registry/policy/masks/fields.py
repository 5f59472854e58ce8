"""Dropping named fields from JSON, and finding their values in text that is not JSON."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from registry.policy.masks.blocks import indented_block
from registry.policy.masks.json_tables import json_column_detector
from registry.policy.masks.scanner import NOT_JSON, Detector, Span, parsed
from registry.policy.masks.tables import column_detector
from registry.policy.masks.values import written_like

KIND = "field"
PAIRS = {"value": ("name", "key"), "Value": ("Name", "Key")}
_COLUMNS, _ROWS = ("columns", "fields", "headers", "header", "cols"), ("rows", "data", "values", "records")
_SEPARATORS = re.compile(r"[\s_-]+")
_NAME_BACKWARDS = re.compile(
    rb"""[ \t]*(?:[:=]|(>))[ \t]*(?:["']\\*|\*\*)?"""
    rb"""([\w\x80-\xfe-]+(?: [\w\x80-\xfe-]+){0,2})(<?)"""
)
_VALUE = re.compile(
    rb"""(?:\*\* *)?(?:(\\*["'])((?:(?!\1)(?:\\.|[^\n\xff]))*+)"""
    rb"""|((?:[^\s,;&"'\\<\[\]{}()\xff]++|,(?=\d)|[ \t]++(?![^\s=]++=)"""
    rb"""|\([^()\n\xff]*+\)?)++))"""
)
_BRACKETS = re.compile(rb"[\[\]{}\xff]")


def _plain(name: str) -> str:
    """Upstreams write one name as base_salary, baseSalary and Base Salary."""
    return _SEPARATORS.sub("_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name.strip())).lower()


def _globs(names: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(re.sub(r"([?\[])", r"[\1]", it)) for it in names) or "(?!)")


class Fields:
    """The fields that rules drop. `*` stands for any run of characters, and `owner.email` for a field of another."""

    def __init__(self, names: Sequence[str]) -> None:
        plain = [_plain(name) for name in names]
        self._names = _globs([name for name in plain if "." not in name])
        self._paths = _globs([".".join(name.split(".")[-2:]) for name in plain if "." in name])
        self._last_parts = _globs([name.rpartition(".")[2] for name in plain])
        self.covers = lru_cache(maxsize=4096)(self._covers)
        words = [max(re.split(r"[*_]", name.rpartition(".")[2]), key=len) for name in plain]
        self._words = [word if word.isascii() else "" for word in words]
        cues = "|".join(re.sub(r"(\W)", r"\\\1", word) for word in self._words)
        pattern = rf"""(?i:{cues})[\w\x80-\xfe-]*(?: \w+){{0,2}}(?:(?:\\*["']|\*\*)?[ \t]*[:=]|>)[ \t]*"""
        self.detectors = [
            Detector(KIND, pattern, self._value_in_text),
            Detector(
                KIND, rf'<[\w:.-]*(?i:{cues})[\w.-]*(?:\s+[\w:-]+="[^<>"\xff]*")+>', self._element_with_attributes
            ),
            column_detector(KIND, f"(?i:{cues})", self.covers, lambda *_: True),
            json_column_detector(KIND, f"(?i:{cues})", self.covers, lambda *_: True),
        ]

    def _covers(self, name: str, parent: str = "") -> bool:
        name = _plain(name[-200:])
        if self._names.match(name) or self._names.match(name.rpartition(".")[2]):
            return True
        return bool(self._paths.match(f"{_plain(parent[-200:])}.{name}") or self._paths.match(name))

    def may_cover(self, name: str) -> bool:
        """Under any parent."""
        return self.covers(name) or bool(self._last_parts.match(_plain(name)))

    def may_be_in(self, text: str) -> bool:
        lower = text.lower()
        return "\\u00" in lower or any(word in lower for word in self._words)

    def without(self, value: Any, found: Counter[str], parent: str = "") -> Any:
        """At any depth, in JSON that a string holds too. An unchanged string is the same object."""
        if isinstance(value, list):
            return [self.without(it, found, parent) if isinstance(it, dict | list | str) else it for it in value]
        if isinstance(value, str):
            return self._in_text(value, found) if value.lstrip("\ufeff \t\r\n")[:1] in ("{", "[") else value
        if not isinstance(value, dict):
            return value
        value = self._without_columns(value, found)
        labelled = self._labelled(value, parent) if "value" in value or "Value" in value else None
        kept = {
            name: self.without(item, found, name) if isinstance(item, dict | list | str) else item
            for name, item in value.items()
            if name != labelled and not self.covers(name, parent)
        }
        if len(kept) < len(value):
            found[KIND] += len(value) - len(kept)
        return kept

    def _labelled(self, pair: dict[str, Any], parent: str) -> str | None:
        """The field to drop from {"name": "salary", "value": 1}."""
        for field, labels in PAIRS.items():
            if any(isinstance(label := pair.get(it), str) and self.covers(label, parent) for it in labels):
                return field
        return None

    def _in_text(self, text: str, found: Counter[str]) -> str:
        if not self.may_be_in(text):
            return text
        before = found[KIND]
        if (value := parsed(text)) is not NOT_JSON:
            kept = self.without(value, found)
            return written_like(text, kept) if found[KIND] > before else text
        lines = [self._in_text(line, found) for line in text.split("\n")] if "\n" in text else []
        return "\n".join(lines) if found[KIND] > before else text

    def _without_columns(self, table: dict[str, Any], found: Counter[str]) -> dict[str, Any]:
        """Of rows that are lists, beside a list of their columns."""
        if table.keys().isdisjoint(_COLUMNS):
            return table
        heading = next((key for key in _COLUMNS if isinstance(table.get(key), list)), "")
        body = next((key for key in _ROWS if isinstance(table.get(key), list)), "")
        if not heading or not body:
            return table
        names = [it.get("name") if isinstance(it, dict) else it for it in table[heading]]
        gone = {index for index, name in enumerate(names) if isinstance(name, str) and self.covers(name)}

        def narrowed(row: Any) -> Any:
            return [it for index, it in enumerate(row) if index not in gone] if isinstance(row, list) else row

        if gone:
            found[KIND] += len(gone) * max(len(table[body]), 1)
        return {**table, heading: narrowed(table[heading]), body: [narrowed(row) for row in table[body]]}

    def _element_with_attributes(self, text: bytes, start: int, end: int) -> Sequence[Span]:
        name = text[start + 1 : end].split()[0]
        return [_content(text, name, end)] if self.covers(name.decode().rpartition(":")[2]) else ()

    def _value_in_text(self, text: bytes, _: int, end: int) -> Sequence[Span]:
        """In YAML, XML, a printed dictionary or a line such as `Salary: 90,000`, only the value can go."""
        backwards = _NAME_BACKWARDS.match(text[max(0, end - 200) : end][::-1])
        if not backwards or (backwards[1] and not backwards[3]):
            return ()
        name = backwards[2][::-1].lstrip(b"- ")  # A list's dash, or a diff's.
        words = name.decode(errors="replace").split(" ")
        if not any(self.covers(" ".join(words[first:])) for first in range(len(words))):
            return ()
        if b"[masked:" in text[end : end + 10]:
            return ()
        if backwards[1]:
            return [_content(text, backwards[2][::-1], end)]
        if text[end : end + 1] in (b"[", b"{"):
            return [(end, _closing_bracket(text, end))]
        if block := indented_block(text, end - backwards.start(2) - len(name), end):
            return block
        if value := _VALUE.match(text, end):
            return [value.span(2) if value[1] else (value.start(3), value.start(3) + len(value[3].rstrip()))]
        return ()


def _content(text: bytes, element: bytes, start: int) -> Span:
    """To its end tag, or else to the end of this one text."""
    closing = re.compile(rb"</%b|\xff" % re.escape(element)).search(text, start)
    return start, closing.start() if closing else len(text)


def _closing_bracket(text: bytes, start: int) -> int:
    depth = 0
    for found in _BRACKETS.finditer(text, start):
        depth += 1 if found[0] in b"[{" else -1
        if depth == 0 or found[0] == b"\xff":
            return found.end()
    return len(text)

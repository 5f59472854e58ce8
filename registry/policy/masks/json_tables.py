"""Rows that are lists, beside a list of their columns: in JSON or a printed dictionary, wherever in a text it is."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from registry.policy.masks.scanner import Detector, Span
from registry.policy.masks.tables import Hides

_HEADINGS = r"(?i:columns?(?:_?names)?|cols|headers?|fields|keys|meta|schema)"
_NAMES_HEADINGS = re.compile(_HEADINGS.encode())
_OPENS_ROWS = re.compile(rb"""["']\s*+:\s*+\[\s*+[\[(]""")
_TOKEN = re.compile(
    rb""""(?:[^"\\\n]++|\\.)*+"?|(?<!\w)b?'(?:[^'\\\n]++|\\.)*+'?|[^\s"'\[\]{}(),:]++|[\[\]{}(),:]""", re.DOTALL
)
_NO_DATA = re.compile(rb"null|None|true|True|false|False|\[masked:[\w-]+]|")


class _Item(NamedTuple):
    key: bytes
    start: int
    end: int
    items: Sequence["_Item"]


@dataclass(slots=True)
class _Open:
    """A list, a tuple or an object that is being read, and the item that it has reached."""

    is_object: bool
    items: list[_Item] = field(default_factory=list)
    key: bytes = b""
    start: int = -1
    end: int = -1
    inner: Sequence[_Item] = ()

    def end_item(self) -> None:
        if self.start >= 0:
            self.items.append(_Item(self.key, self.start, self.end, self.inner))
        self.key, self.start, self.inner = b"", -1, ()


def json_column_detector(kind: str, cue: str, names: Callable[[str], object], hides: Hides) -> Detector:
    """As `column_detector`. A spreadsheet's `values` have their headings in the first row."""
    opening = rf"""["'](?:{_HEADINGS}["']\s*:|values["']\s*:\s*\[)\s*\["""
    pattern = rf"{opening}(?:[^\[\]\xff]|\[[^\[\]\xff]*\])*{cue}"
    return Detector(kind, pattern, partial(_cells, names=names, hides=hides))


def _cells(text: bytes, start: int, end: int, *, names: Callable[[str], object], hides: Hides) -> Sequence[Span]:
    """Rows may come before their columns, so the whole text is read, and the empty span at its end says so."""
    first, last = text.rfind(b"\xff", 0, start) + 1, text.find(b"\xff", end) % (len(text) + 1)
    spans = []
    for members in _objects(text, first, last) if _OPENS_ROWS.search(text, first, last) else ():
        headings, rows = _table(text, members)
        columns = {index: name for index, it in enumerate(headings) if names(name := _heading(text, it))}
        for row in rows if columns else ():
            for index, item in enumerate(row.items):
                if index in columns:
                    cell = text[slice(*(span := _inside(text, item)))]
                    if not _NO_DATA.fullmatch(cell) and hides(columns[index], cell):
                        spans.append(span)
    return [*sorted(spans), (last, last)]


def _table(text: bytes, members: Sequence[_Item]) -> tuple[Sequence[_Item], Sequence[_Item]]:
    lists = [it for it in members if text[it.start] in b"[(" and it.items]
    bodies = [it for it in lists if text[it.items[0].start] in b"[("]
    if headings := next((it for it in lists if _NAMES_HEADINGS.fullmatch(it.key)), None):
        return headings.items, [row for it in bodies if it is not headings for row in it.items]
    sheet = next((it.items for it in bodies if it.key == b"values"), None)
    return (sheet[0].items, sheet[1:]) if sheet else ((), ())


def _heading(text: bytes, item: _Item) -> str:
    named = next((it for it in item.items if it.key.lower() in (b"name", b"text")), item)
    return text[slice(*_inside(text, named))][-200:].decode(errors="replace")


def _inside(text: bytes, item: _Item) -> Span:
    """Without its quotes."""
    if (quote := text[item.start]) not in b"\"'":
        return item.start, item.end
    return item.start + 1, item.end - (text[item.end - 1] == quote)


def _objects(text: bytes, first: int, last: int, *, is_quoted: bool = False) -> Iterator[Sequence[_Item]]:
    """The members of each, also of one that the text breaks off in."""
    stack = [top := _Open(is_object=False)]

    def close(end: int) -> Sequence[_Item]:
        closed = stack.pop()
        closed.end_item()
        stack[-1].inner, stack[-1].end = closed.items, end
        return closed.items if closed.is_object else ()

    for token in _TOKEN.finditer(text, first, last):
        start, end = token.span()
        if (sign := text[start]) in b"]})":
            if len(stack) > 1 and (members := close(end)):
                yield members
        elif sign in b",":
            top.end_item()
        elif sign in b":" and top.is_object and top.start >= 0:
            top.key, top.start = text[top.start : top.end].strip(b"\"'"), -1
        else:
            top.start, top.end = start if top.start < 0 else top.start, end
            if sign in b"[{(":
                stack.append(_Open(is_object=sign in b"{"))
            elif sign in b'"' and not is_quoted and _OPENS_ROWS.search(text, start, end):
                # A printed dictionary needs no escapes.
                yield from _objects(text, *_inside(text, _Item(b"", start, end, ())), is_quoted=True)
        top = stack[-1]
    while len(stack) > 1:
        yield close(last)

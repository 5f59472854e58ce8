"""Columns of a table in text: CSV, TSV, Markdown or a box. What a cell holds is told by the heading above it."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from registry.policy.masks.scanner import Detector, Span

Hides = Callable[[str, bytes], object]
"""Given a heading and a cell below it."""

_MAX_HEADINGS_BYTES = 20_000
_MAX_STRAY_LINES = 3
_REST = r"[^\n\xff={}]*"
_HEADING = re.compile(r"""\ufeff?\s*["'*`]*([^\W\d][\w ./#-]{0,60}?)(?: [(\[].{1,20}[)\]])?["'*`]*\s*""")
_CODE = re.compile(r"[+-]?\s*(?:from [\w.]+ )?import |[+-]?\s.*[,;]$")
_ROW_ABOVE = re.compile(rb"\|[^\n|]*\w[^\n|]*\|\s*\Z")
_IN_A_DIFF = re.compile(r'[+-][\w"]')
_RULED = re.compile(rb"[ +-]?[|+][ :]*---")
_NO_DATA = re.compile(rb"[\s:+=-]*|\[masked:[\w-]+]")
_BAR = "│".encode()
_BOX = re.compile(r"(?:│[^\n]*+\n){0,3}(?:├|╞)[^\n]*+\n((?:(?:│|├(?![^\n]*┴))[^\n]*+\n?)*+)".encode())
"""What follows its headings: DuckDB's line of types, a rule, and the rows up to any footer."""


def column_detector(
    kind: str, cue: str, names: Callable[[str], object], hides: Hides, *, after_cue: str = _REST
) -> Detector:
    """`cue` is a pattern that each heading which `names` accepts must hold, and `after_cue` fits the rest of its cell.

    The narrower that is, the fewer lines of prose with a comma in them are judged.
    """
    heading, delimiter = f"{_REST}{cue}{after_cue}", r"[,;\t|]"
    line = rf"(?m)^(?:{_REST}{delimiter}{heading}|{heading}(?:{delimiter}|│){_REST})\n"
    return Detector(kind, line, partial(_cells, names=names, hides=hides))


def _cells(text: bytes, start: int, end: int, *, names: Callable[[str], object], hides: Hides) -> Sequence[Span]:
    if text.startswith(_BAR, start):
        return _cells_in_a_box(text, start, end, names=names, hides=hides)
    line = text[start:end].rstrip(b"\r\n").decode(errors="replace") if end - start < _MAX_HEADINGS_BYTES else ""
    if not line or _CODE.match(line):
        return ()
    delimiter = max(",;\t|", key=line.count)
    if delimiter == "|" and _ROW_ABOVE.search(text[max(0, start - 300) : start]):
        return ()  # It is itself a row, below other headings.
    margin = line[0].encode() if _IN_A_DIFF.match(line) else b""
    cells = re.findall(rf'(?:^|[{delimiter}])( *"[^"]*+"|[^{delimiter}]*+)', line[len(margin) :])
    headings = [(found := _HEADING.fullmatch(cell[:100])) and found[1] for cell in cells]
    columns = {index: heading for index, heading in enumerate(headings) if heading and names(heading)}
    fewest = 1 if delimiter == "|" and _RULED.match(text, end) else 2
    if not columns or sum(bool(it) and it.count(" ") < 4 for it in headings if it) < max(fewest, len(cells) // 2):
        return ()
    row, position, strays, spans = _row(delimiter, len(cells), tuple(columns)), end, 0, list[Span]()
    numbered, has_begun = list(enumerate(columns.values(), 1)), False
    while strays <= _MAX_STRAY_LINES and position < len(text) and text[position] != 0xFF:
        found_row = row.match(text, position)
        # Rows may be short or long, but a table begins, and goes on after a gap, only with one of the right width.
        if not found_row or ((strays or not has_begun) and found_row.lastgroup != "even"):
            following = text.find(b"\n", position) + 1 or len(text)
            if not has_begun and text[position:following].strip(b" \r\n|+-:="):
                return ()
            position, strays = following, strays + 1
            continue
        for number, heading in numbered:
            cell = found_row[number] or b""
            bare = (cell.removeprefix(margin) if margin and number == 1 else cell).strip().strip(b'"')
            if hides(heading, bare) and not _NO_DATA.fullmatch(bare):
                first = found_row.start(number) + cell.index(bare)
                spans.append((first, first + len(bare)))
        position, strays, has_begun = found_row.end(), 0, True
    return [*spans, (position, position)] if has_begun else ()


def _cells_in_a_box(text: bytes, start: int, end: int, *, names: Callable[[str], object], hides: Hides) -> list[Span]:
    """As sqlite and DuckDB print it. It is read as Markdown, in which each bar keeps its three bytes."""
    is_at_the_top = text[max(0, start - 5) : start].rstrip().endswith(("┐".encode(), "╮".encode()))
    if not is_at_the_top or not (box := _BOX.match(text, end)):
        return []
    headings = text[start:end].replace(_BAR, b"|")
    table = headings + b"|---\n" + box[1].replace(b"|", b"!").replace(_BAR, b" | ")
    spans, shift = _cells(table, 0, len(headings), names=names, hides=hides), box.end() - len(table)
    return [*((first + shift, last + shift) for first, last in spans), (box.end(), box.end())]


@lru_cache(maxsize=64)
def _row(delimiter: str, width: int, columns: tuple[int, ...]) -> re.Pattern[bytes]:
    """With a group for each of these columns, and the group `even` if it has as many cells as there are headings."""
    quoted = "" if delimiter == "|" else r'(?: *"(?:[^"\xff]++|"")*+")?'
    cell, between = rf"{quoted}(?:[^{delimiter}\n\\\xff]++|\\[\n\t|]?)*+", f"[{delimiter}]"
    parts, last = [], 0
    for count, column in enumerate(columns):
        before = (
            rf"(?:{between}{cell}){{{column - last - 1}}}{between}" if count else rf"(?:{cell}{between}){{{column}}}"
        )
        parts.append(rf"(?:{before}({cell}))?" if count else rf"{before}({cell})")
        last = column
    even = rf"(?:{between}{cell}){{{width - last - 1}}}(?:\n|\Z)(?P<even>)"
    has_two = rf"(?={cell}{between})"
    return re.compile(rf"{has_two}{''.join(parts)}(?:{even}|(?:{between}{cell})*+(?:\n|\Z))".encode())

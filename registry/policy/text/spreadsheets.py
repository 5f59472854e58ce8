"""CSV that a spreadsheet opens as data: no cell of ours is ever run as a formula, or is too long to open."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

from registry.policy.text.jsontext import storable

CONTENT_TYPE = "text/csv; charset=utf-8"
LONGEST_CELL = 32_767
"""In UTF-16 code units, as Excel counts."""
CUT = "cut"
"""A file with a column of this name lists there the cells of each row that were cut."""
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one, quoted or not.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])""")


def cell(value: Any) -> str:
    """Numbers stay numbers. Text that could start a formula gets an apostrophe before it."""
    if isinstance(value, str):
        return _FORMULA.sub("'", storable(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    return "" if value is None else value.isoformat() if isinstance(value, datetime) else cell(str(value))


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """A line at a time, for streaming. It opens with a BOM, without which Excel misreads UTF-8."""
    yield "\ufeff"
    for cells in chain([list(map(cell, columns))], (_cells(columns, row) for row in rows)):
        line = io.StringIO()
        csv.writer(line).writerow(cells)
        yield line.getvalue()


def _cells(columns: Sequence[str], row: Mapping[str, Any]) -> list[str]:
    cells, cut = {}, []
    for name in columns:
        value = row.get(name)
        text = cell(value[: LONGEST_CELL + 1] if isinstance(value, str) else value)
        if 2 * len(text) > LONGEST_CELL and len(units := text.encode("utf-16-le")) > 2 * LONGEST_CELL:
            note = f"… [cut to fit a spreadsheet's cell: the whole has {len(str(value)):,} characters]"
            text = units[: 2 * (LONGEST_CELL - len(note))].decode("utf-16-le", errors="ignore") + note
            cut.append(name)
        cells[name] = text
    return [" ".join(cut) if name == CUT else cells[name] for name in columns]

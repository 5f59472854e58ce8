"""CSV that a spreadsheet opens as data: no cell of ours is ever run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

from registry.policy.text.jsontext import storable

CONTENT_TYPE = "text/csv; charset=utf-8"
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
    for values in chain([columns], ([row.get(name) for name in columns] for row in rows)):
        line = io.StringIO()
        csv.writer(line).writerow(map(cell, values))
        yield line.getvalue()

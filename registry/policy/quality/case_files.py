"""Selection cases from a CSV file, however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from registry.policy.errors import Invalid, did_you_mean
from registry.policy.text.encodings import spreadsheet_text
from registry.policy.text.jsontext import storable
from registry.policy.text.yaml_text import unfenced

MAX_BYTES = 8 * 2**20
MAX_CASES = 20_000
MAX_REQUEST = 2000
_HEADINGS = {
    "request": {"request", "requests", "userrequest", "query", "prompt", "question", "utterance"},
    "tool": {"tool", "tools", "toolname", "expected", "expectedtool"},
    "role": {"role"},
}
_HEADER_WITHIN = 30
_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Case:
    request: str
    tool: str
    role: str = ""
    line: int = 0


def read_cases(data: bytes, encoding: str = "") -> list[Case]:
    """By default the encoding is detected."""
    require_csv(data)
    text = spreadsheet_text(data, encoding).replace("\ufeff", "").replace("\0", "")
    text = storable(unicodedata.normalize("NFC", unfenced(text)))
    separator, header_line, columns, width = _layout(text)
    cases, problems = [], []
    for line, cells in _rows(text, separator):
        if line <= header_line or not any(cells) or _columns(cells):
            continue
        case = Case(**{name: cells[at] if at < len(cells) else "" for name, at in columns.items()}, line=line)
        if any(cells[width:]):
            problems.append(
                f"Line {line} has more cells than the header. Put quotes around a request that holds {separator!r}."
            )
        elif case.request and case.tool and len(case.request) <= MAX_REQUEST:
            cases.append(case)
        elif not cells[0].startswith("#"):
            problems.append(f"Line {line} needs both a tool and a request of up to {MAX_REQUEST:,} characters.")
        if len(cases) > MAX_CASES:
            raise Invalid(f"The file has more than the limit of {MAX_CASES:,} cases. Split it.")
    _refuse(problems or ([] if cases else ["The file has no cases below its header."]))
    return cases


def resolved(cases: Iterable[Case], tools: Mapping[str, Iterable[str]]) -> list[Case]:
    """With each tool as its key. `tools` gives each key's names, the one to prefer first; letter case may differ."""
    ranks: dict[str, dict[int, set[str]]] = {}
    for key, names in tools.items():
        for rank, name in enumerate(names):
            for spelling, order in ((name, rank), (name.casefold(), rank + 100)):
                ranks.setdefault(spelling, {}).setdefault(order, set()).add(key)
    found, problems = [], list[str]()
    for case in cases:
        where, matches = (
            f"Line {case.line}: " if case.line else "",
            ranks.get(case.tool) or ranks.get(case.tool.casefold()),
        )
        if not matches:
            hint = did_you_mean(case.tool, ranks) if len(problems) < _PROBLEMS_SHOWN else ""
            problems.append(f"{where}There is no tool {storable(case.tool, 80)!r}.{hint}")
        elif len(keys := sorted(matches[min(matches)])) > 1:
            problems.append(f"{where}{case.tool} could be {' or '.join(keys[:5])}. Write one of those.")
        else:
            found.append(Case(case.request, keys[0], case.role, case.line))
    _refuse(problems)
    return found


def _refuse(problems: list[str]) -> None:
    if problems:
        more = [f"And {len(problems) - _PROBLEMS_SHOWN:,} more."] if len(problems) > _PROBLEMS_SHOWN else []
        raise Invalid("\n".join([*problems[:_PROBLEMS_SHOWN], *more]))


def require_csv(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise Invalid(f"The file is larger than the limit of {MAX_BYTES >> 20} MiB. Split it.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise Invalid("This is a workbook or an archive, not CSV. Save the sheet as CSV UTF-8.")


def _layout(text: str) -> tuple[str, int, dict[str, int], int]:
    for separator in ",;\t|":
        for line, cells in islice(_rows(text[:200_000], separator, strict=False), _HEADER_WITHIN):
            if columns := _columns(cells):
                return separator, line, columns, len(cells)
    raise Invalid(
        "No header was found. Start the file with the line request,tool and give one case on each line below."
    )


def _columns(cells: list[str]) -> dict[str, int]:
    headings = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]
    found = {
        name: at for at, it in reversed(list(enumerate(headings))) for name, known in _HEADINGS.items() if it in known
    }
    return found if found.keys() >= {"request", "tool"} else {}


def _rows(text: str, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    # A space after a closing quote is harmless, but the strict reader, which notices an open quote, refuses it.
    text = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield line, [re.sub(r"^'(?=[=+@-])", "", " ".join(cell.replace("\u200b", "").split())) for cell in cells]
            line = reader.line_num + 1
    except csv.Error:
        if strict:
            raise Invalid(
                f"Line {line} has a quote that is not closed. Inside a quoted cell, write a quote twice."
            ) from None

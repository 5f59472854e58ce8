"""Tables with a header: Markdown, ASCII and box drawing, CSV and TSV, and columns lined up with spaces."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise

from registry.policy.results.forms.found import Found, is_elision, named, others
from registry.policy.results.forms.lines import is_about_the_list
from registry.policy.text.jsontext import Json

_BAR = re.compile(r"(?<!\\)[|│┃║┆]")
_DRAWN_BAR = re.compile(r"[│┃║┆]")
_CODE_OR_LINK = re.compile(r"`[^`]*+`|\[\[[^\[\]]*+]]")
_A_TOTAL = re.compile(r"[A-Za-z ]{1,30}: \d{1,3}(?:,\d{3})+")
_RULE = re.compile(r"(?=.*[-=─━═])[\s|+:=\-─-╿]+")
_SQL_TYPE = re.compile(
    r"(?i:u?(tiny|small|big|huge)?int(eger|\d+)?|varchar|str(ing)?|text|bool(ean)?|double|float\d*|[iuf]\d+|number|date"
    r"|time(stamp)?[\w ]*|decimal\(.*\)|uuid|blob|json|interval)(\[\])?"
)
_NAME = re.compile(r"[^\W\d][^\n]{0,60}|[#?_%][^\n]{0,40}|")
_GAP = re.compile(r" {2,}|\t")
_ALIGNED_CELL = re.compile(r"\S++(?: \S++)*+")
_MOST_TITLES = 6


def _runs(lines: Sequence[str], belongs: Callable[[str], object]) -> Iterator[list[int]]:
    groups = groupby(range(len(lines)), key=lambda at: bool(belongs(lines[at])))
    return (list(run) for is_in, run in groups if is_in)


def _cells(line: str, *, is_framed: bool) -> list[str]:
    bar = _DRAWN_BAR if _DRAWN_BAR.match(line.strip()) else _BAR
    cells = [cell.strip().replace("\\|", "|") for cell in bar.split(line.strip())]
    return cells[1 : -1 if not cells[-1] else None] if is_framed else cells


def _row(line: str, width: int, *, is_framed: bool) -> list[str]:
    """Bars in code or in a wiki's link are part of their cell, if the row has the right width that way."""
    if len(cells := _cells(line, is_framed=is_framed)) <= width:
        return cells
    escaped = _CODE_OR_LINK.sub(lambda span: _BAR.sub(r"\\\g<0>", span[0]), line)
    return whole if len(whole := _cells(escaped, is_framed=is_framed)) == width else cells


def barred(text: str) -> Iterator[Found]:
    """Tables with the same header, such as one for each section, are one."""
    lines = text.splitlines()
    tables: dict[tuple[str, ...], tuple[list[Json], list[int]]] = {}
    strays: list[str] = []
    misfits: dict[tuple[str, ...], list[str]] = {}
    for run in _runs(lines, lambda line: _BAR.search(line) or _RULE.fullmatch(line)):
        # A row of dashes for "nothing" is a row: only the lines around the header, or with corners, are rules.
        is_rule = [bool(_RULE.fullmatch(lines[at])) and not re.search(r"\|\s+-\s+\|", lines[at]) for at in run]
        filled = [at for at, ruled in zip(run, is_rule, strict=True) if not ruled]
        if not filled:
            continue
        is_framed = bool(_BAR.match(lines[filled[0]].strip()))
        header = _cells(lines[filled[0]], is_framed=is_framed)
        rows = [_row(lines[at], len(header), is_framed=is_framed) for at in filled[1:]]
        if not any(is_rule) and not (rows and _is_header(header) and {len(header)} == set(map(len, rows))):
            # A line break in a cell cuts the rows after it off from their header.
            strays += [lines[at] for at in filled if tables and _BAR.match(lines[at].strip())]
            continue
        # A bar inside a cell shifts the cells after it, and there is no telling which bar it is.
        shifted = {at for at, row in zip(filled[1:], rows, strict=True) if len(row) > len(header)}
        names = tuple(it.strip("*`") for it in header)
        misfits.setdefault(names, []).extend(lines[at] for at in sorted(shifted))
        rows = [row for row in rows if len(row) <= len(header)]
        if rows and filled[1] == filled[0] + 1 and any(is_rule) and all(map(_SQL_TYPE.fullmatch, rows[0])):
            rows = rows[1:]  # DuckDB gives each column's type under its name.
        elif rows and lines[filled[0] + 1].startswith("│ ---") and lines[min(filled[1] + 1, run[-1])][0] == "╞":
            rows = rows[1:]  # Polars too, with dashes between them.
        kept, used = tables.setdefault(names, ([], []))
        kept += named(names, ([_unmarked(cell) for cell in row] for row in rows))
        used += [at for at in run if at not in shifted]
    for names, (kept, used) in sorted(tables.items(), key=lambda table: -len(table[1][0]))[:8]:
        columns = set(names)  # A table that shares a column may be more of the same list.
        own = [line for other, some in misfits.items() if not columns.isdisjoint(other) for line in some]
        yield Found("table", kept, others(lines, used), strays=[*own, *strays])


def _unmarked(cell: str) -> str:
    marked = re.fullmatch(r"\*\*([^*]+)\*\*|`([^`]+)`", cell)
    return marked[1] or marked[2] if marked else cell


def _is_header(cells: Sequence[str]) -> bool:
    cells = [cell for cell in cells if not is_elision(cell)]
    names = [cell for cell in cells if cell]
    is_wordy = any(cell.count(" ") > 3 or re.search(r": |=|://|@", cell) for cell in cells)
    return len(set(names)) == len(names) >= max(len(cells) - 1, 1) and not is_wordy and all(map(_NAME.fullmatch, cells))


def separated(text: str) -> Iterator[Found]:
    lines = text.splitlines()
    for separator in "\t,;":
        starts = [at for at, line in enumerate(lines[: 2 * _MOST_TITLES]) if separator in line]
        for start in starts[:_MOST_TITLES]:
            if found := _separated_from(lines, start, separator):
                yield found
                break


def _separated_from(lines: list[str], start: int, separator: str) -> Found | None:
    # Only a quote that is never closed takes the blank line at the end into its row, as it does all the rows after it.
    reader = csv.reader((f"{line}\n" for line in [*lines[start:], ""]), delimiter=separator, skipinitialspace=True)
    rows, end = [], start + 1
    try:
        header = [cell.strip() for cell in next(reader)]
        if len(header) < 2 or not _is_header(header):
            return None
        for row in reader:
            if len(row) == len(header):
                rows.append([cell.strip() for cell in row])
                end = start + reader.line_num
            elif any(row):
                break
    except csv.Error:
        return None
    # A table that goes on after a ragged row has not been understood, and half of it must not pass for all.
    if sum(separator in line for line in lines[end:]) > (1 if rows else 0) or (not rows and ", " in lines[start]):
        return None
    if end > len(lines):
        return None
    if rows and _A_TOTAL.fullmatch(lines[end - 1]) and not any(": " in row[0] for row in rows[:-1]):
        return Found("CSV", named(header, rows[:-1]), others(lines, range(start, end - 1)))
    in_a_row = re.compile(rf"{separator}(?! |\d{{3}} [a-z])")  # Unlike the commas of "1,000 rows, 3 ms".
    strays = [line for line in lines[end:] if in_a_row.search(line)]
    return Found("CSV", named(header, rows), others(lines, range(start, end)), strays=strays)


def aligned(text: str) -> Iterator[Found]:
    """As kubectl, docker and pandas print, and any one column with a rule under its name."""
    lines = text.splitlines()
    for run in sorted(_runs(lines, lambda line: line.strip() and line[:3] != "```"), key=len, reverse=True)[:3]:
        for skipped in range(min(len(run) - 1, 3)):
            if found := _aligned_from(lines, run[skipped:]):
                yield found
                return


def _aligned_from(lines: list[str], run: list[int]) -> Found | None:
    top, is_ruled = lines[run[0]], bool(_RULE.fullmatch(lines[run[1]]))
    header = _GAP.split(top.strip())
    body = [at for at in run[1:] if not _RULE.fullmatch(lines[at]) and not re.fullmatch(r"\(\d+ rows?\)", lines[at])]
    if not _is_header(header) or (len(header) < 2 and not (is_ruled and re.fullmatch(r"[a-z_]+", header[0]))):
        return None
    rows = [_GAP.split(lines[at].strip()) for at in body]
    is_numbered = all(len(row) == len(header) + 1 and (row[0].isdigit() or is_elision(*row)) for row in rows)
    if rows and top[0] == " " and is_numbered:
        rows = [row[1:] for row in rows]  # pandas numbers its rows.
    elif not is_ruled and not all(re.fullmatch(r"[A-Z][A-Za-z_ ()/%-]*|[a-z_]+|\.\.\.", name) for name in header):
        return None
    if any(len(row) != len(header) for row in rows):
        starts = [found.start() for found in re.finditer(r"(?<!\S)(?<!\S )\S", top)]
        if not all(lines[at][start - 1 : start] in ("", " ") for at in body for start in starts[1:]):
            return None
        rows = [[lines[at][start:end].strip() for start, end in pairwise([0, *starts[1:], None])] for at in body]
    # A blank line ends the table, and may yet stand between its rows.
    apart = lines[run[-1] + 1 :] if len(header) == 1 else [*lines[: run[0]], *lines[run[-1] + 1 :]]
    strays = [line for line in apart if _is_like_a_row(line, top)]
    return Found("table", named(header, rows), others(lines, [run[0], run[1], *body]), strays=strays)


def _is_like_a_row(line: str, top: str) -> bool:
    """It has a cell for each of the header's names, or its cells stand under them."""
    cells, names = list(_ALIGNED_CELL.finditer(line)), list(_ALIGNED_CELL.finditer(top))
    if not cells or line[:3] == "```" or _RULE.fullmatch(line) or is_about_the_list(line.strip()):
        return False
    if cells[0][0].endswith(":") or ": " in cells[0][0] or re.search(r" \w+\.$", cells[0][0]):
        return False  # A label or a sentence.
    starts, ends = {it.start() for it in names}, {it.end() for it in names}
    under = sum(it.start() in starts or it.end() in ends for it in cells)
    return len(cells) == len(names) or (len(cells) > 1 and under >= max(len(cells) - 1, 2))

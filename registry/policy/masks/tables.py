"""Columns of a table in text: CSV, TSV or Markdown. What a cell holds is told by the heading above it."""

import re
from collections.abc import Callable

CellRule = Callable[[str], str]

_HEADING_LINES = 6
"""A title, a code fence or empty rows may stand above the headings."""
_HEADING = re.compile(r"""\ufeff?\s*["'*`]*([^\W\d][\w ./()#-]{0,60}?|)["'*`]*\s*""")
_SHORT_CELL = r"[^\n,;\t| ]*+(?: ++[^\n,;\t| ]*+){0,12}+"
_MAY_HAVE_HEADINGS = re.compile(rf"(?:[^\n]*+\n){{0,{_HEADING_LINES - 1}}}?(?:{_SHORT_CELL}[,;\t|])++{_SHORT_CELL}\n")
_RULER = re.compile(r"[\s|:+=-]*|\s*```\w*\s*|\(\d+ rows?\)")


def with_columns_hidden(text: str, rule_for: Callable[[str], CellRule | None]) -> str:
    """`rule_for` is given each heading. All else keeps its layout, and an unchanged text is the same object."""
    if not _MAY_HAVE_HEADINGS.match(text, 0, 20_000):
        return text
    start = 0
    for line in text[:20_000].split("\n", _HEADING_LINES)[:-1]:
        start += len(line) + 1
        delimiter = max(",;\t|", key=line.count)
        if delimiter not in line or (line.startswith(" ") and line.endswith(",")):  # Such a line is code.
            continue
        headings = [_HEADING.fullmatch(cell[:100]) for cell in line.split(delimiter)]
        if sum(bool(it and it[1]) for it in headings) < max(2, len(headings) // 2):
            continue
        rules = {index: rule for index, it in enumerate(headings) if it and it[1] and (rule := rule_for(it[1]))}
        if rules and _has_even_rows(text, start, line, delimiter):
            body = _rows(text[start:], delimiter, rules)
            return text if body == text[start:] else text[:start] + body
    return text


def _has_even_rows(text: str, start: int, headings: str, delimiter: str) -> bool:
    lines = [line for line in re.sub(r'"[^"]*"', "", text[start : start + 20_000]).split("\n", 8)[:8] if line.strip()]
    return 2 * sum(line.count(delimiter) == headings.count(delimiter) for line in lines) >= max(len(lines), 1)


def _rows(body: str, delimiter: str, rules: dict[int, CellRule]) -> str:
    plain = r"(?:[^|\n\\]++|\\.?)*+" if delimiter == "|" else rf'(?: *"(?:[^"]++|"")*+")?[^{delimiter}\n]*+'
    cell = re.compile(f"({plain})([{delimiter}]|\n|\\Z)")
    parts, column = [], 0
    for value, end in cell.findall(body):
        if column in rules and (bare := value.strip().strip('"')) and not _RULER.fullmatch(bare):
            value = value.replace(bare, rules[column](bare), 1)
        parts.append(value + end)
        column = column + 1 if end == delimiter else 0
    return "".join(parts)

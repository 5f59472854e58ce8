"""What a reader of one form finds in a text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from registry.policy.text.jsontext import Json

LINE = "line"
"""The field of a row that is only a line of text."""
VALUE = "value"
"""The field of a row that is a bare value, as in a list of ids."""


@dataclass(frozen=True)
class Found:
    form: str
    data: Any
    """Rows, or JSON's types with rows somewhere inside."""
    rest: str = ""
    """The text around it."""
    place: str = ""
    """Tells it from others of the same form in one text."""
    strays: Sequence[str] = ()
    """Lines of the rest that look like its rows, and could not be read as such."""

    def takes_most_of(self, text: str) -> bool:
        return 2 * (len(self.rest) - sum(map(len, self.strays))) < len(text)


def named(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Json]:
    """A column with no name, or with another's, is called by its number, so that no cell is lost."""
    seen: Counter[str] = Counter()
    names = []
    for number, name in enumerate(header, 1):
        seen[name] += 1
        names.append(name if name and seen[name] == 1 else f"column_{number}")
    return [{names[at] if at < len(names) else f"column_{at + 1}": cell for at, cell in enumerate(row)} for row in rows]


def is_elision(*cells: str) -> bool:
    """Dots in place of what was too long to print, as pandas, Polars and DuckDB put them."""
    return any(cells) and all(cell in ("", "..", "...", "…", "⋮", "·") for cell in cells)


def without_elisions(found: Found) -> Found:
    """A table without its rows and columns of dots, which stand for others that were not sent."""
    rows = [row for row in found.data if not is_elision(*row.values())]
    gone = {name for name in (found.data[0] if found.data else ()) if is_elision(name)}
    if len(rows) == len(found.data) and not gone:
        return found
    kept = [{name: cell for name, cell in row.items() if name not in gone} for row in rows]
    return replace(found, data=kept, strays=[*found.strays, "..."])


def others(lines: Sequence[str], used: Iterable[int]) -> str:
    taken = set(used)
    return "\n".join(line for at, line in enumerate(lines) if at not in taken and line.strip() and line[:3] != "```")

"""Walking an upstream's pages: where to go next, and whether all rows were seen."""

import re
from dataclasses import dataclass, field
from typing import Any

from registry.policy.results.fixes import Pages
from registry.policy.results.paths import pick
from registry.policy.results.rows import Table
from registry.policy.text.jsontext import Json, digest, dumps, storable

PAGING_PARAMETER = re.compile(
    r"page|offset|cursor|limit|^skip$|^start|^after$|^first$|^top$|^count$|^max|token$", re.IGNORECASE
)


def first_arguments(pages: Pages, arguments: Json) -> Json:
    """The walk starts where the agent says, which is how it goes on after an incomplete answer."""
    start = {pages.page: pages.first_page} if pages.page else {}
    return {**start, **arguments, **({pages.size: pages.per_page} if pages.size else {})}


@dataclass
class Walk:
    pages: Pages
    arguments: Json | None
    """For the page to read next; None once there is none."""
    count: int = 0
    stuck: bool = False
    """The upstream sent a page again, so there may be rows that it never sent."""
    _longest: int = 0
    _seen: set[str] = field(default_factory=set)

    def read(self, table: Table) -> list[Json]:
        """The rows that no earlier page had: a list that changes while it is read shifts rows onto the next page."""
        marks = [digest(row) for row in table.rows]
        fresh = [row for row, mark in zip(table.rows, marks, strict=True) if mark not in self._seen]
        self._seen.update(marks)
        self.count += 1
        self.stuck = bool(marks and not fresh)
        position = None if self.stuck else self._after(table)
        self.arguments = None if position is None else {**(self.arguments or {}), self.pages.parameter: position}
        self._longest = max(self._longest, len(marks))
        return fresh

    def _after(self, table: Table) -> Any:
        pages, length = self.pages, len(table.rows)
        if pages.next:
            more = pick(pages.next, table.data) or pick(pages.next, table.around)
        else:
            more = length and length >= self._longest
        # A page shorter than was asked for proves nothing, since upstreams lower the size without a word.
        if not more or table.is_single:
            return None
        if pages.cursor:
            return more
        here = (self.arguments or {}).get(pages.parameter) or 0
        following = (int(here) if re.fullmatch(r"\d{1,15}", str(here)) else 0) + (1 if pages.page else length)
        return str(following) if isinstance(here, str) else following

    @property
    def gap(self) -> str | None:
        """What the agent must know of the rows that were not read."""
        if self.stuck:
            return "The upstream sent the same page twice, so later rows may be missing."
        if self.arguments is None:
            return None
        position = storable(dumps(self.arguments[self.pages.parameter]), 2000)
        return f"More pages remain. To go on, call again with {self.pages.parameter}: {position}."

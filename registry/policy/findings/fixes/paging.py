"""How a list's pages are turned, as the agent was seen to turn them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from registry.policy.findings.flows.arguments import PAGE_IN_TEXT, Path, as_text, pages_by, scalars
from registry.policy.findings.types import LoggedCall
from registry.policy.tools.naming import CURSOR, OFFSET, turns_the_page


@dataclass(frozen=True)
class Paging:
    call: LoggedCall
    """One for a later page, which therefore has every argument that paging takes."""
    parameter: str
    kind: Literal["page", "offset", "cursor"]
    first_page: int = 1
    is_in_text: bool = False
    """The number is inside SQL or an address."""
    next_at: Path = ()
    """Where an answer has the next cursor."""


def paging_of(calls: Sequence[LoggedCall]) -> Paging | None:
    for before, call in pairwise(calls):
        if call.page == before.page or not call.page:
            continue
        first_page = 0 if any(it.page == ("0",) for it in calls) else 1
        for name, value in call.arguments.items():
            if CURSOR.fullmatch(name) and turns_the_page(name):
                found = (path for it in calls for path, said in _said(it) if it.id < call.id and said == as_text(value))
                return Paging(call, name, "cursor", next_at=next(found, ()))
            if turns_the_page(name) and pages_by(name, value):
                return Paging(call, name, "offset" if OFFSET.fullmatch(name) else "page", first_page)
            if isinstance(value, str) and (inside := PAGE_IN_TEXT.search(value)):
                return Paging(call, name, "offset" if OFFSET.fullmatch(inside[1]) else "page", first_page, True)
    return None


def _said(call: LoggedCall) -> list[tuple[Path, str]]:
    return [(path, as_text(it)) for path, it in scalars(call.data) if all(isinstance(step, str) for step in path)]

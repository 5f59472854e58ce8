"""The calls that a fix makes, and their answers. The gateway makes them of upstreams, and a replay of the log."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

from registry.policy.results.completeness import Gaps
from registry.policy.results.forms.conversion import as_json
from registry.policy.results.rows import Table, data_of, is_empty
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import ServedTool


class InnerFailure(Exception):
    """Says why, in words for the agent."""


@dataclass(frozen=True)
class Reply:
    result: Json
    data: Any
    """See `data_of`."""
    has_more: bool | None
    """As the upstream says; None if it says nothing."""
    gap: str | None
    """Why this may not be the whole of what was asked for."""

    @property
    def is_empty(self) -> bool:
        return self.data is None and is_empty(self.result)

    def page_like(self, earlier: Table) -> Table:
        """Its rows, from where an earlier page had them."""
        at = ".".join(earlier.path) or None
        read = as_json(self.result, at=at, expecting=earlier.rows[0] if earlier.rows else ())
        if (page := Table.at(data_of(read.result), earlier.path)) is None and not is_empty(self.result):
            raise InnerFailure("it has no rows.")
        if read.gap:
            raise InnerFailure(read.gap)
        return replace(page, around=read.around) if page else Table([], earlier.path, [])


class Calls(Protocol):
    gaps: Gaps

    def served(self, key: str) -> ServedTool: ...

    async def make(self, key: str, arguments: Json) -> Reply: ...

    async def make_page(self, key: str, arguments: Json) -> Reply: ...

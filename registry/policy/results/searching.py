"""Carries out a tool's fixes on one answer: it walks pages, then expands, filters, selects and narrows the rows."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, Self

from registry.policy.results.completeness import is_about_paging, more_follows
from registry.policy.results.expanding import expand
from registry.policy.results.fixes import CannotApply, Fixes, Pages
from registry.policy.results.forms.conversion import Readable, as_json
from registry.policy.results.narrowing import containing, only, require_known, with_fields
from registry.policy.results.page_walk import PAGING_PARAMETER, Walk, first_arguments
from registry.policy.results.replies import Calls, InnerFailure
from registry.policy.results.row_filters import RowCondition, conditions_of, verdict
from registry.policy.results.rows import Table, find_table, is_empty, tables_in
from registry.policy.results.selecting import ROW_ERROR, selected, selected_data
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool

_NO_ROWS = Table([], (), [])
UPSTREAM_HAS_MORE = "The upstream has more rows than it sent."


@dataclass(frozen=True)
class Request:
    """What an agent asks of a fixed tool."""

    tool: Tool
    fixes: Fixes
    arguments: Json
    """What the upstream is asked, which is never our own parameters."""
    conditions: list[RowCondition]
    narrowing: Json

    @classmethod
    def of(cls, tool: Tool, fixes: Fixes, arguments: Json, me: str | None) -> Self:
        narrowing = {role: arguments[name] for role, name in fixes.narrowing if name in arguments}
        own = {name: value for name, value in arguments.items() if name not in fixes.added_parameters}
        request = cls(tool, fixes, own, conditions_of(fixes, arguments, me), narrowing)
        return (
            replace(request, arguments=first_arguments(fixes.pages, own)) if request.walks and fixes.pages else request
        )

    @property
    def searches(self) -> bool:
        return bool(self.conditions) or any(self.narrowing.get(it) for it in ("where", "contains", "all_pages"))

    @property
    def walks(self) -> bool:
        return self.searches and self.fixes.pages is not None

    @property
    def needs_rows(self) -> bool:
        return self.searches or bool(self.fixes.expansions or self.fixes.selects or self.narrowing.get("fields"))

    def readable(self, result: Json) -> Readable:
        """The result as JSON, if it is a table or list in text and its rows are needed."""
        if not self.needs_rows:
            return Readable(result)
        return as_json(result, at=self.fixes.rows, expecting=self.fixes.expected_fields)

    def where(self, *, is_added: bool) -> Json:
        added = self.fixes.added_fields
        asked = self.narrowing.get("where", {}).items()
        return {path: value for path, value in asked if (path.partition(".")[0] in added) == is_added}


async def fixed_data(request: Request, read: Readable, data: Any, calls: Calls) -> Any:
    fixes, result = request.fixes, read.result
    if not request.needs_rows:
        return data
    table = _table(fixes, result, data)
    if read.gap:
        calls.gaps.add(read.gap)
    if request.searches:
        has_more = more_follows(result, data, request.arguments)
        return await _search(request, replace(table, around=read.around), has_more, calls)
    if table is _NO_ROWS:
        return data
    if fixes.expansions:
        _note_other_lists(request, table, calls, "expanded")
    rows = await expand(fixes, request.arguments, table.rows, calls)
    _require_fields(request, rows)
    return selected_data(fixes, table, _shown(request, selected(fixes, rows)))


def _table(fixes: Fixes, result: Json, data: Any) -> Table:
    expected = fixes.expected_fields
    table = find_table(data, at=fixes.rows, expecting=expected)
    if table is None and is_empty(result):
        return _NO_ROWS
    if table is None and (data is None or fixes.rows):
        raise CannotApply(f"No rows could be read in it{f' at {fixes.rows}' if fixes.rows else ''}.")
    # An empty list is taken for the rows only if no other list could be them.
    rows = table and (table.rows or [row for it in _other_lists(table) if not fixes.rows for row in it.rows])
    if table is None or (rows and expected and all(map(expected.isdisjoint, rows))):
        raise CannotApply(f"It has no rows with {' or '.join(sorted(expected)) or 'fields'}.")
    return table


def _other_lists(table: Table) -> list[Table]:
    lists = () if table.is_single else tables_in(table.data)
    return [it for it in lists if it.rows and it.path != table.path and not any(map(is_about_paging, it.path))]


def _note_other_lists(request: Request, table: Table, calls: Calls, done: str) -> None:
    """Unless an editor said where the rows are, a second list with the same fields may be rows too."""
    for other in _other_lists(table) if table.rows and not request.fixes.rows else ():
        if other.rows[0].keys() == table.rows[0].keys():
            calls.gaps.add(f"The upstream's list {'.'.join(other.path)} was not {done}.")


async def _search(request: Request, first: Table, has_more: bool | None, calls: Calls) -> Json:
    """Conditions on the rows' own fields go first, so that only rows that may match are expanded."""
    fixes, gaps = request.fixes, calls.gaps
    early = [condition for condition in request.conditions if condition.needs not in fixes.added_fields]
    _note_other_lists(request, first, calls, "searched")
    if fixes.pages:
        read, rows, unread = await _walk(request, fixes.pages, first, has_more, early, calls)
    else:
        read, rows = first.rows, await asyncio.to_thread(_candidates, request, first.rows, early)
        is_paged = any(map(PAGING_PARAMETER.search, parameters_of(request.tool.original["inputSchema"])))
        unread = "Only this page of the upstream's list was searched." if is_paged or has_more else None
    absent = next((it.needs for it in early if it.needs and not any(it.needs in row for row in read)), None)
    if read and absent and not (unread and fixes.pages):  # Pages that are still to come may have it.
        raise CannotApply(f"None of its {len(read):,} rows has the field {absent}, so they cannot be filtered by it.")

    rows = await expand(fixes, request.arguments, rows, calls)
    matched, undecided = await asyncio.to_thread(_sorted_out, request, rows)
    if undecided:
        gaps.add(f"The rows under undecided ({len(undecided):,}) could not be checked, and may match too.")
    if unread:
        gaps.add(unread)
    gaps.are_told = True
    answer: Json = {"complete": not gaps, **({"note": str(gaps)} if gaps else {})}
    answer |= {"searched": len(read), "matched": len(matched), "rows": _shown(request, matched)}
    return answer | ({"undecided": _shown(request, undecided)} if undecided else {})


def _sorted_out(request: Request, rows: list[Json]) -> tuple[list[Json], list[Json]]:
    """The rows that match and those that may, as `select` leaves them."""
    _require_fields(request, rows)
    fixes, is_late = request.fixes, bool(request.where(is_added=True))
    rows = _wanted(request, rows, is_added=True)
    verdicts = [verdict(row, request.conditions, fixes.added_fields) for row in rows]
    verdicts = [None if it and is_late and ROW_ERROR in row else it for row, it in zip(rows, verdicts, strict=True)]
    sure, unsure = ([row for row, it in zip(rows, verdicts, strict=True) if it is one] for one in (True, None))
    matched, unread = containing(selected(fixes, sure), request.narrowing.get("contains"))
    return matched, [*selected(fixes, unsure), *unread]


async def _walk(
    request: Request, pages: Pages, table: Table, has_more: bool | None, conditions: list[RowCondition], calls: Calls
) -> tuple[list[Json], list[Json], str | None]:
    """The rows that were read, those of them that may match, and what the agent must know of the rest."""
    walk = Walk(pages, request.arguments)
    read: list[Json] = []
    rows: list[Json] = []
    room = min((expansion.max_rows for expansion in request.fixes.expansions), default=None)
    while True:
        position = replace(walk)
        fresh = await asyncio.to_thread(walk.read, table)
        found = await asyncio.to_thread(_candidates, request, fresh, conditions)
        if room and rows and len(rows) + len(found) > room:
            return read, rows, position.gap  # This page is left whole for the next call.
        read, rows = read + fresh, rows + found
        if walk.arguments is None or walk.count >= pages.max_pages:
            return read, rows, walk.gap or (UPSTREAM_HAS_MORE if has_more else None)
        try:
            reply = await calls.make_page(request.tool.key, walk.arguments)
            table, has_more = reply.page_like(table), reply.has_more
        except InnerFailure as failure:
            return read, rows, f"Page {walk.count + 1} could not be read: {failure} {walk.gap}"


def _candidates(request: Request, rows: list[Json], conditions: list[RowCondition]) -> list[Json]:
    return [row for row in _wanted(request, rows, is_added=False) if verdict(row, conditions) is not False]


def _wanted(request: Request, rows: list[Json], *, is_added: bool) -> list[Json]:
    """`where` sees the rows as the agent would, so that it tells nothing of a field that `select` hides."""
    if not (where := request.where(is_added=is_added)):
        return rows
    seen = selected(request.fixes, rows)
    kept = set(map(id, only(seen, where)))
    return [row for row, it in zip(rows, seen, strict=True) if id(it) in kept or (is_added and ROW_ERROR in row)]


def _shown(request: Request, rows: list[Json]) -> list[Json]:
    fields, held_back = request.narrowing.get("fields") or ["*"], request.fixes.on_request
    if fields == ["*"] and not held_back:
        return rows
    usual = dict.fromkeys(name for row in rows for name in row if name not in held_back) if "*" in fields else {}
    return with_fields(rows, [*usual, *(path for path in fields if path != "*")])


def _require_fields(request: Request, rows: list[Json]) -> None:
    """Asked of all rows, before any are filtered out: those that match may happen to lack a field."""
    if fields := [path for path in request.narrowing.get("fields", ()) if path != "*"]:
        require_known(selected(request.fixes, rows), "fields", fields)

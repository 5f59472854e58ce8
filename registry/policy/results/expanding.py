"""Adds fields from a detail tool to each row. A row that fails is marked, and never fails the others."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from typing import Any

from registry.policy.results.fixes import CannotApply, Expansion, Fixes, Pages
from registry.policy.results.forms.lines import says_nothing
from registry.policy.results.forms.reading import as_data, record_in, text_in, text_of_result
from registry.policy.results.page_walk import Walk, first_arguments
from registry.policy.results.paths import first_field, pick
from registry.policy.results.replies import Calls, InnerFailure
from registry.policy.results.rows import find_table
from registry.policy.results.selecting import ROW_ERROR, ROW_INCOMPLETE
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, dumps

_UNREAD = "some of its lines could not be read as rows."


@dataclass(frozen=True)
class _Detail:
    fields: Json = field(default_factory=dict)
    failure: str | None = None
    """Why there are no fields."""
    gap: str | None = None
    """Why they may rest on only part of the detail."""
    lacks: frozenset[str] = frozenset()
    """The fields that it has no place for, as opposed to a place that is empty."""
    misfits: frozenset[str] = frozenset()
    """The fields whose path is for a list where it is a record, or the other way round."""


async def expand(fixes: Fixes, arguments: Json, rows: list[Json], calls: Calls) -> list[Json]:
    """In order, so that a later expansion may join on a field that an earlier one added."""
    for expansion in fixes.expansions:
        schema = calls.served(expansion.tool).definition["inputSchema"]
        known = parameters_of(schema)
        shared = {name: arguments[name] for name in schema.get("required", ()) if name in arguments}
        wanted: dict[str, Json] = {}
        marks: list[str | _Detail] = []
        for row in rows:
            joined = {name: _typed(pick(path, row), known.get(name, {})) for name, path in expansion.join.items()}
            mark = dumps(joined)
            if missing := next((expansion.join[name] for name, value in joined.items() if value is None), None):
                marks.append(_unfetched(expansion, f"the row has no {missing}.", calls))
            elif mark not in wanted and len(wanted) >= expansion.max_rows:
                marks.append(_unfetched(expansion, f"one call expands at most {expansion.max_rows:,} rows.", calls))
            else:
                wanted[mark] = shared | joined
                marks.append(mark)
        fetched = await asyncio.gather(*(_fetch(expansion, it, calls) for it in wanted.values()))
        _require_fields(expansion, fetched)
        fetched = [_misfit(expansion, it, calls) if it.misfits else it for it in fetched]
        details = dict(zip(wanted, fetched, strict=True))
        outcomes = (details[it] if isinstance(it, str) else it for it in marks)
        rows = [_joined(expansion, row, outcome) for row, outcome in zip(rows, outcomes, strict=True)]
    return rows


def _typed(value: Any, parameter: Json) -> Any:
    """A row may give as a number what the detail tool takes as text, or the other way round."""
    kind = parameter.get("type")
    if kind == "string" and type(value) is int:
        return str(value)
    if kind in ("integer", "number") and isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,30}", value):
        return int(value)
    return value


def _unfetched(expansion: Expansion, why: str, calls: Calls, lacks: frozenset[str] = frozenset()) -> _Detail:
    calls.gaps.add(f"Some rows lack {', '.join(expansion.fields)}: {why}")
    return _Detail(failure=why, lacks=lacks)


async def _fetch(expansion: Expansion, arguments: Json, calls: Calls) -> _Detail:
    try:
        if pages := calls.served(expansion.tool).tool.policy.pages:
            data, gap = await _all_pages(expansion.tool, pages, arguments, calls)
        else:
            reply = await calls.make(expansion.tool, arguments)
            data, gap = [] if reply.is_empty else reply.data, reply.gap
            if (text := text_in(text_of_result(reply.result) if data is None else data)) and not reply.is_empty:
                detail = await asyncio.to_thread(_of_text, expansion, text, data, gap)
                if detail.gap == _UNREAD:
                    calls.gaps.add_partial(calls.served(expansion.tool).tool.name, _UNREAD)
                return detail
    except InnerFailure as failure:
        return _Detail(failure=str(failure))
    if data is None:
        return _unfetched(expansion, "the detail has no data or text.", calls, frozenset(expansion.fields))
    return _picked(expansion, data, gap)


def _of_text(expansion: Expansion, text: str, wrapper: Any, gap: str | None) -> _Detail:
    """Paths pick from what the text spells, and "@" is all of it."""
    found = record_in(text)
    read = found.data
    if found.strays and any(path != "@" and path not in (wrapper or ()) for path in expansion.fields.values()):
        gap = gap or _UNREAD
    detail = _picked(expansion, (wrapper or {}) | read if isinstance(read, dict) else read, gap)
    whole = {name: as_data(wrapper or text) for name, path in expansion.fields.items() if path == "@"}
    wrapped = {name: text for name, path in expansion.fields.items() if path in (wrapper or ())}
    misfits = frozenset() if says_nothing(text) else detail.misfits.difference(wrapped)
    return replace(detail, fields=detail.fields | wrapped | whole, misfits=misfits)


def _picked(expansion: Expansion, data: Any, gap: str | None) -> _Detail:
    fields = {name: pick(path, data) for name, path in expansion.fields.items()}
    starts = {name: first_field(path) for name, path in expansion.fields.items() if fields[name] is None}
    lacks = (name for name, start in starts.items() if start and isinstance(data, dict) and start not in data)
    if isinstance(data, list):
        misfits = [name for name, start in starts.items() if start]
    else:
        misfits = [name for name in starts if expansion.fields[name].startswith("[")]
    return _Detail(fields, gap=gap, lacks=frozenset(lacks), misfits=frozenset(misfits if data else ()))


def _misfit(expansion: Expansion, detail: _Detail, calls: Calls) -> _Detail:
    """Such as an apology in prose where a list should be, which must not pass for an empty list."""
    paths = " or ".join(path for name, path in expansion.fields.items() if name in detail.misfits)
    return _unfetched(expansion, f"the detail is in a form that {paths} does not fit.", calls)


async def _all_pages(key: str, pages: Pages, arguments: Json, calls: Calls) -> tuple[Any, str | None]:
    """The detail with the rows of all its pages, and why some may be missing."""
    tool, walk = calls.served(key).tool, Walk(pages, asked := first_arguments(pages, arguments))
    try:
        reply = await calls.make_page(key, asked)
    except InnerFailure as failure:
        calls.gaps.add(f"A call to {tool.name} failed: {failure}")
        raise
    data, gap = [] if reply.is_empty else reply.data, reply.gap
    if (table := find_table(data, at=tool.policy.rows)) and not table.is_single:
        rows = walk.read(table)
        try:
            while walk.arguments is not None and reply.has_more is not False and walk.count < pages.max_pages:
                reply = await calls.make_page(key, walk.arguments)
                rows += walk.read(reply.page_like(table))
            is_whole = reply.has_more is False or not (reply.has_more or walk.gap)
            gap = None if is_whole else f"only {len(rows):,} of its rows were read."
        except InnerFailure as failure:
            gap = f"its page {walk.count + 1} could not be read: {failure}"
        data = table.with_rows(rows)
    if gap:
        calls.gaps.add_partial(tool.name, gap)
    return data, gap


def _require_fields(expansion: Expansion, details: list[_Detail]) -> None:
    """One detail may leave out a field that is empty. When all lack every field, they are not what the fix expects."""
    if details and all(detail.lacks == expansion.fields.keys() for detail in details):
        why = details[0].failure or f"no detail has {' or '.join(expansion.fields.values())}."
        raise CannotApply(f"{', '.join(expansion.fields)} could not be added: {why}")


def _joined(expansion: Expansion, row: Json, detail: _Detail) -> Json:
    if detail.failure:
        error = f"{row.get(ROW_ERROR, '')} {', '.join(expansion.fields)} could not be fetched: {detail.failure}"
        return {name: value for name, value in row.items() if name not in expansion.fields} | {ROW_ERROR: error.strip()}
    if detail.gap:
        partial = {**row.get(ROW_INCOMPLETE, {}), **dict.fromkeys(expansion.fields, detail.gap)}
        return row | detail.fields | {ROW_INCOMPLETE: partial}
    return row | detail.fields

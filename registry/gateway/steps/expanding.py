"""Adds fields from a detail tool to each row. A row that fails is marked, and never fails the others."""

import asyncio
import re
from typing import Any

from registry.gateway.steps.inner_calls import InnerCalls, InnerFailure
from registry.policy.results.fixes import Expansion, Fixes
from registry.policy.results.paths import pick
from registry.policy.results.rows import data_of
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, dumps

ROW_ERROR = "_error"


async def expand(fixes: Fixes, arguments: Json, rows: list[Json], calls: InnerCalls) -> list[Json]:
    """In order, so that a later expansion may join on a field that an earlier one added."""
    for expansion in fixes.expansions:
        schema = calls.served(expansion.tool).definition["inputSchema"]
        known = parameters_of(schema)
        shared = {name: arguments[name] for name in schema.get("required", ()) if name in arguments}
        fetches: dict[str, asyncio.Task[Json | str]] = {}
        awaited: list[asyncio.Task[Json | str] | str] = []
        for row in rows:
            joined = {name: _typed(pick(path, row), known.get(name, {})) for name, path in expansion.join.items()}
            mark = dumps(joined)
            if missing := next((expansion.join[name] for name, value in joined.items() if value is None), None):
                awaited.append(f"the row has no {missing}.")
            elif mark not in fetches and len(fetches) >= expansion.max_rows:
                awaited.append(f"one call expands at most {expansion.max_rows:,} rows.")
            else:
                if mark not in fetches:
                    fetches[mark] = asyncio.create_task(_fetch(expansion, shared | joined, calls))
                awaited.append(fetches[mark])
        await asyncio.gather(*fetches.values())
        outcomes = (it if isinstance(it, str) else it.result() for it in awaited)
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


async def _fetch(expansion: Expansion, arguments: Json, calls: InnerCalls) -> Json | str:
    """The new fields, or why there are none."""
    try:
        result = await calls.make(expansion.tool, arguments)
    except InnerFailure as failure:
        return str(failure)
    return await asyncio.to_thread(_fields, expansion, result)


def _fields(expansion: Expansion, result: Json) -> Json | str:
    detail = data_of(result)
    if detail is None:
        return "the detail is not JSON."
    return {name: pick(path, detail) for name, path in expansion.fields.items()}


def _joined(expansion: Expansion, row: Json, outcome: Json | str) -> Json:
    if isinstance(outcome, dict):
        return row | outcome
    error = f"{row.get(ROW_ERROR, '')} {', '.join(expansion.fields)} could not be fetched: {outcome}".strip()
    return {name: value for name, value in row.items() if name not in expansion.fields} | {ROW_ERROR: error}

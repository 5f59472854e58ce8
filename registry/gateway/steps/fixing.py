"""The step that fixes a result: it walks pages, expands and filters rows, selects fields, and names the viewer."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.steps.ending import Run
from registry.gateway.steps.expanding import ROW_ERROR, expand
from registry.gateway.steps.inner_calls import InnerCalls, InnerFailure
from registry.gateway.steps.screening import Order
from registry.models import Outcome
from registry.policy.errors import Invalid
from registry.policy.results.fixes import Fixes, Pages
from registry.policy.results.page_walk import PAGING_PARAMETER, Walk, first_arguments
from registry.policy.results.paths import pick
from registry.policy.results.row_filters import ME, RowCondition, Unidentified, conditions_of
from registry.policy.results.rows import Table, data_of, find_table, with_data
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.served import ServedTool


@dataclass(frozen=True)
class Plan:
    served: ServedTool
    order: Order
    """What the upstream is asked, which is never our own parameters."""
    conditions: list[RowCondition]

    @property
    def fixes(self) -> Fixes:
        return self.served.fixes


def plan_fixes(attempt: Attempt, served: ServedTool, order: Order) -> Plan | None:
    fixes = served.fixes
    if not fixes or order.is_dry_run or attempt.parent:
        return None
    account = attempt.caller.account_in(served.tool.upstream)
    try:
        conditions = conditions_of(fixes, order.arguments, account.handle if account else None)
    except Invalid as error:
        raise Refusal(Outcome.INVALID_ARGUMENTS, f"{served.tool.name} was not run. {error}") from None
    except Unidentified:
        raise Refusal(
            Outcome.INVALID_ARGUMENTS,
            f'Who "{ME}" is in {served.tool.upstream} is not on record. Do not guess: ask the user for their exact '
            "name there, or to have an admin add it.",
        ) from None
    arguments = {name: value for name, value in order.arguments.items() if name not in fixes.added_parameters}
    if conditions and fixes.pages:
        arguments = first_arguments(fixes.pages, arguments)
    return Plan(served, replace(order, arguments=arguments), conditions)


async def apply_fixes(attempt: Attempt, plan: Plan, result: Json, run: Run) -> Json:
    if result.get("isError"):
        return result
    calls = InnerCalls(attempt, run)
    fixes, original = plan.fixes, await asyncio.to_thread(data_of, result)
    data, table = original, _table(fixes, original) if fixes.changes_rows else None
    if plan.conditions:
        data = await _search(plan, _require(table, result), calls)
    elif table:
        rows = await expand(fixes, plan.order.arguments, table.rows, calls)
        data = table.with_rows(_selected(fixes, rows))
    if fixes.viewer:
        viewer = {"viewer": _viewer(attempt, plan.served.tool.upstream)}
        if not isinstance(data, dict | list) or (isinstance(data, dict) and "viewer" in data):
            result = result if data is original else with_data(result, data)
            return {**result, "content": [*result.get("content", ()), {"type": "text", "text": dumps(viewer)}]}
        data = viewer | (data if isinstance(data, dict) else {"rows": data})
    if data is original:
        return result
    return await asyncio.to_thread(with_data, result, data, keep_notes=not (plan.conditions and fixes.pages))


def _table(fixes: Fixes, data: Any) -> Table | None:
    return find_table(data, at=fixes.rows, expecting=fixes.expected_fields)


def _is_empty(result: Json) -> bool:
    """How some upstreams say that there are no rows."""
    texts = [block.get("text") for block in result.get("content", ()) if isinstance(block, dict)]
    return all(text in ("", "null", "[]") for text in texts) if texts else not result.get("structuredContent")


def _require(table: Table | None, result: Json) -> Table:
    if table is None and not _is_empty(result):
        message = "The upstream's answer has no rows that can be filtered. Call again without the filter."
        raise Refusal(Outcome.ERROR, message)
    return table or Table([], (), [])


async def _search(plan: Plan, first: Table, calls: InnerCalls) -> Json:
    """Conditions on the rows' own fields go first, so that only rows that may match are expanded."""
    fixes = plan.fixes
    late = [condition for condition in plan.conditions if condition.needs in fixes.added_fields]
    early = [condition for condition in plan.conditions if condition not in late]
    if fixes.pages:
        rows, searched, gaps = await _walk(plan, fixes.pages, first, early, calls)
    else:
        rows, searched, gaps = await asyncio.to_thread(_matching, first.rows, early), len(first.rows), []
        if any(map(PAGING_PARAMETER.search, parameters_of(plan.served.tool.original["inputSchema"]))):
            gaps.append("Only this page of the upstream's list was searched.")

    rows = await expand(fixes, plan.order.arguments, rows, calls)
    undecided = [row for row in rows if any(condition.needs not in row for condition in late)]
    rows = _matching([row for row in rows if all(condition.needs in row for condition in late)], late)
    if undecided:
        gaps.append(f"The rows under undecided ({len(undecided):,}) could not be checked, and may match too.")
    answer: Json = {"complete": not gaps, **({"note": " ".join(gaps)} if gaps else {})}
    answer |= {"searched": searched, "matched": len(rows), "rows": _selected(fixes, rows)}
    return answer | ({"undecided": _selected(fixes, undecided)} if undecided else {})


async def _walk(
    plan: Plan, pages: Pages, table: Table, conditions: list[RowCondition], calls: InnerCalls
) -> tuple[list[Json], int, list[str]]:
    walk, searched = Walk(pages, plan.order.arguments), 0
    rows: list[Json] = []
    room = min((expansion.max_rows for expansion in plan.fixes.expansions), default=None)
    while True:
        position = replace(walk)
        fresh = await asyncio.to_thread(walk.read, table)
        found = await asyncio.to_thread(_matching, fresh, conditions)
        if room and rows and len(rows) + len(found) > room:
            return rows, searched, [position.gap or ""]  # This page is left whole for the next call.
        rows, searched = rows + found, searched + len(fresh)
        if walk.arguments is None or walk.count >= pages.max_pages:
            return rows, searched, [walk.gap] if walk.gap else []
        try:
            result = await calls.make(plan.served.tool.key, walk.arguments)
            data = await asyncio.to_thread(data_of, result)
            table = _require(Table.at(data, table.path), result)
        except (InnerFailure, Refusal) as failure:
            cause = failure if isinstance(failure, InnerFailure) else "it has no rows."
            return rows, searched, [f"Page {walk.count + 1} could not be read: {cause}", walk.gap or ""]


def _matching(rows: list[Json], conditions: list[RowCondition]) -> list[Json]:
    return [row for row in rows if all(condition.admits(row) for condition in conditions)]


def _selected(fixes: Fixes, rows: list[Json]) -> list[Json]:
    if not fixes.select:
        return rows
    added = [*fixes.added_fields, ROW_ERROR]
    own = [path for path in fixes.select if path not in added]
    return [
        {path: pick(path, row) for path in own} | {name: row[name] for name in added if name in row} for row in rows
    ]


def _viewer(attempt: Attempt, upstream: str) -> Json:
    caller = attempt.caller
    account, name = caller.account_in(upstream), caller.identity("name")
    if account is None:
        note = f"Their identity in {upstream} is not on record. Do not match rows by this name; ask them."
        return {"id": None, "name": name, "role": caller.role, "note": note}
    return {"id": account.handle, "name": account.name or name, "role": caller.role}

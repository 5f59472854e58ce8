"""The step that fixes a result: it walks pages, expands and filters rows, selects fields, and names the viewer."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.outbound import sized
from registry.gateway.steps.ending import Run
from registry.gateway.steps.expanding import expand
from registry.gateway.steps.inner_calls import InnerCalls, InnerFailure
from registry.gateway.steps.screening import Order
from registry.models import Outcome
from registry.policy.errors import Invalid
from registry.policy.results.completeness import is_about_paging, more_follows
from registry.policy.results.fixed_tools import selection_of
from registry.policy.results.fixes import CannotApply, Fixes, Pages
from registry.policy.results.notices import with_notice
from registry.policy.results.page_walk import PAGING_PARAMETER, Walk, first_arguments
from registry.policy.results.row_filters import ME, RowCondition, Unidentified, conditions_of, verdict
from registry.policy.results.rows import Table, data_of, find_table, is_empty, tables_in, with_data
from registry.policy.results.selecting import selected, selected_data, without_retellings
from registry.policy.results.shaping import result_tokens
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.served import ServedTool

_NO_ROWS = Table([], (), [])
_UPSTREAM_HAS_MORE = "The upstream has more rows than it sent."


@dataclass(frozen=True)
class Plan:
    fixes: Fixes
    order: Order
    """What the upstream is asked, which is never our own parameters."""
    conditions: list[RowCondition]


def plan_fixes(attempt: Attempt, served: ServedTool, order: Order) -> Plan | None:
    # A dry run is answered by its previewer, and must show no more than a call to that would.
    fixes = selection_of(order.tool) if order.is_dry_run else served.fixes
    if not fixes or attempt.is_raw:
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
    return Plan(fixes, replace(order, arguments=arguments), conditions)


async def apply_fixes(attempt: Attempt, plan: Plan, result: Json, run: Run) -> Json:
    """Rows that a fix cannot be applied to are withheld: the description promises the agent that it was."""
    if result.get("isError"):
        return result
    fixes, original = plan.fixes, await sized(result, lambda: data_of(result))
    try:
        data = await _fixed(plan, result, original, InnerCalls(attempt, run, raw=True))
    except CannotApply as error:
        raise Refusal(
            Outcome.ERROR,
            f"{plan.order.tool.name} ran, but its answer is withheld. {error} The same call will fail again. "
            "Tell the user that an editor should check this tool's result fixes.",
        ) from None
    viewer = {"viewer": _viewer(attempt, plan.order.tool.upstream)} if fixes.viewer else None
    if viewer and (isinstance(data, list) or (isinstance(data, dict) and "viewer" not in data)):
        data, viewer = viewer | (data if isinstance(data, dict) else {"rows": data}), None
    if data is not original:
        result = await asyncio.to_thread(_rewritten, attempt, plan, result, original, data)
    return with_notice(result, dumps(viewer)) if viewer else result


async def _fixed(plan: Plan, result: Json, data: Any, calls: InnerCalls) -> Any:
    fixes = plan.fixes
    if not (plan.conditions or fixes.expansions or fixes.selects):
        return data
    table = _table(fixes, result, data)
    if plan.conditions:
        return await _search(plan, table, more_follows(result, data, plan.order.arguments), calls)
    if table is _NO_ROWS:
        return data
    if fixes.expansions:
        _note_other_lists(plan, table, calls, "expanded")
    return selected_data(fixes, table, await expand(fixes, plan.order.arguments, table.rows, calls))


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


def _note_other_lists(plan: Plan, table: Table, calls: InnerCalls, done: str) -> None:
    """Unless an editor said where the rows are, a second list with the same fields may be rows too."""
    for other in _other_lists(table) if table.rows and not plan.fixes.rows else ():
        if other.rows[0].keys() == table.rows[0].keys():
            calls.gaps.add(f"The upstream's list {'.'.join(other.path)} was not {done}.")


def _rewritten(attempt: Attempt, plan: Plan, result: Json, original: Any, data: Any) -> Json:
    kept = without_retellings(result, original, data) if plan.fixes.selects else result
    keep_notes = not (plan.conditions and plan.fixes.pages)
    changed = with_data(kept, data, keep_notes=keep_notes)
    if not plan.conditions:
        arguments = plan.order.arguments
        if more_follows(result, original, arguments) and not more_follows(changed, data, arguments):
            attempt.gaps.add(_UPSTREAM_HAS_MORE)  # It said so in a part that is not passed on.
        return changed
    limit = plan.order.tool.policy.max_result_tokens
    if limit and not attempt.parent and data["complete"] and result_tokens(changed) > limit:
        attempt.gaps.add("Not all matches fit in one result.")
        return with_data(kept, {**data, "complete": False}, keep_notes=keep_notes)
    return changed


async def _search(plan: Plan, first: Table, has_more: bool | None, calls: InnerCalls) -> Json:
    """Conditions on the rows' own fields go first, so that only rows that may match are expanded."""
    fixes, gaps = plan.fixes, calls.gaps
    early = [condition for condition in plan.conditions if condition.needs not in fixes.added_fields]
    _note_other_lists(plan, first, calls, "searched")
    if fixes.pages:
        read, rows, unread = await _walk(plan, fixes.pages, first, has_more, early, calls)
    else:
        read, rows = first.rows, await asyncio.to_thread(_candidates, first.rows, early)
        is_paged = any(map(PAGING_PARAMETER.search, parameters_of(plan.order.tool.original["inputSchema"])))
        unread = "Only this page of the upstream's list was searched." if is_paged or has_more else None
    absent = next((it.needs for it in early if it.needs and not any(it.needs in row for row in read)), None)
    if read and absent and not (unread and fixes.pages):  # Pages that are still to come may have it.
        raise CannotApply(f"None of its {len(read):,} rows has the field {absent}, so they cannot be filtered by it.")

    rows = await expand(fixes, plan.order.arguments, rows, calls)
    verdicts = await asyncio.to_thread(lambda: [verdict(row, plan.conditions, fixes.added_fields) for row in rows])
    matched, undecided = ([row for row, it in zip(rows, verdicts, strict=True) if it is one] for one in (True, None))
    if undecided:
        gaps.add(f"The rows under undecided ({len(undecided):,}) could not be checked, and may match too.")
    if unread:
        gaps.add(unread)
    gaps.are_told = True
    answer: Json = {"complete": not gaps, **({"note": str(gaps)} if gaps else {})}
    answer |= {"searched": len(read), "matched": len(matched), "rows": selected(fixes, matched)}
    return answer | ({"undecided": selected(fixes, undecided)} if undecided else {})


async def _walk(
    plan: Plan, pages: Pages, table: Table, has_more: bool | None, conditions: list[RowCondition], calls: InnerCalls
) -> tuple[list[Json], list[Json], str | None]:
    """The rows that were read, those of them that may match, and what the agent must know of the rest."""
    walk = Walk(pages, plan.order.arguments)
    read: list[Json] = []
    rows: list[Json] = []
    room = min((expansion.max_rows for expansion in plan.fixes.expansions), default=None)
    while True:
        position = replace(walk)
        fresh = await asyncio.to_thread(walk.read, table)
        found = await asyncio.to_thread(_candidates, fresh, conditions)
        if room and rows and len(rows) + len(found) > room:
            return read, rows, position.gap  # This page is left whole for the next call.
        read, rows = read + fresh, rows + found
        if walk.arguments is None or walk.count >= pages.max_pages:
            return read, rows, walk.gap or (_UPSTREAM_HAS_MORE if has_more else None)
        try:
            reply = await calls.make_page(plan.order.tool.key, walk.arguments)
            table, has_more = reply.page_like(table), reply.has_more
        except InnerFailure as failure:
            return read, rows, f"Page {walk.count + 1} could not be read: {failure} {walk.gap}"


def _candidates(rows: list[Json], conditions: list[RowCondition]) -> list[Json]:
    return [row for row in rows if verdict(row, conditions) is not False]


def _viewer(attempt: Attempt, upstream: str) -> Json:
    caller = attempt.caller
    account, name = caller.account_in(upstream), caller.identity("name")
    if account is None:
        note = f"Their identity in {upstream} is not on record. Do not match rows by this name; ask them."
        return {"id": None, "name": name, "role": caller.role, "note": note}
    return {"id": account.handle, "name": account.name or name, "role": caller.role}

"""The step that fixes a result: it walks pages, expands and filters rows, selects fields, and names the viewer."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.outbound import sized
from registry.gateway.steps.ending import Run
from registry.gateway.steps.inner_calls import InnerCalls
from registry.models import Outcome
from registry.policy.errors import Invalid
from registry.policy.results.completeness import more_follows
from registry.policy.results.fixed_tools import selection_of
from registry.policy.results.fixes import CannotApply
from registry.policy.results.narrowing import UnknownField
from registry.policy.results.notices import with_notice
from registry.policy.results.row_filters import ME, Unidentified
from registry.policy.results.rows import data_of, with_data
from registry.policy.results.searching import UPSTREAM_HAS_MORE, Request, fixed_data
from registry.policy.results.selecting import without_retellings
from registry.policy.results.shaping import result_tokens
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.orders import Order
from registry.policy.tools.served import ServedTool


@dataclass(frozen=True)
class Plan:
    request: Request
    order: Order
    """With the request's arguments."""


def plan_fixes(attempt: Attempt, served: ServedTool, order: Order) -> Plan | None:
    # A dry run is answered by its previewer, and must show no more than a call to that would.
    fixes = selection_of(order.tool) if order.is_dry_run else served.fixes
    if not fixes or attempt.is_raw:
        return None
    account = attempt.caller.account_in(served.tool.upstream)
    try:
        request = Request.of(order.tool, fixes, order.arguments, account.handle if account else None)
    except Invalid as error:
        raise Refusal(Outcome.INVALID_ARGUMENTS, f"{served.tool.name} was not run. {error}") from None
    except Unidentified:
        raise Refusal(
            Outcome.INVALID_ARGUMENTS,
            f'Who "{ME}" is in {served.tool.upstream} is not on record. Do not guess: ask the user for their exact '
            "name there, or to have an admin add it.",
        ) from None
    return Plan(request, replace(order, arguments=request.arguments))


async def apply_fixes(attempt: Attempt, plan: Plan, result: Json, run: Run) -> Json:
    """Rows that a fix cannot be applied to are withheld: the description promises the agent that it was."""
    if result.get("isError"):
        return result
    sent, fixes = result, plan.request.fixes
    read = await sized(sent, lambda: plan.request.readable(sent))
    result = read.result
    original = await sized(result, lambda: data_of(result))
    try:
        data = await fixed_data(plan.request, read, original, InnerCalls(attempt, run, raw=True))
    except UnknownField as error:
        raise Refusal(
            Outcome.INVALID_ARGUMENTS, f"{plan.order.tool.name} ran, but could not be narrowed. {error}"
        ) from None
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
        result = await asyncio.to_thread(_rewritten, attempt, plan, result, original, data, was_text=result is not sent)
    return with_notice(result, dumps(viewer)) if viewer else result


def _rewritten(attempt: Attempt, plan: Plan, result: Json, original: Any, data: Any, *, was_text: bool) -> Json:
    kept = without_retellings(result, original, data, was_text=was_text) if plan.request.fixes.selects else result
    keep_notes = not plan.request.walks
    changed = with_data(kept, data, keep_notes=keep_notes)
    if not plan.request.searches:
        arguments = plan.order.arguments
        if more_follows(result, original, arguments) and not more_follows(changed, data, arguments):
            attempt.gaps.add(UPSTREAM_HAS_MORE)  # It said so in a part that is not passed on.
        return changed
    limit = plan.order.tool.policy.max_result_tokens
    if limit and not attempt.parent and data["complete"] and result_tokens(changed) > limit:
        attempt.gaps.add("Not all matches fit in one result.")
        return with_data(kept, {**data, "complete": False}, keep_notes=keep_notes)
    return changed


def _viewer(attempt: Attempt, upstream: str) -> Json:
    caller = attempt.caller
    account, name = caller.account_in(upstream), caller.identity("name", upstream)
    if account is None:
        note = f"Their identity in {upstream} is not on record. Do not match rows by this name; ask them."
        return {"id": None, "name": name, "role": caller.role, "note": note}
    return {"id": account.handle, "name": account.name or name, "role": caller.role}

"""The one path to an upstream, for tools, resources, prompts, inner calls, dry runs and trials. Any step may refuse."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from registry.gateway.attempt import Attempt, Refusal, StartOver
from registry.gateway.builtins.handlers import call_built_in, spend_on
from registry.gateway.builtins.scripts import call_script
from registry.gateway.builtins.search import unwrap
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.capping import cap
from registry.gateway.steps.ending import Ending, Run, ending_of, failed, refused, shape, with_warnings
from registry.gateway.steps.fixing import apply_fixes, plan_fixes
from registry.gateway.steps.forwarding import call_upstream, require_connection
from registry.gateway.steps.gate import gate
from registry.gateway.steps.ledger import admit, settle
from registry.gateway.steps.masks import choose_masks, filter_result
from registry.gateway.steps.rounds import resume
from registry.gateway.steps.rules import check_rules
from registry.gateway.steps.screening import (
    check_block,
    reauthenticate,
    require_plain_read,
    require_run,
    resolve,
    validate,
)
from registry.models import Block, Outcome
from registry.policy.text.jsontext import Json
from registry.policy.tools.orders import Order
from registry.policy.upstreams.relays import is_question


async def _steps(runtime: Runtime, attempt: Attempt) -> Ending:
    run = partial(run_call, runtime)
    check_block(attempt, Block.Kind.AGENT, attempt.caller.name)
    served = unwrap(attempt, require_plain_read(attempt, resolve(attempt)))
    require_run(attempt)
    attempt.arguments = served.tool.with_own_names(attempt.arguments)
    try:
        order = validate(attempt, served)
        plan = plan_fixes(attempt, served, order)
        await check_rules(runtime.database, attempt, served, order)
    except Refusal:
        await admit(runtime.database, attempt, spend={})  # It costs nothing, but the loop rules must see it.
        raise
    choose_masks(attempt, served, order)
    await require_connection(attempt, served.tool)
    resume(attempt)
    if replay := await gate(runtime, attempt, order, run):
        return ending_of(attempt, replay)
    await admit(runtime.database, attempt, spend_on(attempt, served.tool, order))
    result = await _carry_out(runtime, attempt, plan.order if plan else order, run)
    if is_question(result):
        return ending_of(attempt, result)
    result = await filter_result(attempt, order, result)
    if plan:
        result = await apply_fixes(attempt, plan, result, run)
    result = await cap(runtime.database, attempt, served, result)
    return await shape(attempt, result)


def _carry_out(runtime: Runtime, attempt: Attempt, order: Order, run: Run) -> Awaitable[Json]:
    if order.tool.runs_a_script:
        return call_script(runtime, attempt, order, run)
    return (call_built_in if order.tool.is_built_in else call_upstream)(runtime, attempt, order)


async def run_call(runtime: Runtime, attempt: Attempt) -> Ending:
    """Whatever goes wrong, the call is settled, and its ending says whether it may have run."""
    try:
        while True:
            try:
                ending = await _steps(runtime, attempt)
                break
            except StartOver:
                await reauthenticate(runtime.view, attempt)
    except Refusal as refusal:
        ending = refused(refusal)
    except Exception as error:
        ending = failed(attempt, error)
    except asyncio.CancelledError:
        cut_short = Refusal(Outcome.UNKNOWN, "The gateway stopped the call before it ended.")
        await asyncio.shield(settle(runtime.database, attempt, refused(cut_short)))
        raise
    ending.call_id, warnings = await settle(runtime.database, attempt, ending)
    attempt.root.warnings += warnings
    return with_warnings(attempt, ending)

"""The one path of every call, after the endpoint has authenticated it. Any step may refuse."""

from dataclasses import dataclass
from functools import partial

from registry.gateway.attempt import Attempt, Refusal, StartOver
from registry.gateway.builtins.handlers import HANDLERS, call_built_in
from registry.gateway.builtins.search import unwrap
from registry.gateway.protocol.rounds import resume
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.fixing import apply_fixes, plan_fixes
from registry.gateway.steps.forwarding import (
    Ending,
    call_upstream,
    ending_of,
    refused,
    require_connection,
    shape,
    with_warnings,
)
from registry.gateway.steps.gate import gate
from registry.gateway.steps.inner_calls import InnerCalls
from registry.gateway.steps.ledger import admit, settle
from registry.gateway.steps.screening import Order, check_block, reauthenticate, require_run, resolve, validate
from registry.models import Block
from registry.policy.approvals.gates import DRY_RUN
from registry.policy.limits.budgets import Amounts
from registry.policy.limits.metering import spend_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.relays import is_question


@dataclass(frozen=True)
class Answer:
    ending: Ending
    call_id: int | None


async def run_call(runtime: Runtime, attempt: Attempt) -> Answer:
    try:
        while True:
            try:
                ending = await _steps(runtime, attempt)
                break
            except StartOver:
                await reauthenticate(runtime.view, attempt)
    except Refusal as refusal:
        ending = refused(refusal)
    call_id, warnings = await settle(runtime.database, attempt, ending)
    (attempt.parent or attempt).warnings += warnings
    return Answer(with_warnings(ending, attempt.warnings), call_id)


async def _steps(runtime: Runtime, attempt: Attempt) -> Ending:
    check_block(attempt, Block.Kind.AGENT, attempt.caller.name)
    served = unwrap(attempt, resolve(attempt))
    require_run(attempt)
    try:
        order = validate(attempt, served)
        plan = plan_fixes(attempt, served, order)
    except Refusal:
        await admit(runtime.database, attempt, spend={})  # It costs nothing, but the loop rules must see it.
        raise
    await require_connection(attempt, served.tool)
    resume(attempt)
    if replay := await gate(runtime, attempt, order, partial(_dry_run, runtime, attempt)):
        return ending_of(replay, attempt.secrets)
    await admit(runtime.database, attempt, _spend(attempt, served.tool, order))
    result = await _carry_out(runtime, attempt, plan.order if plan else order)
    if is_question(result):
        return ending_of(result, attempt.secrets)
    if plan:
        result = await apply_fixes(attempt, plan, result, InnerCalls(attempt, partial(_inner_call, runtime)))
    return await shape(attempt, served, result)


def _spend(attempt: Attempt, tool: Tool, order: Order) -> Amounts:
    if tool.is_built_in and not HANDLERS[tool.key].is_metered:
        attempt.is_the_agents_own = False
        return {}
    return spend_of(tool, is_dry_run=order.is_dry_run)


async def _carry_out(runtime: Runtime, attempt: Attempt, order: Order) -> Json:
    if order.tool.is_built_in:
        return await call_built_in(runtime, attempt, order)
    return await call_upstream(runtime.pool, attempt, order)


async def _inner_call(runtime: Runtime, attempt: Attempt) -> Ending:
    return (await run_call(runtime, attempt)).ending


async def _dry_run(runtime: Runtime, held: Attempt) -> int | None:
    """The reviewer's dry run is a call like any other, made as the agent."""
    attempt = Attempt(held.live, held.caller, held.grouping, held.name, {**held.arguments, DRY_RUN: True})
    attempt.approval_id, attempt.is_the_agents_own = held.approval_id, False
    return (await run_call(runtime, attempt)).call_id

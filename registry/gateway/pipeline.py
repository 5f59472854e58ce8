"""The one path of every call, after the endpoint has authenticated it. Any step may refuse."""

from dataclasses import dataclass

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.forwarding import Ending, call_upstream, refused, shape
from registry.gateway.ledger import admit, settle
from registry.gateway.runtime import Runtime
from registry.gateway.screening import check_block, resolve, validate
from registry.models import Block, Outcome
from registry.policy.served import ServedTool


@dataclass(frozen=True)
class Answer:
    ending: Ending
    call_id: int | None


async def run_call(runtime: Runtime, attempt: Attempt) -> Answer:
    try:
        check_block(attempt, Block.Kind.AGENT, attempt.caller.name)
        served = resolve(attempt)
        arguments = validate(attempt, served)
        gate(served)
        await admit(runtime.database, attempt)
        result = await call_upstream(runtime.pool, attempt, served, arguments)
        ending = await shape(attempt, served, result)
    except Refusal as refusal:
        ending = refused(refusal)
    return Answer(ending, await settle(runtime.database, attempt, ending))


def gate(served: ServedTool) -> None:
    if served.tool.needs_approval:
        raise Refusal(Outcome.BLOCKED, "This tool needs a person's approval, so it was not run. Tell the user.")

"""Answers the gateway's own tools, in the place that an upstream has for any other call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.builtins.reading_on import read_result
from registry.gateway.builtins.runs import RUN_ANSWERS
from registry.gateway.builtins.search import SEARCH_ANSWERS
from registry.gateway.runtime.database import DATABASE_ERRORS
from registry.gateway.runtime.process import Runtime
from registry.models import Outcome
from registry.policy.errors import Invalid, NotFound, ToolweirError
from registry.policy.limits.budgets import Amounts
from registry.policy.limits.metering import spend_of
from registry.policy.results.reading_on import READ_RESULT
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.orders import Order
from registry.policy.tools.tool import Tool


@dataclass(frozen=True)
class Handler:
    answer: Callable[[Runtime, Attempt, Json], Awaitable[Json]]
    """Takes the validated arguments, and gives the structured result."""
    is_metered: bool = True
    """Otherwise the call is only logged: no budget or loop rule sees it, and it works in a run that is halted."""
    is_structured: bool = True
    """Otherwise `answer` gives the whole result."""


HANDLERS: dict[str, Handler] = {
    **{key: Handler(answer) for key, answer in SEARCH_ANSWERS.items()},
    **{key: Handler(answer, is_metered=False) for key, answer in RUN_ANSWERS.items()},
    READ_RESULT.key: Handler(read_result, is_structured=False),
}
"""By tool key."""


def spend_on(attempt: Attempt, tool: Tool, order: Order) -> Amounts:
    if tool.is_built_in and not (tool.runs_a_script or HANDLERS[tool.key].is_metered):
        attempt.is_the_agents_own = False
        return {}
    return spend_of(tool, is_dry_run=order.is_dry_run)


async def call_built_in(runtime: Runtime, attempt: Attempt, order: Order) -> Json:
    attempt.may_have_run = True
    handler = HANDLERS[order.tool.key]
    try:
        answer = await handler.answer(runtime, attempt, order.arguments)
    except (Invalid, NotFound) as error:
        raise Refusal(Outcome.INVALID_ARGUMENTS, str(error)) from None
    except ToolweirError as error:
        raise Refusal(Outcome.BLOCKED, str(error)) from None
    except DATABASE_ERRORS:
        raise Refusal(Outcome.BLOCKED, "The gateway cannot reach its database. Try again shortly.") from None
    if not handler.is_structured:
        return answer
    return {"content": [{"type": "text", "text": dumps(answer)}], "structuredContent": answer}

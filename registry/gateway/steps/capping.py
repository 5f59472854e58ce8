"""The step that cuts a result to its cap, and keeps the whole of it for the agent to read on in."""

import logging
from dataclasses import dataclass
from functools import cached_property, partial

from registry.gateway.attempt import Attempt
from registry.gateway.outbound import sized
from registry.gateway.runtime.database import DATABASE_ERRORS, Database
from registry.gateway.steps.capture import is_captured
from registry.policy.results.notices import with_meta
from registry.policy.results.reading_on import how_to_read_on
from registry.policy.results.shaping import cap_result, result_tokens, whole_text
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import ServedTool
from registry.services.sessions.kept_results import Reader, keep_result, result_id_for, seal

logger = logging.getLogger(__name__)


def reader_of(attempt: Attempt) -> Reader | None:
    """None where there is no agent to read on, or it has no tool to do so with."""
    caller = attempt.caller
    if caller.agent_id and attempt.is_the_agents_own and attempt.live.surface(caller).reads_on:
        return Reader(caller.agent_id, caller.run_id, caller.role)
    return None


async def cap(database: Database, attempt: Attempt, served: ServedTool, result: Json) -> Json:
    """A cap spares the model's context, which an inner call's result never enters."""
    limit = served.tool.policy.max_result_tokens
    if attempt.parent or not limit:
        return result
    tokens = await sized(result, lambda: result_tokens(result))
    if tokens <= limit:
        attempt.counted = (result, tokens)
        return result
    schema, parameters = served.definition.get("outputSchema"), parameters_of(served.definition["inputSchema"])
    cut_to_fit = partial(
        cap_result, result, max_tokens=limit, output_schema=schema, parameters=list(parameters), tokens=tokens
    )
    reader, call_id = reader_of(attempt), attempt.call_id
    if reader is None or call_id is None:
        return await sized(result, cut_to_fit)

    whole = _Whole(reader, served.tool.key, result, is_logged=is_captured(attempt))
    cut = await sized(result, lambda: cut_to_fit(read_on=whole.how_to_read_on))
    content = await sized(result, lambda: seal(whole.id, whole.text, attempt.hidden.waiting))
    keep = partial(keep_result, tool_key=served.tool.key, call_id=call_id, snapshot=attempt.live.snapshot)
    try:
        await database.write(lambda _: keep(reader, whole.id, content), locks=[attempt.caller.lock], durable=False)
    except DATABASE_ERRORS as error:
        logger.error("A result that was cut could not be kept: %s", error)
        return await sized(result, cut_to_fit)
    return with_meta(cut, resultId=whole.id)


@dataclass(frozen=True)
class _Whole:
    reader: Reader
    tool_key: str
    result: Json
    is_logged: bool

    @cached_property
    def text(self) -> str:
        return whole_text(self.result)

    @cached_property
    def id(self) -> str:
        return result_id_for(self.reader, self.tool_key, self.text, is_logged=self.is_logged)

    def how_to_read_on(self, offset: int, brief: bool) -> str:
        return how_to_read_on(self.id, offset, brief=brief)

"""The path of a request for a resource, a prompt or a completion: a tool call's, less what needs a schema."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from registry.gateway.attempt import Attempt, ProtocolRefusal, Refusal
from registry.gateway.protocol import rounds
from registry.gateway.protocol.dialogue import converse
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.forwarding import Ending, ending_of, equip, reaching, refused, without_ours
from registry.gateway.steps.ledger import admit, settle
from registry.gateway.steps.screening import check_block, require_run
from registry.models import Block, Outcome
from registry.policy.config.entries import ToolPolicy
from registry.policy.limits.metering import spend_of
from registry.policy.resources.access import Grant, Kind, find, grants
from registry.policy.results.shaping import result_tokens
from registry.policy.text.jsontext import Json, storable
from registry.policy.text.redaction import without_secrets
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.relays import is_question
from registry.upstreams.mcp.backchannel import Listener
from registry.upstreams.protocol import OnProgress, Rejected, Target

LEGACY_NOT_FOUND = -32002
_AS_A_READ = ToolPolicy(effect="read")


@dataclass(frozen=True)
class Wanted:
    kind: Kind
    name: str
    """The URI, template or prompt name, as it is served."""
    is_template: bool = False

    def absent(self, *, modern: bool) -> ProtocolRefusal:
        """The one answer for what is hidden and for what does not exist."""
        if self.kind == "prompts":
            message = f"Unknown prompt: {storable(self.name, 200)}"
            return ProtocolRefusal(Outcome.NOT_FOUND, message, code=INVALID_PARAMS)
        code = INVALID_PARAMS if modern or self.is_template else LEGACY_NOT_FOUND
        message = f"Resource not found: {storable(self.name, 200)}"
        return ProtocolRefusal(Outcome.NOT_FOUND, message, code=code, data={"uri": self.name})


@dataclass(frozen=True)
class Found:
    grant: Grant
    original: str
    target: Target


Fetch = Callable[[Found], Awaitable[Json]]


async def run_read(runtime: Runtime, attempt: Attempt, wanted: Wanted, fetch: Fetch) -> Json | Refusal:
    outcome: Json | Refusal
    try:
        ending = await _steps(runtime, attempt, wanted, fetch)
        outcome = ending.result
    except Refusal as refusal:
        ending, outcome = refused(refusal), refusal
    _, warnings = await settle(runtime.database, attempt, ending)
    if warnings and isinstance(outcome, dict):
        outcome = {**outcome, "_meta": {**outcome.get("_meta", {}), "toolweir/warnings": warnings}}
    return outcome


async def _steps(runtime: Runtime, attempt: Attempt, wanted: Wanted, fetch: Fetch) -> Ending:
    live, caller = attempt.live, attempt.caller
    check_block(attempt, Block.Kind.AGENT, caller.name)
    held = grants(live.snapshot, caller.role, caller.scenes, wanted.kind)
    if (found := find(live.snapshot, held, wanted.name, template=wanted.is_template)) is None:
        raise wanted.absent(modern=bool(attempt.client and attempt.client.request.modern))
    grant, original = found
    # The log and the budgets take an upstream's resources as one read-only tool, and its prompts as another.
    tool = Tool(f"{grant.upstream}/{grant.kind}", grant.upstream, original, attempt.name, {}, _AS_A_READ)
    attempt.served = ServedTool(tool, {})
    check_block(attempt, Block.Kind.UPSTREAM, grant.upstream)
    require_run(attempt)
    rounds.resume(attempt)
    await admit(runtime.database, attempt, spend_of(tool))
    try:
        async with reaching(attempt, is_read=True):
            result = await fetch(Found(grant, original, await equip(attempt, grant.upstream)))
    except Rejected as error:
        code = INVALID_PARAMS if error.code == INVALID_PARAMS else INTERNAL_ERROR
        raise ProtocolRefusal(Outcome.ERROR, str(error), code=code) from None
    return await asyncio.to_thread(_ending, result, attempt.secrets)


async def forward(runtime: Runtime, attempt: Attempt, target: Target, params: Json) -> Json:
    """The upstream's result without its envelope, or a question for the client."""
    connection = runtime.pool.mcp_connection(target)

    async def send(more: Json, on_progress: OnProgress | None, listener: Listener) -> Json:
        sent = params | more
        result = await connection.request(attempt.name, sent, is_read=True, on_progress=on_progress, listener=listener)
        return result if is_question(result) else _bare(result)

    return await converse(attempt, target, send)


def _bare(result: Json) -> Json:
    """What may be cached, and by whom, is for us to say: the upstream does not know that roles differ."""
    return {name: value for name, value in without_ours(result).items() if name not in ("ttlMs", "cacheScope")}


def _ending(result: Json, secrets: tuple[str, ...]) -> Ending:
    result = without_secrets(result, secrets)
    blocks = [{"type": "resource", "resource": contents} for contents in result.get("contents", ())]
    blocks += [message["content"] for message in result.get("messages", ())]
    blocks += [{"type": "text", "text": value} for value in result.get("completion", {}).get("values", ())]
    return replace(ending_of(result, secrets), tokens=result_tokens({"content": blocks}))

"""`tools/list` and `tools/call`.

They are answered here, not by the SDK's models, so that JSON passes exactly as it was sent and a list is cached bytes.
"""

from functools import partial
from typing import Any

from mcp.shared.inbound import validate_mcp_param_headers
from mcp_types import INVALID_PARAMS

from registry.gateway.attempt import Attempt
from registry.gateway.exchange import Exchange
from registry.gateway.pipeline import run_call
from registry.gateway.rpc import Request, is_id
from registry.gateway.runtime import Runtime
from registry.gateway.sessions import group_call
from registry.gateway.streams import Visit
from registry.models import Outcome
from registry.policy.jsontext import Json


class Tools:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._in_flight: dict[object, Attempt] = {}

    async def list(self, visit: Visit, request: Request) -> None:
        if request.params.get("cursor"):
            return await request.fail(INVALID_PARAMS, "This server lists every tool at once. Send no cursor.")
        return await request.succeed_with_list(b"tools", visit.live.surface(visit.caller).encoded)

    async def call(self, visit: Visit, request: Request) -> None:
        exchange, name, arguments = request.exchange, request.params.get("name"), request.params.get("arguments")
        arguments = {} if arguments is None else arguments
        if not isinstance(name, str) or not isinstance(arguments, dict):
            return await request.fail(INVALID_PARAMS, "tools/call takes a string `name` and an object `arguments`.")
        served = visit.live.surface(visit.caller).callable.get(name)
        if request.modern and served and '"x-mcp-header"' in served.text:
            mismatch = validate_mcp_param_headers(served.definition["inputSchema"], arguments, exchange.headers)
            if mismatch:
                return await request.fail(mismatch.code, mismatch.message, status=400)

        group = group_call(visit.caller, exchange.headers, request.meta)
        attempt = Attempt(visit.live, visit.caller, group, name, arguments, visit.credential)
        if is_id(token := request.meta.get("progressToken")):
            attempt.on_progress = partial(_relay_progress, exchange, token)
        key = _flight(visit, exchange, request.id)
        self._in_flight[key] = attempt
        try:
            with exchange.watching(attempt.cancel):
                ending = (await run_call(self._runtime, attempt)).ending
        finally:
            if self._in_flight.get(key) is attempt:
                del self._in_flight[key]
        if ending.outcome == Outcome.UNKNOWN_TOOL:
            return await request.fail(INVALID_PARAMS, ending.message)
        return await request.succeed(ending.result)

    def cancel(self, visit: Visit, exchange: Exchange, params: Any) -> None:
        """A legacy client cancels in a request of its own, which must reach the process that holds the call."""
        request_id = params.get("requestId") if isinstance(params, dict) else None
        if is_id(request_id) and (attempt := self._in_flight.get(_flight(visit, exchange, request_id))):
            attempt.cancel()


def _flight(visit: Visit, exchange: Exchange, request_id: object) -> object:
    return (visit.credential, exchange.headers.get("mcp-session-id"), request_id)


async def _relay_progress(exchange: Exchange, token: object, progress: Json) -> None:
    params = {**progress, "progressToken": token}
    await exchange.notify({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})

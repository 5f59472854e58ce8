"""`tools/list` and `tools/call`.

They are answered here, not by the SDK's models, so that JSON passes exactly as it was sent and a list is cached bytes.
"""

from functools import partial

from mcp.shared.inbound import validate_mcp_param_headers
from mcp_types import INVALID_PARAMS

from registry.gateway.attempt import ProtocolRefusal
from registry.gateway.clients.rpc import Request
from registry.gateway.outbound import sized
from registry.gateway.protocol.in_flight import CallsInFlight
from registry.gateway.runtime.streams import RequestContext
from registry.models import Outcome
from registry.policy.results.repairs import fitted
from registry.policy.upstreams.relays import is_question


class Tools:
    def __init__(self, in_flight: CallsInFlight) -> None:
        self._in_flight = in_flight

    async def list(self, request_context: RequestContext, request: Request) -> None:
        if request.params.get("cursor"):
            return await request.fail(INVALID_PARAMS, "This server lists every tool at once. Send no cursor.")
        return await request.succeed_with_list(b"tools", request_context.live.surface(request_context.caller).encoded)

    async def call(self, request_context: RequestContext, request: Request) -> None:
        exchange, name, arguments = request.exchange, request.params.get("name"), request.params.get("arguments")
        arguments = {} if arguments is None else arguments
        if not isinstance(name, str) or not isinstance(arguments, dict):
            return await request.fail(INVALID_PARAMS, "tools/call takes a string `name` and an object `arguments`.")
        seen = request_context.live.surface(request_context.caller)
        served = seen.callable.get(name := seen.names_in_views.get(name, name))
        if request.modern and served and '"x-mcp-header"' in served.text:
            mismatch = validate_mcp_param_headers(
                served.definition["inputSchema"], served.tool.with_own_names(arguments), exchange.headers
            )
            if mismatch:
                return await request.fail(mismatch.code, mismatch.message, status=400)

        attempt = self._in_flight.attempt(request_context, request, name, arguments)
        ending = await self._in_flight.run(request, attempt)
        if ending.outcome == Outcome.UNKNOWN_TOOL:
            return await request.fail(INVALID_PARAMS, ending.message)
        if isinstance(refusal := ending.refusal, ProtocolRefusal):
            return await request.fail(refusal.code, ending.message, status=refusal.status, data=refusal.data)
        result = ending.result
        if served and (validator := served.output_validator) and not is_question(result):
            result = await sized(result, partial(fitted, result, validator))
        return await request.succeed(result)

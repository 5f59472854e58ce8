"""`tools/list` and `tools/call`.

They are answered here, not by the SDK's models, so that JSON passes exactly as it was sent and a list is cached bytes.
"""

from mcp.shared.inbound import validate_mcp_param_headers
from mcp_types import INVALID_PARAMS

from registry.gateway.flights import Flights
from registry.gateway.pipeline import run_call
from registry.gateway.rpc import Request
from registry.gateway.runtime import Runtime
from registry.gateway.streams import Visit
from registry.models import Outcome


class Tools:
    def __init__(self, runtime: Runtime, flights: Flights) -> None:
        self._runtime = runtime
        self._flights = flights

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

        attempt = self._flights.attempt(visit, request, name, arguments)
        with self._flights.flying(visit, request, attempt):
            ending = (await run_call(self._runtime, attempt)).ending
        if ending.outcome == Outcome.UNKNOWN_TOOL:
            return await request.fail(INVALID_PARAMS, ending.message)
        if ending.error:
            return await request.fail(ending.error.code, ending.message, data=ending.error.data)
        return await request.succeed(ending.result)

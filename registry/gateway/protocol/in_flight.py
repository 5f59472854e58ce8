"""Requests on their way through the pipeline, so that a client can hear their progress and cancel them."""

from typing import Any

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.questions import Client, client_key
from registry.gateway.clients.rpc import Request, is_id
from registry.gateway.clients.sessions import group_call
from registry.gateway.pipeline import run_call
from registry.gateway.runtime import tracing
from registry.gateway.runtime.metrics import IN_FLIGHT
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.streams import RequestContext
from registry.gateway.steps.ending import Ending
from registry.models import Outcome
from registry.policy.text.jsontext import Json
from registry.selectors.identity.provisioning import deactivated_ids
from registry.upstreams.net.trace import TRACE

_DEACTIVATED = "The person whom you act for was deactivated, so the call was ended. It may have taken effect."


class CallsInFlight:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._pending = runtime, runtime.pending
        self._in_flight: dict[object, Attempt] = {}
        self._for_people: set[Attempt] = set()
        runtime.on_live_change.add(self._live_changed)

    def _live_changed(self) -> None:
        if self._for_people:
            self._runtime.spawn(self._stop_leavers())

    async def _stop_leavers(self) -> None:
        """A call that is not admitted yet checks its credential again by itself."""
        leavers = await self._runtime.database.read(deactivated_ids)
        for attempt in self._for_people:
            if attempt.admitted and attempt.caller.person and attempt.caller.person.id in leavers:
                attempt.stop(Refusal(Outcome.UNKNOWN, _DEACTIVATED))

    def attempt(self, request_context: RequestContext, request: Request, name: str, arguments: Json) -> Attempt:
        group = group_call(request_context.caller, request.exchange.headers, request.meta)
        attempt = Attempt(
            request_context.live, request_context.caller, group, name, arguments, request_context.credential
        )
        attempt.client = Client(request, request_context.credential, self._pending)
        return attempt

    async def run(self, request: Request, attempt: Attempt) -> Ending:
        exchange = request.exchange
        key = (client_key(attempt.credential, exchange), request.id)
        self._in_flight[key] = attempt
        if attempt.caller.person:
            self._for_people.add(attempt)
        IN_FLIGHT.inc()
        trace = tracing.adopt(request.meta, exchange.headers)
        try:
            with tracing.serving(request.method, request.id, exchange.headers), exchange.watching(attempt.cancel):
                return await run_call(self._runtime, attempt)
        finally:
            TRACE.reset(trace)
            IN_FLIGHT.dec()
            self._for_people.discard(attempt)
            if self._in_flight.get(key) is attempt:
                del self._in_flight[key]

    def cancel(self, request_context: RequestContext, exchange: Exchange, params: Any) -> bool:
        """A legacy client cancels in a request of its own, and False means that this process does not hold the call."""
        request_id = params.get("requestId") if isinstance(params, dict) else None
        if is_id(request_id) and (
            attempt := self._in_flight.get((client_key(request_context.credential, exchange), request_id))
        ):
            attempt.cancel()
            return True
        return False

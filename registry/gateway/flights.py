"""Requests on their way through a pipeline, so that a client can hear their progress and cancel them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from registry.gateway import tracing
from registry.gateway.attempt import Attempt
from registry.gateway.clients import Client, Desk, line_of
from registry.gateway.exchange import Exchange
from registry.gateway.metrics import IN_FLIGHT
from registry.gateway.rpc import Request, is_id
from registry.gateway.sessions import group_call
from registry.gateway.streams import Visit
from registry.policy.jsontext import Json


class Flights:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._in_flight: dict[object, Attempt] = {}

    def attempt(self, visit: Visit, request: Request, name: str, arguments: Json) -> Attempt:
        group = group_call(visit.caller, request.exchange.headers, request.meta)
        attempt = Attempt(visit.live, visit.caller, group, name, arguments, visit.credential)
        attempt.client = Client(request, visit.credential, self._desk)
        if is_id(token := request.meta.get("progressToken")):
            attempt.on_progress = partial(_relay_progress, request.exchange, token)
        return attempt

    @contextmanager
    def flying(self, visit: Visit, request: Request, attempt: Attempt) -> Iterator[None]:
        key = (line_of(visit.credential, request.exchange), request.id)
        self._in_flight[key] = attempt
        IN_FLIGHT.inc()
        try:
            with (
                tracing.serving(request.method, request.meta, request.exchange.headers),
                request.exchange.watching(attempt.cancel),
            ):
                yield
        finally:
            IN_FLIGHT.dec()
            if self._in_flight.get(key) is attempt:
                del self._in_flight[key]

    def cancel(self, visit: Visit, exchange: Exchange, params: Any) -> None:
        """A legacy client cancels in a request of its own, which must reach the process that holds the call."""
        request_id = params.get("requestId") if isinstance(params, dict) else None
        if is_id(request_id) and (attempt := self._in_flight.get((line_of(visit.credential, exchange), request_id))):
            attempt.cancel()


async def _relay_progress(exchange: Exchange, token: object, progress: Json) -> None:
    params = {**progress, "progressToken": token}
    await exchange.notify({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})

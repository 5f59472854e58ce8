"""Requests on their way through the pipeline, so that a client can hear their progress and cancel them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from registry.gateway.attempt import Attempt
from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.questions import Client, PendingQuestions, client_key
from registry.gateway.clients.rpc import Request, is_id
from registry.gateway.clients.sessions import group_call
from registry.gateway.runtime import tracing
from registry.gateway.runtime.metrics import IN_FLIGHT
from registry.gateway.runtime.streams import RequestContext
from registry.policy.text.jsontext import Json


class CallsInFlight:
    def __init__(self, pending: PendingQuestions) -> None:
        self._pending = pending
        self._in_flight: dict[object, Attempt] = {}

    def attempt(self, request_context: RequestContext, request: Request, name: str, arguments: Json) -> Attempt:
        group = group_call(request_context.caller, request.exchange.headers, request.meta)
        attempt = Attempt(
            request_context.live, request_context.caller, group, name, arguments, request_context.credential
        )
        attempt.client = Client(request, request_context.credential, self._pending)
        return attempt

    @contextmanager
    def tracking(self, request_context: RequestContext, request: Request, attempt: Attempt) -> Iterator[None]:
        key = (client_key(request_context.credential, request.exchange), request.id)
        self._in_flight[key] = attempt
        IN_FLIGHT.inc()
        try:
            with (
                tracing.serving(request.method, request.id, request.meta, request.exchange.headers),
                request.exchange.watching(attempt.cancel),
            ):
                yield
        finally:
            IN_FLIGHT.dec()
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

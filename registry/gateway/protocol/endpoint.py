"""The ASGI application at /mcp and /mcp/<scene>: Streamable HTTP in both eras, with no state that pins a client."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

from mcp_types import INTERNAL_ERROR, PARSE_ERROR
from starlette.types import Message, Receive, Scope, Send

from registry.gateway.attempt import CHECK_FIRST
from registry.gateway.clients.batches import answer_batch
from registry.gateway.clients.conversations import Conversations
from registry.gateway.clients.exchange import Exchange, HttpError
from registry.gateway.clients.questions import client_key
from registry.gateway.clients.rpc import Request, error_body, is_modern
from registry.gateway.clients.sessions import mint_session_id
from registry.gateway.protocol.authentication import authenticate, check_host_and_origin
from registry.gateway.protocol.concurrency import LARGE_BODY_BYTES, OpenRequests
from registry.gateway.protocol.handover import Handover
from registry.gateway.protocol.in_flight import CallsInFlight
from registry.gateway.protocol.listening import Listening
from registry.gateway.protocol.resources import Handler, Resources
from registry.gateway.protocol.sdk import INSTRUCTIONS, REQUEST_CONTEXT, session_manager
from registry.gateway.protocol.tasks import Tasks
from registry.gateway.protocol.tools import Tools
from registry.gateway.runtime.database import DATABASE_ERRORS
from registry.gateway.runtime.fairness import Turns
from registry.gateway.runtime.metrics import count_turned_away
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.streams import RequestContext
from registry.gateway.runtime.targets import owner_of
from registry.policy.text.jsontext import Json, loads, storable
from registry.upstreams.net.shares import LargeAnswers

logger = logging.getLogger(__name__)


class Endpoint:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._open_requests = OpenRequests()
        self._turns = Turns()
        self._handover = Handover(runtime, self)
        self._conversations = Conversations(runtime.pool.seats.end_conversation)
        self._in_flight = CallsInFlight(runtime)
        tools, resources = Tools(self._in_flight), Resources(runtime, self._in_flight)
        self._listening = Listening(runtime, resources)
        self._sdk = session_manager(self._listening.listen)
        tasks = Tasks(runtime, tools.call)
        self._methods = {"tools/list": tools.list, **tasks.methods, **resources.methods}
        self._legacy_methods = {**self._methods, **self._listening.legacy_methods, **tasks.legacy_methods}

    @classmethod
    @asynccontextmanager
    async def running(cls) -> AsyncIterator[Self]:
        async with Runtime.running() as runtime:
            endpoint = cls(runtime)
            async with endpoint._sdk.run(), endpoint._handover.running():
                yield endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            check_host_and_origin(exchange)
            with self._open_requests.entering() as opened:
                request_context = scope[REQUEST_CONTEXT] = await authenticate(self.runtime.view, exchange)
                agent_id = request_context.caller.agent_id
                opened.count_as(agent_id)
                opened.take_shares(LargeAnswers(agent_id, partial(self._turns.delay, agent_id)))
                await self._turns.take(agent_id)
                await self._route(request_context, exchange, opened.hold_body)
        except HttpError as error:
            count_turned_away(error.status)
            await exchange.answer(error_body(None, error.code, str(error)), status=error.status, headers=error.headers)
        except DATABASE_ERRORS:
            count_turned_away(503)
            body = error_body(None, INTERNAL_ERROR, "The gateway cannot reach its database. Try again shortly.")
            await exchange.answer(body, status=503, headers={"retry-after": "2"})

    async def _route(
        self, request_context: RequestContext, exchange: Exchange, hold_body: Callable[[int], None]
    ) -> None:
        method, legacy = exchange.scope["method"], not is_modern(exchange)
        if method == "POST":
            _require_json(exchange)
            if (size := len(await exchange.read_body(hold_body))) > LARGE_BODY_BYTES:
                await asyncio.sleep(self._turns.delay(request_context.caller.agent_id, size))
            message = _message_in(exchange)
            await (self._dispatch_batch if isinstance(message, list) else self._dispatch)(
                request_context, exchange, message
            )
        elif method in ("GET", "DELETE") and legacy and await self._handover.hands_over(request_context, exchange):
            return
        elif method == "GET" and legacy and exchange.can_stream:
            self._open_requests.require_room(request_context.caller.agent_id)
            await self._listening.stream(request_context, exchange)
        elif method == "DELETE" and legacy:
            self.runtime.subscriptions.remove_all(client_key(request_context.credential, exchange))
            self._conversations.hang_up(request_context.caller, exchange)
            await exchange.answer()
        else:
            await self._sdk.handle_request(exchange.scope, exchange.receive_again, exchange.send)

    async def _dispatch_batch(self, request_context: RequestContext, exchange: Exchange, messages: list[Any]) -> None:
        async def handle_part(part: Exchange, message: Any) -> None:
            with self._open_requests.entering() as opened:
                opened.count_as(request_context.caller.agent_id)
                await self._dispatch(request_context, part, message)

        if not await self._handover.hands_over(request_context, exchange):
            await answer_batch(exchange, messages, handle_part)

    async def _dispatch(self, request_context: RequestContext, exchange: Exchange, message: Any) -> None:
        send = exchange.send
        if isinstance(message, dict):
            if "method" in message and "id" in message:
                self._open_requests.require_room(request_context.caller.agent_id)
            if await self._handover.hands_over(request_context, exchange, message):
                return None
            request = Request.read(exchange, message)
            if request and request_context.live.isolates_sessions:
                request_context = exchange.scope[REQUEST_CONTEXT] = self._in_conversation(request_context, request)
            if request and (handler := (self._methods if request.modern else self._legacy_methods).get(request.method)):
                await _handle(handler, request_context, request)
                return self._conversations.answered(request_context.caller, exchange)
            if not is_modern(exchange) and self._is_for_another_process(request_context, exchange, message):
                await self._handover.tell_others(exchange)
            if message.get("method") == "notifications/roots/list_changed":
                self.runtime.pool.roots_changed(owner_of(request_context.caller))
            if message.get("method") in ("initialize", "server/discover"):
                INSTRUCTIONS.set(request_context.live.surface(request_context.caller).instructions)
            if not is_modern(exchange) and message.get("method") == "initialize":
                send = _with_header(send, b"mcp-session-id", mint_session_id(message.get("params")).encode())
        return await self._sdk.handle_request(exchange.scope, exchange.receive_again, send)

    def _in_conversation(self, context: RequestContext, request: Request) -> RequestContext:
        name = self._conversations.of(context.caller, request.exchange, request.method, request.meta)
        return replace(context, caller=replace(context.caller, conversation=name))

    def _is_for_another_process(self, context: RequestContext, exchange: Exchange, message: Json) -> bool:
        """Gives a legacy client's cancellation or answer to its call, if that is here."""
        if message.get("method") == "notifications/cancelled":
            return not self._in_flight.cancel(context, exchange, message.get("params"))
        line = client_key(context.credential, exchange)
        return "method" not in message and not self.runtime.pending.deliver(line, message)


async def _handle(handler: Handler, request_context: RequestContext, request: Request) -> None:
    """A bare HTTP 500 would invite the client to send a write again."""
    try:
        await handler(request_context, request)
    except (HttpError, *DATABASE_ERRORS):
        raise
    except Exception:
        logger.exception("%s could not be answered.", request.method)
        await request.fail(INTERNAL_ERROR, f"The gateway failed unexpectedly while it answered. {CHECK_FIRST}")


def _require_json(exchange: Exchange) -> None:
    if exchange.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HttpError(415, "Send the header 'Content-Type: application/json'.")


def _message_in(exchange: Exchange) -> Any:
    try:
        return loads(exchange.body)
    except ValueError as error:
        raise HttpError(400, f"Parse error: {storable(str(error), 200)}", code=PARSE_ERROR) from None


def _with_header(send: Send, name: bytes, value: bytes) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] == 200:
            message = {**message, "headers": [*message["headers"], (name, value)]}
        await send(message)

    return sending

"""The ASGI application at /mcp and /mcp/<scene>: Streamable HTTP in both eras, with no state that pins a client."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

from mcp.server.subscriptions import InMemorySubscriptionBus, ServerEvent
from mcp.shared.subscriptions import event_to_notification
from mcp_types import INTERNAL_ERROR, PARSE_ERROR
from starlette.types import Message, Receive, Scope, Send

from registry.gateway.database import DATABASE_ERRORS
from registry.gateway.door import authenticate, check_host_and_origin
from registry.gateway.exchange import Exchange, HttpError
from registry.gateway.rpc import Request, error_body, is_modern
from registry.gateway.runtime import Runtime
from registry.gateway.sdk import VISIT, session_manager
from registry.gateway.sessions import mint_session_id
from registry.gateway.streams import Visit
from registry.gateway.tools import Tools
from registry.policy.jsontext import loads, storable


class Endpoint:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._sdk = session_manager(runtime.streams)
        self._tools = Tools(runtime)
        self._methods = {"tools/list": self._tools.list, "tools/call": self._tools.call}

    @classmethod
    @asynccontextmanager
    async def running(cls) -> AsyncIterator[Self]:
        async with Runtime.running() as runtime:
            endpoint = cls(runtime)
            async with endpoint._sdk.run():
                yield endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            check_host_and_origin(exchange)
            visit = scope[VISIT] = await authenticate(self.runtime.view, exchange)
            await self._route(visit, exchange)
        except HttpError as error:
            await exchange.answer(error_body(None, error.code, str(error)), status=error.status, headers=error.headers)
        except DATABASE_ERRORS:
            body = error_body(None, INTERNAL_ERROR, "The gateway cannot reach its database. Try again shortly.")
            await exchange.answer(body, status=503, headers={"retry-after": "2"})

    async def _route(self, visit: Visit, exchange: Exchange) -> None:
        method, legacy = exchange.scope["method"], not is_modern(exchange)
        if method == "POST":
            await self._post(visit, exchange)
        elif method == "GET" and legacy and exchange.can_stream:
            await self._stream(visit, exchange)
        elif method == "DELETE" and legacy:
            await exchange.answer()  # A session id only groups calls, so there is nothing to end.
        else:
            await self._sdk.handle_request(exchange.scope, exchange.receive_again, exchange.send)

    async def _post(self, visit: Visit, exchange: Exchange) -> None:
        message = await _read_message(exchange)
        send = exchange.send
        if isinstance(message, dict):
            request = Request.read(exchange, message)
            if request and (handler := self._methods.get(request.method)):
                return await handler(visit, request)
            if not is_modern(exchange) and message.get("method") == "notifications/cancelled":
                self._tools.cancel(visit, exchange, message.get("params"))
            if not is_modern(exchange) and message.get("method") == "initialize":
                send = _with_header(send, b"mcp-session-id", mint_session_id(message.get("params")).encode())
        return await self._sdk.handle_request(exchange.scope, exchange.receive_again, send)

    async def _stream(self, visit: Visit, exchange: Exchange) -> None:
        """The legacy era's standing stream. The SDK offers none without sessions that pin a client to a process."""
        events: asyncio.Queue[ServerEvent | None] = asyncio.Queue()
        bus = InMemorySubscriptionBus()
        bus.subscribe(events.put_nowait)

        def close() -> None:
            events.put_nowait(None)

        with self.runtime.streams.holding(visit, bus, close), exchange.watching(close):
            await exchange.ping()
            while (event := await events.get()) is not None:
                method = event_to_notification(event, {}).method
                await exchange.notify({"jsonrpc": "2.0", "method": method})
        await exchange.answer()


async def _read_message(exchange: Exchange) -> Any:
    if exchange.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HttpError(415, "Send the header 'Content-Type: application/json'.")
    try:
        return loads(await exchange.read_body())
    except ValueError as error:
        raise HttpError(400, f"Parse error: {storable(str(error), 200)}", code=PARSE_ERROR) from None


def _with_header(send: Send, name: bytes, value: bytes) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] == 200:
            message = {**message, "headers": [*message["headers"], (name, value)]}
        await send(message)

    return sending

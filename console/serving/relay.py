"""Passes a request from the gateway's process to the console's, as ASGI messages, so that nothing about it changes."""

import asyncio
from contextlib import closing, suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from registry.gateway.clients.exchange import HttpError
from registry.upstreams.net.ipc import BROKEN, PrivatePort, read_frame, write_frame

_SCOPE = (
    "type",
    "http_version",
    "method",
    "scheme",
    "path",
    "root_path",
    "client",
    "server",
    "headers",
    "query_string",
)
_ENDED = "The console's process ended during this request. Check whether it took effect before you repeat it."


class ConsoleRelay:
    """The gateway's side. Both bodies are streamed, each at the pace of its reader."""

    def __init__(self, console: PrivatePort) -> None:
        self._console = console

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        message = await receive()  # First, so that a request which is turned away starts no console.
        try:
            reader, writer = await self._console.connect()
        except OSError:
            raise HttpError(503, "The server is busy. Try again shortly.", headers={"retry-after": "1"}) from None
        with closing(writer):
            try:
                write_frame(writer, {name: scope[name] for name in _SCOPE if name in scope})
                while message["type"] == "http.request":
                    await _pass_on(writer, message)
                    if not message.get("more_body"):
                        return await _pass_answer(reader, writer, receive, send)
                    message = await receive()
            except BROKEN:
                raise HttpError(503, _ENDED) from None


async def _pass_answer(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, receive: Receive, send: Send
) -> None:
    async def hang_up_with_the_client() -> None:
        await receive()
        writer.close()

    watching, has_begun = asyncio.create_task(hang_up_with_the_client()), False
    try:
        while True:
            message, body = await read_frame(reader)
            await send(message | {"body": body})
            has_begun = True
            if message["type"] == "http.response.body" and not message.get("more_body"):
                return
    except BROKEN:
        # Once it has begun, the server cuts the connection, so that no part passes for the whole.
        if not (has_begun or watching.done()):
            raise
    finally:
        watching.cancel()


async def answer_relayed(application: ASGIApp, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """The console's side."""

    async def receive() -> Message:
        try:
            message, body = await read_frame(reader)
        except BROKEN:
            return {"type": "http.disconnect"}
        return message | {"body": body}

    async def send(message: Message) -> None:
        with suppress(OSError):
            await _pass_on(writer, message)

    scope, _ = await read_frame(reader)
    await application(scope | {"query_string": scope["query_string"].encode("latin-1")}, receive, send)


async def _pass_on(writer: asyncio.StreamWriter, message: Message) -> None:
    write_frame(writer, {name: it for name, it in message.items() if name != "body"}, message.get("body", b""))
    await writer.drain()

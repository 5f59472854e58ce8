"""One HTTP request and its answer: plain JSON, or an event stream once there is something to say before the result."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from functools import partial

from starlette.types import Message, Receive, Scope, Send

from registry.policy.text.jsontext import Json, dumps

MAX_BODY_BYTES = 4 * 1024 * 1024
BODY_SECONDS = 30
HAS_ARRIVED = "toolweir.has_arrived"
"""In the scope once the server holds the rest of the body, which then needs no deadline."""
_WATCH_AFTER_SECONDS = 0.05
_PING_SECONDS = 15
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class HttpError(Exception):
    """Turns a request away before it is read as a JSON-RPC message."""

    def __init__(self, status: int, message: str, *, code: int = -32600, headers: Mapping[str, str] | None = None):
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers or {}


def _too_large() -> HttpError:
    return HttpError(413, f"The request is larger than {MAX_BODY_BYTES >> 20} MiB. Send less in one call.")


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self.send = scope, receive, send
        self.header_lines = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
        self.headers = dict(self.header_lines)
        self._streaming = self._answered = False
        self.body = b""
        """Once it is read."""
        self._unread: bytes | None = None

    async def read_body(self, on_growth: Callable[[int], None] = lambda size: None) -> bytes:
        """`on_growth` hears how much has arrived, and may raise HttpError."""
        declared = self.headers.get("content-length", "")
        if declared.isdecimal() and int(declared[:20]) > MAX_BODY_BYTES:
            raise _too_large()
        if HAS_ARRIVED in self.scope:
            return await self._read_body(on_growth)
        try:
            async with asyncio.timeout(BODY_SECONDS):
                return await self._read_body(on_growth)
        except TimeoutError:
            late = f"The request's body did not arrive within {BODY_SECONDS} seconds."
            raise HttpError(408, late, headers={"connection": "close"}) from None

    async def _read_body(self, on_growth: Callable[[int], None]) -> bytes:
        chunks, size, more = [], 0, True
        while more:
            message = await self._receive()
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
            on_growth(size)
            if size > MAX_BODY_BYTES:
                raise _too_large()
        self._unread = self.body = b"".join(chunks)
        return self._unread

    async def receive_again(self) -> Message:
        """For handing the request on after its body was read."""
        if self._unread is None:
            return await self._receive()
        body, self._unread = self._unread, None
        return {"type": "http.request", "body": body, "more_body": False}

    @property
    def can_stream(self) -> bool:
        return "text/event-stream" in self.headers.get("accept", "")

    @property
    def can_notify(self) -> bool:
        return self.can_stream and not self._answered

    async def start_stream(self) -> None:
        if not self._streaming:
            self._streaming = True
            await self.send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})

    async def notify(self, message: Json) -> None:
        await self._write(b"event: message\r\ndata: %b\r\n\r\n" % dumps(message).encode())

    def settle(self, question_id: str) -> None:
        """A question that was sent here is no longer open. Only an exchange that keeps its questions has work to do."""

    async def ping(self) -> None:
        await self._write(b": ping\r\n\r\n")

    async def _write(self, frame: bytes) -> None:
        if self.can_notify:
            await self.start_stream()
            await self.send({"type": "http.response.body", "body": frame, "more_body": True})

    async def answer(self, body: bytes = b"", *, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        self._answered = True
        if self._streaming:
            body = body and b"event: message\r\ndata: %b\r\n\r\n" % body
        else:
            lines = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
            if headers:
                lines += [(name.encode(), value.encode()) for name, value in headers.items()]
            await self.send({"type": "http.response.start", "status": status, "headers": lines})
        await self.send({"type": "http.response.body", "body": body})

    def watching(self, on_disconnect: Callable[[], None]) -> "_Watching":
        """Notices a client that leaves, and keeps proxies from closing a long wait. A quick call pays for neither."""
        return _Watching(partial(self._watch, on_disconnect))

    async def _watch(self, on_disconnect: Callable[[], None]) -> None:
        while True:
            try:
                async with asyncio.timeout(_PING_SECONDS):
                    if (await self._receive())["type"] == "http.disconnect":
                        return on_disconnect()
            except TimeoutError:
                await self.ping()


class _Watching:
    __slots__ = ("_running", "_watch")

    def __init__(self, watch: Callable[[], Coroutine[None, None, None]]) -> None:
        self._watch = watch

    def __enter__(self) -> None:
        self._running: asyncio.TimerHandle | asyncio.Task[None]
        self._running = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self._begin)

    def _begin(self) -> None:
        self._running = asyncio.create_task(self._watch())

    def __exit__(self, *_: object) -> None:
        self._running.cancel()

"""Bounds what Django is given: it spools a body of any size, and takes a thread and a connection for each request."""

import asyncio

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from registry.gateway.clients.exchange import HttpError
from registry.gateway.runtime.metrics import count_turned_away

MAX_AT_WORK = 80
MAX_BODY_BYTES = 32 * 1024 * 1024
SILENCE_SECONDS = 30


class RequestLimits:
    def __init__(self, application: ASGIApp) -> None:
        self._application = application
        self._at_work = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared = dict(scope["headers"]).get(b"content-length", b"")
        size, is_at_work = 0, False

        async def bounded() -> Message:
            """A request counts once its body is here, so that slow senders cannot shut everyone out."""
            nonlocal size, is_at_work
            if is_at_work:
                return await receive()
            _require_small(int(declared[:20]) if declared.isdigit() else 0)
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HttpError(408, f"No more of the body arrived for {SILENCE_SECONDS} seconds.") from None
            _require_small(size := size + len(message.get("body", b"")))
            if not message.get("more_body"):
                if self._at_work >= MAX_AT_WORK:
                    raise HttpError(503, "The server is busy. Try again shortly.", headers={"retry-after": "1"})
                self._at_work, is_at_work = self._at_work + 1, True
            return message

        try:
            await self._application(scope, bounded, send)
        except HttpError as error:
            count_turned_away(error.status)
            await JSONResponse({"detail": str(error)}, error.status, error.headers)(scope, receive, send)
        finally:
            self._at_work -= is_at_work


def _require_small(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HttpError(413, f"The request is larger than {MAX_BODY_BYTES >> 20} MiB. Send a smaller file or body.")

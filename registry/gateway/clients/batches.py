"""JSON-RPC batches, which revision 2025-03-26 alone requires. Each message is handled as if it had come by itself."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.types import Message

from registry.gateway.clients.exchange import Exchange, HttpError
from registry.gateway.clients.rpc import error_body, is_id, revision_of
from registry.policy.text.jsontext import Json, dumps

MAX_MESSAGES = 100
_LAST_WITH_BATCHES = "2025-03-26"


class _Part(Exchange):
    """One message of a batch. Its answer is collected, and what comes before that goes onto the batch's stream."""

    def __init__(self, whole: Exchange, message: Any) -> None:
        super().__init__(whole.scope, whole._receive, self._collect)
        self._whole, self.reply = whole, b""
        self._unread = self.body = dumps(message).encode()

    async def _collect(self, message: Message) -> None:
        self.reply += message.get("body", b"")

    async def _write(self, frame: bytes) -> None:
        if not self._answered:
            await self._whole._write(frame)


async def answer_batch(
    exchange: Exchange, messages: list[Any], handle: Callable[[Exchange, Json], Awaitable[None]]
) -> None:
    if (revision := revision_of(exchange)) > _LAST_WITH_BATCHES:
        raise HttpError(400, f"MCP {revision[:20]} has no batches. Send each message in a request of its own.")
    if not 0 < len(messages) <= MAX_MESSAGES:
        raise HttpError(400, f"A batch holds 1 to {MAX_MESSAGES} messages.")

    async def answer(message: Any) -> bytes:
        fields = message if isinstance(message, dict) else {}
        part, request_id = _Part(exchange, message), fields.get("id") if is_id(fields.get("id")) else None
        try:
            if not fields or fields.get("method") == "initialize":
                raise HttpError(400, "A batch holds JSON-RPC messages other than initialize.")
            await handle(part, message)
        except HttpError as error:
            return error_body(request_id, error.code, str(error))
        return part.reply

    bodies = [body for body in await asyncio.gather(*map(answer, messages)) if body]
    await exchange.answer(b"[%b]" % b",".join(bodies) if bodies else b"", status=200 if bodies else 202)

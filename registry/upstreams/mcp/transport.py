"""What the three MCP transports have in common: they carry JSON-RPC messages and know nothing of their meaning."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from registry.policy.text.jsontext import Json
from registry.upstreams.faults import Dropped, Fault, Flooded
from registry.upstreams.net import wire
from registry.upstreams.net.shares import BYTES_AS_A_MESSAGE

Headers = dict[str, str]

MAX_MESSAGES_IN_A_CALL = 50_000
_COST_OF_A_QUESTION = 25
"""In messages: each needs an answer, which over HTTP is a request."""


class Peer(Protocol):
    """The session above a channel."""

    def receive(self, message: Json, request_id: int | None = None) -> None:
        """Take a notification or a request from the upstream, and which of ours it came in the response to."""

    def end(self, fault: Fault) -> None:
        """Learn that the channel is of no more use."""


class Transport(Protocol):
    async def open(self) -> None: ...

    async def exchange(self, request: Json, headers: Headers) -> Json:
        """Send a request and return its reply."""

    async def send(self, message: Json, headers: Headers) -> None:
        """Send a notification or a reply."""

    async def aclose(self) -> None: ...


def cost_of(data: bytes, messages: list[Json]) -> float:
    """Of something that answers no request, for the upstream's `Pace`."""
    return len(data) / BYTES_AS_A_MESSAGE + (sum(_COST_OF_A_QUESTION if "id" in it else 1 for it in messages) or 1)


class MessageLimit:
    """Counts what an upstream says while it works on one request."""

    def __init__(self, request: Json) -> None:
        self.applies = request["method"] != "subscriptions/listen"
        self._count = 0

    def exceeded_by(self, messages: int) -> Flooded | None:
        self._count += messages
        if not self.applies or self._count <= MAX_MESSAGES_IN_A_CALL:
            return None
        cause = f"sent more than {MAX_MESSAGES_IN_A_CALL:,} messages during one call, so the call was cancelled"
        return Flooded(cause, sent=True, detail="Have it send fewer log lines and progress notifications.")


class Replies:
    """Matches replies to requests where one stream carries them all."""

    def __init__(self, receive: Callable[[Json], None]) -> None:
        self._receive = receive
        self._waiting: dict[int, asyncio.Future[Json | Fault]] = {}
        self._limits: dict[int, MessageLimit] = {}
        self._has_backlog = False
        """Of a call that was ended for saying too much. It is not the next one's."""

    async def reply_to(self, request: Json, sending: Awaitable[None]) -> Json:
        """Listens before the request is sent, because the reply may come before sending ends."""
        request_id = request["id"]
        if (limit := MessageLimit(request)).applies:
            self._limits[request_id] = limit
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            await sending
            outcome: Json | Fault = await reply
        finally:
            del self._waiting[request_id]
            self._limits.pop(request_id, None)
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def feed(self, data: bytes) -> float:
        """Returns its cost, which for an answer is nothing."""
        try:
            messages = wire.decode(data)
        except ValueError as error:
            self._settle(wire.guess_reply_id(data), wire.unreadable(error))
            return cost_of(data, [])
        is_answer = len(messages) == 1 and wire.reply_id(messages[0]) in self._waiting
        self._has_backlog &= not is_answer
        for message in messages:
            if "method" in message:
                self._count(message)
                self._receive(message)
            elif "result" in message or "error" in message or "jsonrpc" in message:
                self._settle(wire.reply_id(message), message)
        return 0 if is_answer else cost_of(data, messages)

    def _count(self, message: Json) -> None:
        """Progress names its request. Anything else is a request's only while there is no other."""
        params = message.get("params")
        request_id = params.get("progressToken") if isinstance(params, dict) else None
        if request_id is None and len(self._limits) == 1 and not self._has_backlog:
            request_id = next(iter(self._limits))
        if type(request_id) is int and (limit := self._limits.get(request_id)) and (fault := limit.exceeded_by(1)):
            self._has_backlog = True
            self._settle(request_id, fault)

    def too_large(self, ends: bytes) -> None:
        """Fail the request whose reply began and ended with these bytes."""
        self._settle(wire.guess_reply_id(ends), Fault(wire.TOO_LARGE, sent=True))

    def drop_all(self, fault: Fault) -> None:
        for request_id in self._waiting:
            self._settle(request_id, Dropped(fault.cause, sent=True, detail=fault.detail))

    def _settle(self, request_id: int | None, outcome: Json | Fault) -> None:
        if request_id is not None and (future := self._waiting.get(request_id)) and not future.done():
            future.set_result(outcome)

"""What the three MCP transports have in common: they carry JSON-RPC messages and know nothing of their meaning."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from registry.policy.text.jsontext import Json
from registry.upstreams.faults import Dropped, Fault
from registry.upstreams.net import wire

Headers = dict[str, str]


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


class Replies:
    """Matches replies to requests where one stream carries them all."""

    def __init__(self, receive: Callable[[Json], None]) -> None:
        self._receive = receive
        self._waiting: dict[int, asyncio.Future[Json | Fault]] = {}

    async def reply_to(self, request_id: int, sending: Awaitable[None]) -> Json:
        """Listens before the request is sent, because the reply may come before sending ends."""
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            await sending
            outcome: Json | Fault = await reply
        finally:
            del self._waiting[request_id]
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def feed(self, data: bytes) -> None:
        try:
            messages = wire.decode(data)
        except ValueError as error:
            self._settle(wire.guess_reply_id(data), wire.unreadable(error))
            return
        for message in messages:
            if "method" in message:
                self._receive(message)
            elif "result" in message or "error" in message or "jsonrpc" in message:
                self._settle(wire.reply_id(message), message)

    def too_large(self, ends: bytes) -> None:
        """Fail the request whose reply began and ended with these bytes."""
        self._settle(wire.guess_reply_id(ends), Fault(wire.TOO_LARGE, sent=True))

    def drop_all(self, fault: Fault) -> None:
        for request_id in self._waiting:
            self._settle(request_id, Dropped(fault.cause, sent=True, detail=fault.detail))

    def _settle(self, request_id: int | None, outcome: Json | Fault) -> None:
        if request_id is not None and (future := self._waiting.get(request_id)) and not future.done():
            future.set_result(outcome)

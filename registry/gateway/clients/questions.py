"""The client behind a request, as far as an upstream may speak to it: what it can do, and how it is asked."""

import asyncio
import secrets
import weakref
from dataclasses import dataclass
from typing import Any, Protocol

from mcp_types import CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY

from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.rpc import Request, is_id
from registry.gateway.clients.sessions import handshake_of
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.relays import ANSWER_SECONDS, LOG_LEVELS, SHOWS_APPS, forwarded_meta
from registry.upstreams.mcp.backchannel import refusal
from registry.upstreams.protocol import Target

_MAX_KEPT_LEVELS = _MAX_VISITS = 10_000
_MAX_ID_LENGTH = 500
ClientKey = tuple[str, str]
"""One legacy client: its credential and its session id."""


def client_key(credential: str, exchange: Exchange) -> ClientKey:
    return credential, exchange.headers.get("mcp-session-id", "")[:500]


class Parked(Protocol):
    """A call to a legacy upstream that waits for a modern client to come back with an answer."""

    owner: str

    def was_asked_on(self, exchange: Exchange) -> bool: ...

    def abandon(self) -> None: ...


class PendingQuestions:
    """What must outlast one HTTP request. It is this process's alone, and the others hand requests over to it."""

    def __init__(self) -> None:
        self.parked: dict[str, Parked] = {}
        self._asked: dict[tuple[ClientKey, str], asyncio.Future[Json]] = {}
        self._levels: dict[ClientKey, str] = {}
        self.visits: dict[tuple[Target, str], tuple[ClientKey, weakref.ref[Exchange]]] = {}
        """By connection and `elicitationId`: the legacy client whose user was sent to an address, and in which call."""

    def set_level(self, line: ClientKey, level: str) -> None:
        self._levels.pop(line, None)
        self._levels[line] = level
        if len(self._levels) > _MAX_KEPT_LEVELS:
            del self._levels[next(iter(self._levels))]

    def level(self, line: ClientKey) -> str:
        return self._levels.get(line, "info")

    async def ask(self, line: ClientKey, exchange: Exchange, method: str, params: Json) -> Json:
        """A legacy client is asked on the call's own stream, and answers in a request of its own."""
        question_id = secrets.token_hex(12)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._asked[line, question_id] = answer
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await exchange.notify({"jsonrpc": "2.0", "id": question_id, "method": method, "params": params})
                return await answer
        except TimeoutError:
            return refusal(f"The client did not answer within {ANSWER_SECONDS} s.")
        finally:
            del self._asked[line, question_id]
            exchange.settle(question_id)
            if answer.cancelled():
                withdrawal = {"method": "notifications/cancelled", "params": {"requestId": question_id}}
                await exchange.notify({"jsonrpc": "2.0", **withdrawal})

    def deliver(self, line: ClientKey, message: Json) -> bool:
        """False if this process did not ask."""
        answer = self._asked.get((line, str(message.get("id"))))
        if answer and not answer.done():
            if isinstance(message.get("result"), dict):
                answer.set_result({"result": message["result"]})
            else:
                error = message.get("error")
                answer.set_result({"error": error} if isinstance(error, dict) else refusal("The answer is malformed."))
        return answer is not None

    def abandon(self, exchange: Exchange) -> None:
        """Cancels the call that is parked until the question in this exchange's answer is answered."""
        for dialogue in [it for it in self.parked.values() if it.was_asked_on(exchange)]:
            dialogue.abandon()

    def close(self) -> None:
        for answer in self._asked.values():
            if not answer.done():
                answer.set_result(refusal("The gateway is shutting down."))
        for dialogue in list(self.parked.values()):
            dialogue.abandon()


@dataclass(eq=False, slots=True)
class Client:
    request: Request
    credential: str
    pending: PendingQuestions

    @property
    def line(self) -> ClientKey:
        return client_key(self.credential, self.request.exchange)

    @property
    def capabilities(self) -> Json:
        if self.request.modern:
            declared = self.request.meta.get(CLIENT_CAPABILITIES_META_KEY)
            return declared if isinstance(declared, dict) else {}
        found: Json = {}
        for name, _, part in (it.partition(".") for it in handshake_of(self.line[1]).capabilities):
            if name == "extensions" or self.request.exchange.can_stream:
                found.setdefault(name, {}).update({part: SHOWS_APPS.get(part, {})} if part else {})
        return found

    @property
    def forwarded(self) -> Json:
        """What of its request goes to the upstream besides the params that we check."""
        meta = forwarded_meta(self.request.meta, self.capabilities)
        return {"_meta": meta} if meta else {}

    @property
    def log_level(self) -> str | None:
        """A modern client hears only what each request asks for."""
        level = self.request.meta.get(LOG_LEVEL_META_KEY) if self.request.modern else self.pending.level(self.line)
        return level if level in LOG_LEVELS else None

    @property
    def wants_progress(self) -> bool:
        return is_id(self.request.meta.get("progressToken"))

    async def tell_progress(self, update: Json) -> None:
        if self.wants_progress:
            await self.tell("notifications/progress", {**update, "progressToken": self.request.meta["progressToken"]})

    async def tell(self, method: str, params: Json) -> None:
        await self.request.exchange.notify({"jsonrpc": "2.0", "method": method, "params": params})

    def await_completion(self, target: Target, elicitation: Any) -> None:
        """The upstream may say when the user is done at the address, and only this client is to hear that."""
        named, visits = elicitation.get("elicitationId") if isinstance(elicitation, dict) else None, self.pending.visits
        if isinstance(named, str) and len(named) <= _MAX_ID_LENGTH:
            visits[target, named] = (self.line, weakref.ref(self.request.exchange))
            if len(visits) > _MAX_VISITS:
                del visits[next(iter(visits))]

    def sent(self, name: str) -> Any:
        """`inputResponses` or `requestState`, which only the modern era has."""
        return self.request.params.get(name) if self.request.modern else None

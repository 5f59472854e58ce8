"""Which of an agent's conversations a request belongs to, for upstreams that keep state for each."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from registry.gateway.clients.callers import Caller
from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.sessions import group_call, handshake_of
from registry.models import Session
from registry.policy.text.jsontext import Json

HANG_UP_SECONDS = 5
_MOST_KEPT = 10_000
_USES = ("tools/call", "resources/read", "prompts/get")


@dataclass
class _Conversation:
    name: str
    calls: int = 0


@dataclass
class _Connection:
    conversation: _Conversation
    has_listed: bool = False
    calls: int = 0
    used_at: float = field(default_factory=time.monotonic)


class Conversations:
    """A run, a label or a legacy connection is one. Without any, all that one client program sends is one.

    Some clients connect, call and hang up for each call, and a trace may be as short. A connection that does just that,
    without listing first, leaves its conversation to the next of its kind. Two open connections never share one.
    """

    def __init__(self, on_end: Callable[[str], None]) -> None:
        self._on_end = on_end
        self._open: dict[str, _Connection] = {}
        self._left: dict[str, _Conversation] = {}

    def of(self, caller: Caller, exchange: Exchange, method: str, meta: Json) -> str:
        group = group_call(caller, exchange.headers, meta)
        if group.source in (Session.Source.RUN, Session.Source.LABEL):
            return group.key
        program = _program(caller, group.client)
        if not (key := _connection_key(caller, exchange)):
            return program
        connection = self._open[key] = self._open.pop(key, _Connection(_Conversation(key)))
        _trim(self._open)
        if method in _USES:
            if not (connection.calls or connection.has_listed):
                connection.conversation = self._left.pop(program, connection.conversation)
            connection.calls += 1
            connection.conversation.calls += 1
        elif method.endswith("/list") and not connection.calls:
            connection.has_listed = True
        return connection.conversation.name

    def answered(self, caller: Caller, exchange: Exchange) -> None:
        if caller.conversation and (connection := self._open.get(_connection_key(caller, exchange))):
            connection.used_at = time.monotonic()

    def hang_up(self, caller: Caller, exchange: Exchange) -> None:
        if (connection := self._open.pop(_connection_key(caller, exchange), None)) is None:
            return
        ending = [connection.conversation]
        is_prompt = time.monotonic() - connection.used_at < HANG_UP_SECONDS
        if connection.calls == 1 and is_prompt and not connection.has_listed:
            program = _program(caller, handshake_of(exchange.headers["mcp-session-id"]).client)
            # Calls that overlapped had one each. The longest goes on.
            ending += [self._left.pop(program)] if program in self._left else []
            ending.sort(key=lambda it: it.calls)
            self._left[program] = ending.pop()
            _trim(self._left)
        for conversation in ending:
            self._on_end(conversation.name)


def _program(caller: Caller, client: str) -> str:
    return f"{caller.agent_id}:program:{','.join(caller.scenes)}:{client}"


def _connection_key(caller: Caller, exchange: Exchange) -> str:
    minted = handshake_of(exchange.headers.get("mcp-session-id", "")).id
    return minted and f"{caller.agent_id}:connection:{minted}"


def _trim(kept: dict[str, _Connection] | dict[str, _Conversation]) -> None:
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]

"""What an upstream says and asks while it works on a request, and whose call that belongs to."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from registry.policy.text.jsontext import Json
from registry.policy.upstreams.relays import ASKS
from registry.upstreams.mcp.progress import ProgressRelay
from registry.upstreams.protocol import Target

MAX_OPEN_QUESTIONS = 20
_ROOTS = "roots/list"
_INVALID_REQUEST, _METHOD_NOT_FOUND = -32600, -32601


def refusal(message: str, code: int = _INVALID_REQUEST) -> Json:
    return {"error": {"code": code, "message": message}}


_UNANSWERED = refusal("The call ended before the client answered.")


@dataclass(eq=False)
class Listener:
    """The client behind one request."""

    owner: str
    """Which agent it is."""
    capabilities: Json
    log_level: str | None
    on_log: Callable[[Json], Awaitable[None]]
    ask: Callable[[str, Json], Awaitable[Json]]
    """Takes a method and its params, and gives a reply: `result` or `error`."""
    clock: asyncio.Timeout | None = None
    """The request's timeout, which stands still while the client is being asked."""


@dataclass(eq=False)
class _Call:
    listener: Listener
    logs: ProgressRelay
    questions: dict[str, asyncio.Task[None]] = field(default_factory=dict)


class Backchannel:
    def __init__(self, target: Target, post: Callable[[Json], None]) -> None:
        self._target, self._post = target, post
        self._calls: dict[int, _Call] = {}
        self._owners: set[str] = set()
        self._held: dict[str, Json] = {}
        """Requests for roots that came between calls, on an agent's own connection. Its next call brings the answer."""

    @asynccontextmanager
    async def listening(self, request_id: int, listener: Listener) -> AsyncIterator[None]:
        call = self._calls[request_id] = _Call(listener, ProgressRelay(listener.on_log))
        if len(self._owners) < 2:
            self._owners.add(listener.owner)
        held, self._held = self._held, {}
        for message in held.values():
            self.question(message, request_id)
        try:
            yield
            await call.logs.flush()
        finally:
            del self._calls[request_id]
            call.logs.close()
            listener.clock = None
            for question in call.questions.values():
                question.cancel()

    async def answered(self, request_id: int) -> None:
        """Waits for the questions that are open in this call."""
        if questions := list(self._calls[request_id].questions.values()):
            await asyncio.wait(questions)

    def _hold(self, message: Json) -> bool:
        if (
            can_wait := bool(self._target.owner)
            and message["method"] == _ROOTS
            and len(self._held) < MAX_OPEN_QUESTIONS
        ):
            self._held[repr(message["id"])] = message
        return can_wait

    def _call_behind(self, request_id: int | None) -> _Call | None:
        """A message on a request's own response is that request's. A pipe or a standing stream does not say.

        There, even the only call in flight may be hearing the end of an earlier one, so the message is taken as its own
        only if no other agent has ever used this connection.
        """
        if request_id is not None:
            return self._calls.get(request_id)
        return next(iter(self._calls.values())) if len(self._calls) == len(self._owners) == 1 else None

    def serves_only(self, owner: str) -> bool:
        return self._owners == {owner}

    def log(self, params: Json, request_id: int | None) -> None:
        if "logging" in self._target.relay and (call := self._call_behind(request_id)):
            call.logs.push(params)

    def question(self, message: Json, request_id: int | None) -> None:
        method, call = message["method"], self._call_behind(request_id)
        if method == _ROOTS and self._target.owner:  # Any of its owner's calls can say.
            call = call or next(iter(self._calls.values()), None)
        if not isinstance(method, str) or ASKS.get(method) not in self._target.relay:
            reply = refusal("Method not found", _METHOD_NOT_FOUND)
        elif call is None and self._hold(message):
            return
        elif call is None:
            reply = refusal("The gateway cannot tell which call this request belongs to, so it asked nobody.")
        elif len(call.questions) >= MAX_OPEN_QUESTIONS or repr(message["id"]) in call.questions:
            reply = refusal("Too many requests to the client are unanswered.")
        else:
            call.questions[repr(message["id"])] = asyncio.create_task(self._ask(call, message))
            return
        self._post({"id": message["id"], **reply})

    def withdraw(self, question_id: object) -> None:
        self._held.pop(repr(question_id), None)
        for call in self._calls.values():
            if question := call.questions.get(repr(question_id)):
                question.cancel()

    async def _ask(self, call: _Call, message: Json) -> None:
        params, reply = message.get("params"), _UNANSWERED
        _wind(call.listener, None)
        try:
            await call.logs.flush()
            reply = await call.listener.ask(message["method"], params if isinstance(params, dict) else {})
        finally:
            del call.questions[repr(message["id"])]
            if not call.questions:
                _wind(call.listener, asyncio.get_running_loop().time() + self._target.timeout)
            if not (reply is _UNANSWERED and call not in self._calls.values() and self._hold(message)):
                self._post({"id": message["id"], **reply})


def _wind(listener: Listener, deadline: float | None) -> None:
    if listener.clock and not listener.clock.expired():
        listener.clock.reschedule(deadline)

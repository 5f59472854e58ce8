"""One request to an upstream that may log, or ask the client something, before it answers.

A legacy upstream asks in the middle of the request, and a modern one by answering `input_required`. A legacy client is
asked in the middle of its request, and a modern one by being answered `input_required`. Any of the two meets any.
"""

import asyncio
import itertools
import secrets
from collections.abc import Awaitable, Callable

from mcp_types import METHOD_NOT_FOUND, MISSING_REQUIRED_CLIENT_CAPABILITY

from registry.gateway.attempt import Attempt, ProtocolRefusal
from registry.gateway.clients.exchange import Exchange
from registry.gateway.runtime.targets import owner_of
from registry.gateway.steps import rounds
from registry.models import Outcome
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.relays import (
    ANSWER_SECONDS,
    as_relayed,
    can_ask,
    is_logged,
    is_question,
    shared_capabilities,
)
from registry.upstreams.mcp.backchannel import Listener, refusal
from registry.upstreams.protocol import Interrupted, OnProgress, Rejected, Target

MAX_ROUNDS = 10
MAX_PARKED_PER_AGENT = 20
_POLL_SECONDS = 0.1

Send = Callable[[Json, OnProgress | None, Listener], Awaitable[Json]]
"""Makes the request, with these further params."""


async def converse(attempt: Attempt, target: Target, send: Send) -> Json:
    """The upstream's result or, for a modern client, a question."""
    client, earlier = attempt.client, attempt.resumes
    if client and earlier and earlier.parked:
        if not isinstance(waiting := client.pending.parked.pop(earlier.parked, None), Dialogue):
            raise rounds.lost()
        return await waiting.resume(attempt)
    dialogue = Dialogue(attempt, target, send)
    try:
        return await (dialogue.begin() if attempt.is_modern else dialogue.see_through())
    except Rejected as error:
        if missing := dialogue.missing_capabilities(error):
            attempt.may_have_run = False
            code, data = MISSING_REQUIRED_CLIENT_CAPABILITY, attempt.outbound.params({"requiredCapabilities": missing})
            raise ProtocolRefusal(Outcome.ERROR, attempt.outbound.error(error), code=code, data=data) from None
        raise


class Dialogue:
    def __init__(self, attempt: Attempt, target: Target, send: Send) -> None:
        self._attempt, self._target, self._send = attempt, target, send
        client = attempt.client
        self.owner = owner_of(attempt.caller)
        self._capabilities = shared_capabilities(client.capabilities if client else {}, target.relay)
        level = client.log_level if client and "logging" in target.relay else None
        self._listener = Listener(self.owner, self._capabilities, level, self._log, self._ask)
        self._key = secrets.token_hex(12)
        self._numbers = itertools.count(1)
        self._open: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._stirred = asyncio.Event()
        self._expiry: asyncio.TimerHandle | None = None

    async def see_through(self) -> Json:
        """For a legacy client: we make a modern upstream's rounds on its behalf."""
        more: Json = {}
        for _ in range(MAX_ROUNDS):
            result = await self._request(more)
            if not is_question(result):
                return result
            answers = {}
            for key, request in self._requests_in(result).items():
                reply = await self._ask(request["method"], request["params"])
                if "result" not in reply:
                    raise Interrupted(f"Upstream {self._target.name!r} needs input that the client did not give.")
                answers[key] = reply["result"]
            if not answers:
                await asyncio.sleep(_POLL_SECONDS)
            more = _answering(answers, result.get("requestState"))
        raise Interrupted(f"Upstream {self._target.name!r} still asked for input after {MAX_ROUNDS} rounds.")

    async def begin(self) -> Json:
        """For a modern client. The request is a task, since it may have to outlive the client's."""
        client, earlier = self._attempt.client, self._attempt.resumes
        answers = client.sent("inputResponses") if client and self._capabilities else None
        self._task = asyncio.create_task(self._request(_answering(answers, earlier and earlier.state)))
        self._task.add_done_callback(self._ended)
        return await self._next()

    async def resume(self, attempt: Attempt) -> Json:
        assert attempt.client
        assert self._expiry
        attempt.continue_from(self._attempt)
        self._attempt = attempt
        self._expiry.cancel()
        for key, answer in (attempt.client.sent("inputResponses") or {}).items():
            if (asked := self._open.pop(key, None)) and not asked[1].done():
                asked[1].set_result({"result": answer})
        return await self._next()

    def was_asked_on(self, exchange: Exchange) -> bool:
        return bool(self._attempt.client and self._attempt.client.request.exchange is exchange)

    def abandon(self) -> None:
        if client := self._attempt.client:
            client.pending.parked.pop(self._key, None)
        self._task.cancel()

    def missing_capabilities(self, error: Rejected) -> Json:
        """Those that a modern client could declare to be served. What the admin has not allowed is a plain error."""
        client = self._attempt.client
        if client and client.request.modern and error.code == MISSING_REQUIRED_CLIENT_CAPABILITY:
            required = error.data.get("requiredCapabilities") if isinstance(error.data, dict) else None
            return shared_capabilities(required, self._target.relay) if isinstance(required, dict) else {}
        return {}

    async def _next(self) -> Json:
        try:
            while not (self._task.done() or self._open):
                self._stirred.clear()
                await self._stirred.wait()
        except asyncio.CancelledError:
            self._task.cancel()
            raise
        if not self._task.done():
            return self._park()
        if self._task.cancelled():
            raise Interrupted(f"The call to upstream {self._target.name!r} was cancelled.")
        if not is_question(result := self._task.result()):
            return result
        requests = {key: await self._for_client(request) for key, request in self._requests_in(result).items()}
        return rounds.question(self._attempt, requests, state=result.get("requestState"))

    def _park(self) -> Json:
        assert self._attempt.client
        parked = self._attempt.client.pending.parked
        for oldest in [other for other in parked.values() if other.owner == self.owner][: 1 - MAX_PARKED_PER_AGENT]:
            oldest.abandon()
        parked[self._key] = self
        self._expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self.abandon)
        requests = {key: request for key, (request, _) in self._open.items()}
        return rounds.question(self._attempt, requests, parked=self._key)

    def _ended(self, task: asyncio.Task[Json]) -> None:
        if not task.cancelled():
            task.exception()  # Nobody may come back to collect it.
        self._stirred.set()

    async def _request(self, more: Json) -> Json:
        return await self._send(more, self._progress if self._attempt.on_progress else None, self._listener)

    def _requests_in(self, result: Json) -> dict[str, Json]:
        requests, state, name = result.get("inputRequests") or {}, result.get("requestState"), self._target.name
        listed = requests.items() if isinstance(requests, dict) else [("", None)]
        found: dict[str, Json] = {
            key: {"method": it.get("method"), "params": it.get("params") or {}}
            for key, it in listed
            if isinstance(it, dict) and isinstance(it.get("params") or {}, dict)
        }
        if len(found) != len(listed) or not isinstance(state, str | None) or not (found or state):
            raise Interrupted(f"Upstream {name!r} asked for input in a way that we do not understand.")
        if not all(can_ask(self._capabilities, it["method"], it["params"]) for it in found.values()):
            raise Interrupted(
                f"Upstream {name!r} asked for input that the client cannot give, or may not be asked for."
            )
        return found

    async def _for_client(self, request: Json) -> Json:
        return {**request, "params": await self._attempt.outbound.relayed(as_relayed(request["params"]))}

    async def _ask(self, method: str, params: Json) -> Json:
        client = self._attempt.client
        if client is None or not can_ask(self._capabilities, method, params):
            return refusal("The client does not support this request.", METHOD_NOT_FOUND)
        request = await self._for_client({"method": method, "params": params})
        if not client.request.modern:
            if params.get("mode") == "url":  # Only the legacy era has this id, and requires it.
                request["params"] = {"elicitationId": secrets.token_hex(12), **request["params"]}
                client.await_completion(self._target, request["params"])
            return await client.pending.ask(client.line, client.request.exchange, method, request["params"])
        key, answer = f"input-{next(self._numbers)}", asyncio.get_running_loop().create_future()
        self._open[key] = (request, answer)
        self._stirred.set()
        try:
            reply: Json = await answer
        finally:
            self._open.pop(key, None)
        return reply

    async def _progress(self, update: Json) -> None:
        if self._attempt.on_progress:
            await self._attempt.on_progress(update)

    async def _log(self, params: Json) -> None:
        client = self._attempt.client
        if client and is_logged(params.get("level"), client.log_level):
            logger = params["logger"] if isinstance(params.get("logger"), str) else self._target.name
            said = await self._attempt.outbound.relayed({"logger": logger, "data": params.get("data")})
            await client.tell("notifications/message", {"level": params["level"], **said})


def _answering(answers: Json | None, state: object) -> Json:
    return {**({"inputResponses": answers} if answers else {}), **({} if state is None else {"requestState": state})}

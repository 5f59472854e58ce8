"""Passes JSON-RPC messages both ways as they are, in whichever era the client speaks. Nothing is ever sent twice."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from yarl import URL

from console.bridge.routing import Routing, modern_version, part
from registry.policy.text.jsontext import Json, dumps, loads
from registry.upstreams.faults import Fault
from registry.upstreams.net.events import Events
from registry.upstreams.net.http import HttpClient, Response, is_event_stream, read_body

PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
LAST_ANSWERS_SECONDS = 60
MAX_PAUSE_SECONDS = 30
_GET = {"accept": "text/event-stream"}
_POST = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


class Relay:
    def __init__(
        self,
        http: HttpClient,
        url: str,
        headers: dict[str, str],
        *,
        write: Callable[[Json], None],
        log: Callable[[str], None],
    ) -> None:
        self._http, self._url, self._headers, self._write, self._log = http, URL(url), headers, write, log
        self._routing = Routing()
        self._tasks: set[asyncio.Task[None]] = set()
        self._streams: set[asyncio.Task[None]] = set()
        self._requests: dict[str, tuple[asyncio.Task[None], Json]] = {}
        self._handshake: asyncio.Task[None] | None = None
        self._listener: asyncio.Task[None] | None = None

    def take(self, line: bytes) -> None:
        """A line from the client."""
        try:
            value = loads(line.removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            self._write(_error(None, PARSE_ERROR, f"Parse error: {error}"))
            return
        for message in value if isinstance(value, list) and value else [value]:
            if isinstance(message, dict):
                self._dispatch(message)
            else:
                self._write(_error(None, INVALID_REQUEST, "A message must be a JSON object."))

    async def close(self) -> None:
        """The client has said all it will. What it asked for is still answered."""
        if answers := self._tasks - self._streams:
            await asyncio.wait(answers, timeout=LAST_ANSWERS_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if "mcp-session-id" in self._routing.session:
            with contextlib.suppress(Fault, TimeoutError):
                async with asyncio.timeout(2), await self._request("DELETE", self._routing.session):
                    pass

    def _dispatch(self, message: Json) -> None:
        method = message.get("method")
        if method == "notifications/cancelled":
            if found := self._requests.get(dumps(part(message, "params", "requestId"))):
                self._start(self._cancel(message, *found))
            return
        # An answer to the server's own request must not wait for a handshake that may be waiting for it.
        task = self._start(self._post(message, after=self._handshake if method else None))
        if method in ("initialize", "notifications/initialized"):
            self._handshake = task
        if method == "subscriptions/listen":
            self._streams.add(task)
        if _is_request(message):
            key = dumps(message["id"])
            self._requests[key] = (task, message)
            task.add_done_callback(lambda _: self._requests.get(key, [None])[0] is task and self._requests.pop(key))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(self._streams.discard)
        return task

    async def _cancel(self, notice: Json, task: asyncio.Task[None], request: Json) -> None:
        """Over HTTP the modern era cancels by closing the response. The legacy era is also told."""
        self._requests.pop(dumps(request["id"]), None)
        if not modern_version(request):
            await self._post(notice, after=self._handshake)
        task.cancel()

    async def _post(self, message: Json, after: asyncio.Task[None] | None) -> None:
        if after:
            await asyncio.wait([after])
        try:
            headers = _POST | self._routing.headers_for(message)
            async with await self._request("POST", headers, dumps(message).encode()) as response:
                problem = await self._pass_on(message, response)
        except Fault as fault:
            outcome = "the outcome is unknown" if fault.sent else "nothing was sent. Check that it is running"
            problem = f"Toolweir {fault.cause}, so {outcome}." + (f" ({fault.detail})" if fault.detail else "")
        if problem:
            self._log(problem)
            if self._is_awaited(message):
                self._write(_error(message["id"], INTERNAL_ERROR, problem))
        elif message.get("method") == "notifications/initialized":
            if self._listener:
                self._listener.cancel()
            self._listener = self._start(self._listen())
            self._streams.add(self._listener)

    def _is_awaited(self, message: Json) -> bool:
        return _is_request(message) and dumps(message["id"]) in self._requests

    async def _pass_on(self, sent: Json, response: Response) -> str:
        """What went wrong, if the client is still owed an answer."""
        async for message in _messages(response):
            if "method" in message:
                self._write(message)
            elif not _is_request(sent):
                return str(part(message, "error", "message") or "")
            elif message.get("id") in (sent["id"], None) and ("result" in message or part(message, "error", "code")):
                if response.status in (401, 403):
                    self._log(str(part(message, "error", "message")))
                self._routing.learn(sent, message, response.headers)
                if self._is_awaited(sent):
                    self._write(message | {"id": sent["id"]})
                return ""
        if response.status >= 300 or response.content_type == "text/html":
            return (
                f"The server answered with HTTP {response.status} and no MCP message. Check that the URL ends in /mcp."
            )
        return (
            "The connection to Toolweir ended with no answer, so the outcome is unknown." if _is_request(sent) else ""
        )

    async def _listen(self) -> None:
        """The legacy era's standing stream, opened again whenever it ends."""
        pause, may_have_missed = 0.25, False
        while True:
            with contextlib.suppress(Fault):
                async with await self._request("GET", _GET | self._routing.session) as response:
                    if 300 <= response.status < 500 and response.status != 429:
                        return
                    if is_event_stream(response):
                        if may_have_missed:
                            self._write({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
                        pause = 0.25
                        async for message in _messages(response):
                            self._write(message)
            may_have_missed = True
            await asyncio.sleep(pause)
            pause = min(pause * 2, MAX_PAUSE_SECONDS)

    async def _request(self, method: str, headers: dict[str, str], body: bytes | None = None) -> Response:
        return await self._http.send(method, self._url, self._headers | headers, body)


async def _messages(response: Response) -> AsyncIterator[Json]:
    if is_event_stream(response):
        async for _, data in Events(response):
            for message in _decoded(data):
                yield message
    else:
        for message in _decoded(await read_body(response)):
            yield message


def _decoded(data: bytes) -> list[Json]:
    try:
        value = loads(data)
    except ValueError:
        return []
    return [it for it in (value if isinstance(value, list) else [value]) if part(it, "jsonrpc")]


def _is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def _error(request_id: Any, code: int, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}

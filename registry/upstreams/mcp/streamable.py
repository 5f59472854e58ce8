"""The Streamable HTTP transport, in both protocol eras: a POST for each message."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from uuid import uuid4

from registry.policy.text.jsontext import Json
from registry.upstreams.faults import Dropped, Fault, RpcError, SessionLost
from registry.upstreams.mcp import transport
from registry.upstreams.mcp.transport import Headers, MessageLimit, Peer, Replies
from registry.upstreams.net import http, web, wire
from registry.upstreams.net.background import Tasks
from registry.upstreams.net.events import Events
from registry.upstreams.net.shares import Reservation, pace_of
from registry.upstreams.protocol import Target

_POST = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_GET = {"accept": "text/event-stream"}
# The specification asks for 404, but many servers meet a forgotten session with a bare 400, or words like these.
_FORGOTTEN = re.compile(
    rb"^$|session.?id|(invalid|unknown|no) session|session not found|not initiali[sz]ed|protocol version", re.IGNORECASE
)


class StreamableChannel:
    def __init__(self, target: Target, peer: Peer) -> None:
        self._peer = peer
        self._client = web.WebClient(target)
        self._url = self._client.url
        self._session: Headers = {}
        self._target, self._pace = target, pace_of(target.name)
        self._tasks = Tasks()

    async def open(self) -> None:
        """There is nothing to do: connections are made as requests need them."""

    async def exchange(self, request: Json, headers: Headers) -> Json:
        if request["method"] == "initialize":
            self._client.cookies = {}
        response = await self._client.request("POST", self._url, _POST | self._session | headers, wire.encode(request))
        try:
            if response.status == 200 and request["method"] in ("initialize", "server/discover"):
                self._adopt(response, request)
            with Reservation(self._target.name, self._target.timeout) as reservation:
                if http.is_event_stream(response):
                    return await self._streamed_reply(response, request, reservation)
                body = await http.read_body(response, reservation)
            await self._require_session(response, body)
            return self._reply(response, body, request)
        except BaseException:
            response.close()
            raise

    def _adopt(self, response: http.Response, request: Json) -> None:
        if self._client.is_home(response.url):
            self._url = response.url  # Spares each call a redirect from /mcp to /mcp/.
        if request["method"] == "initialize" and (session_id := response.headers.get("mcp-session-id")):
            self._session = {"mcp-session-id": session_id}
        if not self._session:
            self._client.cookies = None  # Any replica will do, and agents share this connection.

    async def _require_session(self, response: http.Response, body: bytes = b"") -> None:
        """Some servers meet a forgotten session with 401 or 403. A ping tells that from the refusal of one request.

        If it is the credential that they refuse, the next handshake says so.
        """
        if not self._session or response.status not in (401, 403):
            return
        refusal = web.bad_status(response, body)
        if refusal.challenge and refusal.challenge.wants_more_scope:
            return
        ping = wire.encode({"jsonrpc": "2.0", "id": f"ping-{uuid4().hex}", "method": "ping"})
        try:
            answer = await self._client.request("POST", self._url, _POST | self._session, ping)
        except Fault:
            return
        answer.close()
        if answer.status == response.status:
            raise SessionLost(refusal.cause, detail=refusal.detail, challenge=refusal.challenge)

    def _reply(self, response: http.Response, body: bytes, request: Json) -> Json:
        status = response.status
        try:
            messages = wire.decode(body)
        except ValueError as error:
            if status == 200 and body.lstrip().startswith(b"{"):
                raise wire.unreadable(error) from None
            messages = []
        reply = next((message for message in messages if wire.reply_id(message) == request["id"]), None)
        if status == 200 and reply:
            return reply
        answered = reply is not None and not self._session
        forgotten = status == 404 or (status == 400 and _FORGOTTEN.search(body))
        if forgotten and not answered and request["method"] not in ("initialize", "server/discover"):
            raise SessionLost(f"no longer knows this connection (HTTP {status})")
        if reply and "error" in reply and status not in (401, 403) and status < 502:
            return reply
        if status == 400 and self._names_an_error(messages) and request["method"] != "initialize":
            raise RpcError(messages[0]["error"])
        raise web.bad_status(response, body)

    @staticmethod
    def _names_an_error(messages: list[Json]) -> bool:
        return bool(messages) and "jsonrpc" in messages[0] and "error" in messages[0]

    async def _streamed_reply(self, response: http.Response, request: Json, reservation: Reservation) -> Json:
        limit = MessageLimit(request)
        while True:
            events = Events(response, self._pace, reservation if limit.applies else None)
            try:
                reply = await self._find_reply(events, request["id"], limit)
            except BaseException:
                response.close()
                raise
            if reply is not None:
                if not response.content.is_eof():
                    self._tasks.start(_drain(response))
                return reply
            response.close()
            response = await self._resume(events)

    async def _find_reply(self, events: Events, request_id: int, limit: MessageLimit) -> Json | None:
        with contextlib.suppress(Dropped):
            async for kind, data in events:
                try:
                    messages = wire.decode(data) if kind == b"message" else []
                except ValueError as error:
                    if data.startswith(b"{"):
                        raise wire.unreadable(error) from None
                    messages = []
                for message in messages:
                    if "method" in message:
                        self._peer.receive(message, request_id)
                    elif wire.reply_id(message) == request_id or "error" in message:
                        return message
                if fault := limit.exceeded_by(len(messages) or 1):
                    raise fault
                await self._pace.rest(transport.cost_of(data, messages))
        return None

    async def _resume(self, events: Events) -> http.Response:
        """A server that numbers its events may close the stream and send the rest when asked. Nothing runs twice."""
        if not (self._session and events.parser.last_id):
            raise http.dropped()
        await asyncio.sleep(min(max(events.parser.retry_seconds, 0.05), 10))
        headers = _GET | self._session | {"last-event-id": events.parser.last_id}
        try:
            response = await self._client.request("GET", self._url, headers)
        except Fault:
            raise http.dropped() from None
        if not http.is_event_stream(response):
            response.close()
            raise http.dropped()
        return response

    async def send(self, message: Json, headers: Headers) -> None:
        if self._session:
            self._session |= {name: value for name, value in headers.items() if name == "mcp-protocol-version"}
        body = wire.encode(message)
        (await self._client.request("POST", self._url, _POST | self._session | headers, body)).close()

    async def listen(self, headers: Headers, on_open: Callable[[], None]) -> None:
        """Read the legacy era's stream of notifications until it ends."""
        response = await self._client.request("GET", self._url, _GET | self._session | headers)
        with contextlib.closing(response):
            if not http.is_event_stream(response):
                await self._require_session(response)
                raise web.bad_status(response)
            on_open()
            replies = Replies(self._peer.receive)
            async for _, data in Events(response, self._pace):
                await self._pace.rest(replies.feed(data))

    async def aclose(self) -> None:
        try:
            await self._tasks.finish(0)
            if self._session:
                with contextlib.suppress(Fault, TimeoutError):
                    async with asyncio.timeout(1):
                        (await self._client.request("DELETE", self._url, self._session)).close()
        finally:
            await self._client.aclose()


async def _drain(response: http.Response) -> None:
    """A connection returns to the pool only once its response has ended."""
    with contextlib.closing(response), contextlib.suppress(Fault, TimeoutError):
        async with asyncio.timeout(1):
            while await http.read_chunk(response):
                pass

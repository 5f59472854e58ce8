"""The HTTP+SSE transport of 2024-11-05: one stream for the server's messages, and a POST for each of ours."""

import contextlib

from registry.policy.text.jsontext import Json
from registry.upstreams.faults import Dropped, Fault, SessionLost
from registry.upstreams.mcp.transport import Headers, Peer, Replies, cost_of
from registry.upstreams.net import http, web, wire
from registry.upstreams.net.background import Tasks
from registry.upstreams.net.events import Events
from registry.upstreams.net.shares import pace_of
from registry.upstreams.protocol import Target


class SseChannel:
    def __init__(self, target: Target, peer: Peer) -> None:
        self._peer = peer
        self._client = web.WebClient(target)
        self._client.cookies = {}
        self._endpoint = self._client.url
        self._replies = Replies(peer.receive)
        self._pace = pace_of(target.name)
        self._tasks = Tasks()
        self._ended = False

    async def open(self) -> None:
        response = await self._client.request("GET", self._client.url, {"accept": "text/event-stream"})
        try:
            if not http.is_event_stream(response):
                raise web.bad_status(response)
            events = Events(response, self._pace)
            async for kind, data in events:
                if kind == b"endpoint":
                    self._endpoint = self._client.checked(data.decode(errors="replace").strip(), response.url)
                    self._tasks.start(self._read(response, events))
                    return
            raise Fault("closed its event stream without naming an endpoint")
        except BaseException:
            response.close()
            raise

    async def _read(self, response: http.Response, events: Events) -> None:
        fault: Fault = Dropped("closed the connection")
        try:
            async for kind, data in events:
                await self._pace.rest(self._replies.feed(data) if kind == b"message" else cost_of(data, []))
        except Fault as error:
            fault = fault if isinstance(error, Dropped) else error
        finally:
            response.close()
            self._ended = True
            self._replies.drop_all(fault)
            self._peer.end(fault)

    async def exchange(self, request: Json, headers: Headers) -> Json:
        return await self._replies.reply_to(request, self.send(request, headers))

    async def send(self, message: Json, headers: Headers) -> None:
        if self._ended:
            raise Dropped("closed the connection")
        headers = {"content-type": "application/json", **headers}
        response = await self._client.request("POST", self._endpoint, headers, wire.encode(message))
        with contextlib.closing(response):
            body = await http.read_body(response)
        if response.status == 404:
            raise SessionLost("no longer knows this connection (HTTP 404)")
        if response.status >= 300:
            raise web.bad_status(response, body)

    async def aclose(self) -> None:
        try:
            await self._tasks.finish(0)
        finally:
            await self._client.aclose()

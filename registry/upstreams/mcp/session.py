"""One MCP session over any channel, from its handshake to its end. Everything goes through `request`."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from typing import Any

from mcp.shared import inbound
from mcp_types import CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY

from registry.policy.text.jsontext import Json
from registry.policy.tools.repairs import Mirrored
from registry.policy.upstreams.relays import ELICITATION_COMPLETE, SHOWS_APPS, TASKS
from registry.upstreams.faults import BadStatus, Dropped, Fault, Flooded, RpcError, SessionLost
from registry.upstreams.mcp.backchannel import Backchannel, Listener
from registry.upstreams.mcp.handshake import Terms, negotiate, result_of
from registry.upstreams.mcp.legacy_sse import SseChannel
from registry.upstreams.mcp.progress import ProgressRelay
from registry.upstreams.mcp.stdio import StdioChannel
from registry.upstreams.mcp.streamable import StreamableChannel
from registry.upstreams.mcp.transport import Headers, Transport
from registry.upstreams.net.background import Tasks
from registry.upstreams.net.trace import TRACE, TRACED_METHODS
from registry.upstreams.protocol import OnNotice, OnProgress, Target

SEND_SECONDS = 5
_PING_SECONDS = 1
_STREAM_SECONDS = 1
"""A server may hold back the head of its stream until it has something to send."""
_SETTLE_SECONDS = 0.15
MAX_RELISTEN_SECONDS = 30
_NOTICES = (
    "notifications/resources/updated",
    "notifications/resources/list_changed",
    "notifications/prompts/list_changed",
    ELICITATION_COMPLETE,
)


class UpstreamSession:
    def __init__(self, target: Target, on_tools_changed: Callable[[], None], on_notice: OnNotice) -> None:
        self.ended: asyncio.Future[Fault] = asyncio.get_running_loop().create_future()
        self._target = target
        self._on_tools_changed = on_tools_changed
        self._on_notice = on_notice
        self._backchannel = Backchannel(target, self._post)
        self._acknowledgements: dict[str, Callable[[], None]] = {}
        self._channel: Transport | None = None
        self._terms = Terms()
        self._next_id = itertools.count(1).__next__
        self._relays: dict[int, ProgressRelay] = {}
        self._has_listened = False
        self._stream_tried: asyncio.Event | None = None
        self._may_want_roots = bool(target.owner) and "roots" in target.relay
        self._giving_roots = asyncio.Lock()
        self._requests = 0
        self._tasks = Tasks()

    async def open(self) -> None:
        target = self._target
        if target.kind == "stdio":
            return await self._open(StdioChannel(target, self))
        if target.transport == "sse":
            return await self._open(SseChannel(target, self))
        try:
            return await self._open(first := StreamableChannel(target, self))
        except BadStatus as refusal:
            if target.transport == "http" or refusal.status not in (200, 400, 404, 405):
                raise
            await first.aclose()
            try:
                return await self._open(SseChannel(target, self))
            except BadStatus as second:
                raise (second if second.status in (401, 403) else refusal) from None

    async def _open(self, channel: Transport) -> None:
        self._channel = channel
        await channel.open()
        relay = self._target.relay
        self._terms = await negotiate(
            channel, self._next_id, relay, modern_first=isinstance(channel, StreamableChannel)
        )
        if "logging" in relay and self._terms.logs and not self._terms.envelope:
            with contextlib.suppress(RpcError):  # One level serves every client, so we filter for each.
                await self.request("logging/setLevel", {"level": "debug"})

    async def request(
        self,
        method: str,
        params: Json,
        on_progress: OnProgress | None = None,
        listener: Listener | None = None,
        mirrored: Mirrored | None = None,
    ) -> Json:
        """The raw result. Cancelling this cancels the upstream's work."""
        assert self._channel
        request_id = self._next_id()
        params, meta = self._in_its_era(method, params, listener)
        relay = None
        if on_progress:
            relay = self._relays[request_id] = ProgressRelay(on_progress)
            meta = {**(meta or {}), "progressToken": request_id}
        if trace := TRACE.get() if method in TRACED_METHODS else {}:
            meta = {**(meta or {}), **trace}
        if meta:
            params = {**params, "_meta": meta}
        request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        reply = None
        self._requests += 1
        try:
            async with self._backchannel.listening(request_id, listener) if listener else contextlib.nullcontext():
                if self._stream_tried and listener:
                    await self._await_stream(self._stream_tried)
                if self._may_want_roots and listener and "roots" in listener.capabilities and not self._terms.envelope:
                    await self._give_roots(request_id)
                reply = await self._channel.exchange(request, {**self._headers(method, params, mirrored), **trace})
            if relay:
                await relay.flush()
            return result_of(reply)
        except (asyncio.CancelledError, Flooded):
            # In the stateless era, closing the HTTP response is the cancellation.
            if reply is None and not self.is_stateless_http:
                self._post({"method": "notifications/cancelled", "params": {"requestId": request_id}})
            raise
        except (SessionLost, Dropped) as fault:
            if not fault.sent:
                self.end(fault)
            raise
        finally:
            self._requests -= 1
            if relay:
                self._relays.pop(request_id).close()

    def _in_its_era(self, method: str, params: Json, listener: Listener | None) -> tuple[Json, Json]:
        """The params and their `_meta`. Only the modern era says in each request what the client can do."""
        params = dict(params)
        meta = dict(params.pop("_meta", {}))
        extensions = meta.pop(CLIENT_CAPABILITIES_META_KEY, {}).get("extensions", {})
        if not self._terms.envelope:
            return params, meta
        if params.pop("task", None) or method.startswith("tasks/"):
            extensions = {**extensions, TASKS: {}}
        elif method.endswith("/list"):
            extensions = SHOWS_APPS  # One list serves every client, and some servers list views only to those.
        capabilities = {
            **(listener.capabilities if listener else {}),
            **({"extensions": extensions} if extensions else {}),
        }
        level = {LOG_LEVEL_META_KEY: listener.log_level} if listener and listener.log_level else {}
        return params, {**meta, **self._terms.envelope, CLIENT_CAPABILITIES_META_KEY: capabilities, **level}

    async def instructions(self) -> str:
        """A stateless server may have been replaced since the handshake, so it is asked again."""
        if not self._terms.envelope:
            return self._terms.instructions
        said = (await self.request("server/discover", {})).get("instructions")
        return said if isinstance(said, str) else ""

    async def _give_roots(self, request_id: int) -> None:
        """Many servers ask once, after the handshake, and judge a call that comes before the answer without roots.

        Nothing says whether a server will ask, or when it has taken the answer in. A ping's round trip stands for both.
        """
        async with self._giving_roots:
            if self._may_want_roots:
                await self._ping()
                await self._backchannel.answered(request_id)
                await self._ping()
                await self._backchannel.answered(request_id)
                await asyncio.sleep(_SETTLE_SECONDS)
                self._may_want_roots = False

    def expect_stream(self) -> None:
        """Says that `listen` is about to be called."""
        if not self._terms.envelope and isinstance(self._channel, StreamableChannel):
            self._stream_tried = asyncio.Event()

    async def _await_stream(self, tried: asyncio.Event) -> None:
        """Some servers ask their questions on the standing stream, and drop those that come before it is open."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STREAM_SECONDS):
                await tried.wait()
        self._stream_was_tried()

    def _stream_was_tried(self) -> None:
        if self._stream_tried:
            self._stream_tried.set()
            self._stream_tried = None

    async def _ping(self) -> None:
        assert self._channel
        with contextlib.suppress(Fault, TimeoutError):
            async with asyncio.timeout(_PING_SECONDS):
                await self._channel.exchange(
                    {"jsonrpc": "2.0", "id": self._next_id(), "method": "ping"}, self._headers()
                )

    @property
    def is_stateless_http(self) -> bool:
        return self._terms.envelope is not None and isinstance(self._channel, StreamableChannel)

    def _headers(self, method: str = "", params: Json | None = None, mirrored: Mirrored | None = None) -> Headers:
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self._terms.version} if self._terms.version else {}
        if params is None or not self.is_stateless_http:
            return headers
        headers[inbound.MCP_METHOD_HEADER] = method
        if key := "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method):
            try:
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
                if mirrored:
                    headers |= inbound.mcp_param_headers(mirrored, params["arguments"])
            except UnicodeEncodeError:
                raise Fault("was not called, because a value that it wants in a header is not valid text") from None
        return headers

    def receive(self, message: Json, request_id: int | None = None) -> None:
        method, params = message["method"], message.get("params")
        params = params if isinstance(params, dict) else {}
        if "id" in message and method == "ping":
            self._post({"id": message["id"], "result": {}})
        elif "id" in message:
            self._backchannel.question(message, request_id)
        elif method == "notifications/message":
            self._backchannel.log(params, request_id)
        elif method == "notifications/cancelled":
            self._backchannel.withdraw(params.get("requestId"))
        elif method in _NOTICES:
            self._on_notice(method, params)
        elif method == "notifications/tools/list_changed":
            self._on_tools_changed()
        elif method == "notifications/subscriptions/acknowledged":
            self._acknowledged(params.get("notifications"))
        elif method == "notifications/progress":
            token = params.get("progressToken")
            if type(token) is int and (relay := self._relays.get(token)):
                relay.put(params)

    def roots_changed(self, owner: str) -> None:
        """A modern server asks in each call, and one that serves other agents too has no roots of this one's."""
        if not self._terms.envelope and self._backchannel.serves_only(owner):
            self._post({"method": "notifications/roots/list_changed"})

    def _post(self, message: Json) -> None:
        async def send() -> None:
            assert self._channel
            with contextlib.suppress(Fault, TimeoutError):
                async with asyncio.timeout(SEND_SECONDS):
                    await self._channel.send({"jsonrpc": "2.0", **message}, self._headers())

        self._tasks.start(send())

    async def listen(self) -> None:
        """Keep a stream open for notifications, where one is needed and offered."""
        loop = asyncio.get_running_loop()
        delay = 0.1
        while not self.ended.done():
            started = loop.time()
            try:
                if not await self._listen_once():
                    return
            except (BadStatus, RpcError, SessionLost) as refusal:
                if isinstance(refusal, RpcError) or getattr(refusal, "status", 404) in (200, 400, 404, 405, 406, 501):
                    # A refusal at first means that there is no such stream. Later, that this is a new server.
                    if self._has_listened:
                        self.end(SessionLost(refusal.cause))
                    return
            except Fault as fault:
                if not fault.sent:
                    self.end(fault)
            finally:
                self._stream_was_tried()
            delay = 0.2 if loop.time() - started > 10 else min(delay * 2, MAX_RELISTEN_SECONDS)
            await asyncio.sleep(delay)

    async def _listen_once(self) -> bool:
        assert self._channel
        if self._terms.envelope and self._terms.announces:
            method = "subscriptions/listen"
            params = {"notifications": self._terms.announces, "_meta": self._terms.envelope}
            request = {"jsonrpc": "2.0", "id": self._next_id(), "method": method, "params": params}
            result_of(await self._channel.exchange(request, self._headers(method, params)))
        elif not self._terms.envelope and isinstance(self._channel, StreamableChannel):
            await self._channel.listen(self._headers(), self._listening)
        else:
            return False
        return True

    async def follow(self, uri: str, on_agreed: Callable[[], None]) -> None:
        """Stay subscribed to a resource, until this is cancelled or the upstream ends it."""
        if self._terms.envelope:
            self._acknowledgements[uri] = on_agreed
            self._requests -= 1  # It has no fate to learn, so it must not keep an ended session open.
            try:
                await self.request("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}})
            finally:
                self._requests += 1
                self._acknowledgements.pop(uri, None)
            return
        await self.request("resources/subscribe", {"uri": uri})
        on_agreed()
        try:
            await asyncio.shield(self.ended)
        finally:
            if not self.ended.done():
                with contextlib.suppress(Fault, TimeoutError):
                    async with asyncio.timeout(SEND_SECONDS):
                        await self.request("resources/unsubscribe", {"uri": uri})

    def _acknowledged(self, agreed: Any) -> None:
        uris = agreed.get("resourceSubscriptions") if isinstance(agreed, dict) else None
        if isinstance(uris, list):
            for uri in self._acknowledgements.keys() & map(str, uris):
                self._acknowledgements[uri]()
        elif agreed != {}:
            self._listening()

    def _listening(self) -> None:
        self._stream_was_tried()
        if self._has_listened:
            self._on_tools_changed()  # An announcement may have been missed while no stream was open.
        self._has_listened = True

    def end(self, fault: Fault) -> None:
        if not self.ended.done():
            self.ended.set_result(fault)

    def last_words(self) -> str:
        return self._channel.stderr_tail() if isinstance(self._channel, StdioChannel) else ""

    @property
    def busy(self) -> bool:
        return self._requests > 0

    async def aclose(self) -> None:
        self.end(Dropped("was disconnected"))
        try:
            await self._tasks.finish(1)
        finally:
            if self._channel:
                await self._channel.aclose()

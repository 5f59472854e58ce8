"""Hands a request to the process that holds its state, over a Unix socket, and relays the answer.

A handed request has no authority of its own: it carries the client's credential, which the other process checks again.
"""

import asyncio
import hmac
import logging
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connections
from mcp_types import INTERNAL_ERROR
from starlette.types import ASGIApp, Message

from registry.gateway.attempt import CHECK_FIRST
from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.rpc import error_body, is_modern
from registry.gateway.protocol.tasks import concerns_a_task
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.streams import RequestContext
from registry.policy.releases.trials import reached_by
from registry.policy.text.jsontext import Json
from registry.upstreams.net.ipc import BROKEN, read_frame, write_frame
from registry.upstreams.net.workers import Workers

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 45
_TELL_SECONDS = 5
_DRAIN_SECONDS = 25
_HANDED = "toolweir.handed"
_SCOPE = ("type", "http_version", "method", "scheme", "path", "root_path", "client", "server")
_STATELESS = ("initialize", "notifications/initialized", "ping", "server/discover")
_LONGEST_TEMPORARY_PATH = 50  # A socket's path may have about 100 bytes.
_ENDED = "The gateway process that held this agent's connections ended or stopped answering during this request."


class Handover:
    def __init__(self, runtime: Runtime, endpoint: ASGIApp) -> None:
        self._runtime, self._endpoint = runtime, endpoint
        self._workers: Workers | None = None
        self._taken: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        workers = self._workers = self._runtime.pool.seats.workers = _join()
        if workers is None:
            yield
            return
        try:
            server = await asyncio.start_unix_server(self._take, workers.socket_of(workers.name), backlog=2048)
            try:
                yield
            finally:
                server.close()
                workers.forget(workers.name)
                if self._taken:
                    await asyncio.wait(self._taken, timeout=_DRAIN_SECONDS)
                await self._runtime.pool.seats.aclose()
        finally:
            workers.leave()

    async def hands_over(self, context: RequestContext, exchange: Exchange, message: Any = None) -> bool:
        """True once the agent's process has answered. False if this one is to."""
        workers = self._workers
        is_stateful = context.live.keeps_state and _needs_state(context, exchange, message)
        if not (workers and (is_stateful or concerns_a_task(message))):
            return False
        while _HANDED not in exchange.scope and (name := workers.serving(context.caller.agent_id)) != workers.name:
            if connection := await self._connect(workers, name):
                await self._relay(*connection, exchange, message if isinstance(message, dict) else {})
                return True
        return False

    async def tell_others(self, exchange: Exchange) -> None:
        """For a cancellation or an answer, whose call any process may hold."""
        if (workers := self._workers) is None or _HANDED in exchange.scope:
            return

        async def tell(name: str) -> None:
            with suppress(*BROKEN):
                async with asyncio.timeout(_TELL_SECONDS):
                    if connection := await self._connect(workers, name):
                        with closing(connection[1]) as writer:
                            _write_request(writer, exchange)
                            await read_frame(connection[0])

        await asyncio.gather(*map(tell, workers.others()))

    @staticmethod
    async def _connect(workers: Workers, name: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        try:
            return await asyncio.open_unix_connection(workers.socket_of(name))
        except (ConnectionRefusedError, FileNotFoundError):
            workers.forget(name)
            return None

    async def _relay(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, exchange: Exchange, message: Json
    ) -> None:
        async def hang_up_with_the_client() -> None:
            while (await exchange.receive_again())["type"] != "http.disconnect":
                pass
            writer.close()

        is_standing = exchange.scope["method"] == "GET" or message.get("method") == "subscriptions/listen"
        if is_standing:
            self._runtime.on_stop.add(writer.close)
        _write_request(writer, exchange)
        watching = asyncio.create_task(hang_up_with_the_client())
        try:
            await _pass_answer(reader, exchange)
        except BROKEN:
            has_an_answer = "id" in message and not writer.is_closing()
            failure = error_body(message.get("id"), INTERNAL_ERROR, f"{_ENDED} {CHECK_FIRST}")
            await exchange.answer(failure if has_an_answer else b"", status=200 if has_an_answer else 503)
        finally:
            self._runtime.on_stop.discard(writer.close)
            watching.cancel()
            writer.close()

    async def _take(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def receive() -> Message:
            if unread:
                return {"type": "http.request", "body": unread.pop(), "more_body": False}
            await hung_up.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            if not (hung_up.is_set() or writer.is_closing()):
                write_frame(
                    writer, {name: it for name, it in message.items() if name != "body"}, message.get("body", b"")
                )
                with suppress(OSError):
                    await writer.drain()

        async def beat() -> None:
            while not hung_up.is_set():
                try:
                    await asyncio.wait_for(reader.read(), HEARTBEAT_SECONDS)
                    hung_up.set()
                except TimeoutError:
                    write_frame(writer, {"type": "heartbeat"})
                except OSError:
                    hung_up.set()

        task, hung_up = asyncio.current_task(), asyncio.Event()
        assert task
        self._taken.add(task)
        task.add_done_callback(self._taken.discard)
        with closing(writer), suppress(*BROKEN):
            scope, *unread = await read_frame(reader)
            scope |= {"query_string": scope["query_string"].encode("latin-1"), _HANDED: True}
            beating = asyncio.create_task(beat())
            try:
                await self._endpoint(scope, receive, send)
            finally:
                beating.cancel()


def _needs_state(context: RequestContext, exchange: Exchange, message: Any) -> bool:
    """In doubt it does."""
    if not isinstance(message, dict):
        return message is None
    method, params, snapshot = message.get("method"), message.get("params"), context.live.snapshot
    if method == "tools/list":
        return context.live.isolates_sessions and not is_modern(exchange)  # See `Conversations`.
    name = params.get("name") if method == "tools/call" and isinstance(params, dict) else None
    if isinstance(name, str) and (served := context.live.surface(context.caller).callable.get(name)):
        upstreams = [snapshot.upstreams.get(it.upstream) for it in reached_by(snapshot, served.tool)]
        return any(it is None or it.keeps_state for it in upstreams)
    return "method" in message and method not in (*_STATELESS, "notifications/cancelled")


async def _pass_answer(reader: asyncio.StreamReader, exchange: Exchange) -> None:
    """Headers wait for the body, or open a stream, so that a failure can be told at any point."""
    start: Message | None = None
    while True:
        async with asyncio.timeout(SILENCE_SECONDS):
            message, body = await read_frame(reader)
        if message["type"] == "http.response.start":
            if dict(message["headers"]).get(b"content-type", b"").startswith(b"text/event-stream"):
                await exchange.start_stream()
            else:
                start, parts = message, []
        elif message["type"] == "http.response.body":
            is_last = not message.get("more_body")
            if start is None:
                await exchange.send(message | {"body": body})
            else:
                parts.append(body)
                if is_last:
                    await exchange.send(start)
                    await exchange.send(message | {"body": b"".join(parts)})
            if is_last:
                return


def _write_request(writer: asyncio.StreamWriter, exchange: Exchange) -> None:
    scope = {name: exchange.scope[name] for name in (*_SCOPE, "headers", "query_string") if name in exchange.scope}
    write_frame(writer, scope, exchange.body)


def _join() -> Workers | None:
    """The folder's name derives from the secret key and the database, so only one installation's processes meet."""
    if sys.platform == "win32":
        return None
    database = repr([str(connections["default"].settings_dict[it]) for it in ("HOST", "PORT", "NAME")])
    name = hmac.new(settings.SECRET_KEY.encode(), f"workers {database}".encode(), "sha256").hexdigest()[:20]
    try:
        parent = tempfile.gettempdir()
        return Workers(Path(parent if len(parent) <= _LONGEST_TEMPORARY_PATH else "/tmp", f"toolweir-{name}"))
    except OSError as error:
        logger.error("This process cannot hand requests to others, so run only one: %s", error)
        return None

"""What answers on the port: /mcp goes to the gateway, the probes are answered here, and the rest goes to `pages`."""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from types import FrameType
from typing import cast

from django.conf import settings
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from console.cors import CrossOrigin
from console.probes import PROBES
from console.request_limits import RequestLimits
from console.scheduler import running_jobs
from console.sub_path import with_prefix, without_prefix
from registry.gateway.protocol.endpoint import Endpoint
from registry.gateway.runtime import tracing
from registry.gateway.runtime.database import DATABASE_ERRORS
from registry.gateway.runtime.process import Runtime
from registry.upstreams.mcp.borrowing import lend
from registry.upstreams.net.ipc import BROKEN, PrivatePort, read_frame, write_frame

_NO_CONSOLE = "This server runs only the gateway. Have the proxy send everything but /mcp to the console's server."
_NO_GATEWAY = "This server runs only the console. Have the proxy send /mcp to the gateway's server."


def django_application() -> ASGIApp:
    from django.core.asgi import get_asgi_application

    # Static files are small, so it does no harm that Django reads each one whole.
    warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")
    return cast(ASGIApp, get_asgi_application())


class Application:
    def __init__(
        self,
        pages: ASGIApp | None,
        *,
        serves_agents: bool = True,
        runs_jobs: bool = False,
        lends_at: PrivatePort | None = None,
        syncs_at: PrivatePort | None = None,
    ) -> None:
        """`lends_at` is where other processes ask to use this one's connections to upstreams, and `syncs_at`
        where this one asks for a sync."""
        self._syncs_at = syncs_at
        self._serves_agents, self._runs_jobs, self._lends_at = serves_agents, runs_jobs, lends_at
        self._pages = RequestLimits(pages) if pages else _not_here(_NO_CONSOLE)
        self._requests = CrossOrigin(self._route)
        self._runtime: Runtime | None = None
        self.endpoint: Endpoint | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if settings.IS_BEHIND_TLS:
            scope["scheme"] = "https"
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        else:
            await self._requests(without_prefix(scope), receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._runtime and scope["type"] == "http" and f"{scope['path']}/".startswith("/mcp/"):
            await (self.endpoint or _not_here(_NO_GATEWAY))(scope, receive, send)
        elif self._runtime and (probe := PROBES.get(scope["path"])):
            await (await probe(self._runtime, scope))(scope, receive, send)
        else:
            await self._pages(with_prefix(scope), receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        async with AsyncExitStack() as stack:
            if self._serves_agents:
                self.endpoint = await stack.enter_async_context(Endpoint.running())
                runtime = self._runtime = self.endpoint.runtime
            else:
                runtime = self._runtime = await stack.enter_async_context(Runtime.running(serves=False))
            stack.enter_context(tracing.exporting())
            if self._runs_jobs:
                stack.enter_context(running_jobs())
            if self._lends_at:
                await stack.enter_async_context(self._lends_at.accepting(partial(_lend, runtime), grace=0))
            if self._syncs_at:
                runtime.sync = partial(_sync_at, self._syncs_at, runtime.sync)
            _on_stop_signal(runtime.stop_holding)
            _end_with_parent()
            gc.freeze()  # What is loaded by now stays for good, so the collector need not walk it again.
            gc.set_threshold(20_000)  # At the default, the calls in flight are walked several times each.
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})


def _not_here(advice: str) -> ASGIApp:
    return JSONResponse({"detail": advice}, 404)


async def _lend(runtime: Runtime, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(*DATABASE_ERRORS):
        await runtime.view.current()  # The borrower may have published a moment ago.
    await lend(runtime.pool.to_lend, reader, writer)


async def _sync_at(port: PrivatePort, here: Callable[[str], Awaitable[None]], upstream: str) -> None:
    """A tool that turned destructive must be suspended soon, so it is done here if it cannot be done there."""
    try:
        reader, writer = await port.connect()
        with closing(writer):
            write_frame(writer, {"upstream": upstream})
            await read_frame(reader)
    except BROKEN:
        await here(upstream)


def _end_with_parent() -> None:
    """A worker whose supervisor was killed would keep the port, and the next start would fail."""

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    if (parent := multiprocessing.parent_process()) and threading.current_thread() is threading.main_thread():
        threading.Thread(target=watch, args=(parent,), name="parent-watch", daemon=True).start()


def _on_stop_signal(action: Callable[[], None]) -> None:
    """The server waits for open responses before it tells us to shut down, so streams must end on the signal."""
    if threading.current_thread() is not threading.main_thread():
        return
    loop = asyncio.get_running_loop()
    servers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def stop(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(action)
        if callable(handler := servers[signal.Signals(number)]):
            handler(number, frame)

    for number, handler in servers.items():
        if callable(handler):
            signal.signal(number, stop)

"""One application for the whole process: /mcp goes to the gateway, and everything else to Django."""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from types import FrameType
from typing import cast

from django.conf import settings
from django.core.asgi import get_asgi_application
from starlette.types import ASGIApp, Receive, Scope, Send

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
_django = cast(ASGIApp, get_asgi_application())
# Static files are small, so it does no harm that Django reads each one whole.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

from console.cors import CrossOrigin  # noqa: E402
from console.probes import PROBES  # noqa: E402
from console.request_limits import RequestLimits  # noqa: E402
from console.scheduler import running_jobs  # noqa: E402
from console.sub_path import with_prefix, without_prefix  # noqa: E402
from registry.gateway.protocol.endpoint import Endpoint  # noqa: E402
from registry.gateway.runtime import tracing  # noqa: E402


class Application:
    def __init__(self, *, runs_jobs: bool) -> None:
        self._runs_jobs = runs_jobs
        self._pages = RequestLimits(_django)
        self._requests = CrossOrigin(self._route)
        self.endpoint: Endpoint | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if settings.IS_BEHIND_TLS:
            scope["scheme"] = "https"
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        else:
            await self._requests(without_prefix(scope), receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.endpoint and scope["type"] == "http" and f"{scope['path']}/".startswith("/mcp/"):
            await self.endpoint(scope, receive, send)
        elif self.endpoint and (probe := PROBES.get(scope["path"])):
            await (await probe(self.endpoint.runtime, scope))(scope, receive, send)
        else:
            await self._pages(with_prefix(scope), receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        async with Endpoint.running() as self.endpoint:
            with tracing.exporting(), running_jobs() if self._runs_jobs else nullcontext():
                _on_stop_signal(self.endpoint.runtime.stop_holding)
                _end_with_parent()
                gc.freeze()  # What is loaded by now stays for good, so the collector need not walk it again.
                gc.set_threshold(20_000)  # At the default, the calls in flight are walked several times each.
                await send({"type": "lifespan.startup.complete"})
                await receive()
        await send({"type": "lifespan.shutdown.complete"})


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


application = Application(runs_jobs=not settings.CELERY_BROKER_URL)

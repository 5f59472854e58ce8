"""What each process of a server runs. Importing this loads what they share, and nothing of the console."""

import asyncio
import gc
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from functools import cache, partial

import uvicorn
from django.conf import settings
from django.db import connections

from console.scheduler import running_jobs
from console.serving.application import Application, django_application
from console.serving.relay import ConsoleRelay, answer_relayed
from console.serving.supervisor import Member, Supervisor
from registry.gateway.runtime import tracing
from registry.policy.text.tokens import load_vocabulary
from registry.services.upstreams.sync import sync_in_background
from registry.upstreams.mcp.borrowing import BorrowedConnection
from registry.upstreams.net.ipc import Handler, PrivatePort, read_frame, write_frame

CONSOLE_IDLE_SECONDS = 300
SYNC_IDLE_SECONDS = 30


def serve_apart(
    listener: socket.socket,
    configure: Callable[[Application], uvicorn.Config],
    *,
    workers: int,
    only: str | None,
    greet: Callable[[], None],
    beside: Callable[[], None] | None,
) -> bool:
    """Until stopped; False if it could not start. `beside` runs once, in a process of its own."""
    to_console, to_gateway, to_sync = PrivatePort(), PrivatePort(), PrivatePort()
    pages = None if only == "gateway" else ConsoleRelay(to_console)
    config = configure(Application(pages, serves_agents=only != "console", lends_at=to_gateway, syncs_at=to_sync))
    others = [Member("sync", partial(_run_sync, to_sync, to_gateway), is_needed_by=to_sync)]
    if pages:
        others.append(Member("console", partial(_run_console, to_console, to_gateway), is_needed_by=to_console))
    if pages and not settings.CELERY_BROKER_URL:
        others.append(Member("jobs", partial(_run_jobs, to_gateway)))
    if beside:
        others.append(Member("demo", partial(_run_beside, beside, to_gateway), restarts=False))

    def on_ready() -> None:
        try:
            greet()
        finally:
            connections.close_all()

    config.load()
    load_vocabulary()  # It is large and slow to load, so all share one copy.
    connections.close_all()
    gc.freeze()  # A collection would write to each page that is shared.
    gateway = partial(_run_gateway, config, listener)
    return Supervisor(listener, gateway, workers, others, config.timeout_graceful_shutdown or 0).run(on_ready)


def _run_gateway(config: uvicorn.Config, listener: socket.socket) -> None:
    sys.setswitchinterval(0.001)  # How long the loop waits for a thread that is busy with a large result.
    server = uvicorn.Server(config)
    server.run(sockets=[listener])
    sys.exit(not server.started)


def _run_console(requests: PrivatePort, gateway: PrivatePort) -> None:
    BorrowedConnection.gateway = gateway
    pages = cache(django_application)  # Loaded by a request, so that a failure is that request's answer.
    with tracing.exporting():
        asyncio.run(_answer_until_idle(requests, lambda *ends: answer_relayed(pages(), *ends), CONSOLE_IDLE_SECONDS))
    os._exit(0)  # No thread may keep it, since the next is started only once it is gone.


def _run_sync(requests: PrivatePort, gateway: PrivatePort) -> None:
    async def sync(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.to_thread(sync_in_background, (await read_frame(reader))[0]["upstream"])
        write_frame(writer, {})

    BorrowedConnection.gateway, BorrowedConnection.borrows_all = gateway, True
    asyncio.run(_answer_until_idle(requests, sync, SYNC_IDLE_SECONDS))
    os._exit(0)


async def _answer_until_idle(requests: PrivatePort, handler: Handler, idle_seconds: float) -> None:
    at_work, used_at = 0, time.monotonic()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal at_work, used_at
        at_work += 1
        try:
            await handler(reader, writer)
        finally:
            at_work, used_at = at_work - 1, time.monotonic()

    async with requests.accepting(answer, grace=None):
        while at_work or time.monotonic() < used_at + idle_seconds:  # noqa: ASYNC110 - a rare wake
            await asyncio.sleep(idle_seconds / 10)


def _run_jobs(gateway: PrivatePort) -> None:
    BorrowedConnection.gateway = gateway
    with running_jobs():
        threading.Event().wait()


def _run_beside(work: Callable[[], None], gateway: PrivatePort) -> None:
    BorrowedConnection.gateway = gateway
    work()
    connections.close_all()
    threading.Event().wait()  # It may have left threads at work.

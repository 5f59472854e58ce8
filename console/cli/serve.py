"""Runs the console, the REST API and the MCP endpoint."""

import errno
import gc
import os
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from console.cli.database import open_database
from console.cli.terminal import Failure, say

if TYPE_CHECKING:
    import uvicorn
    from starlette.types import ASGIApp

GRACEFUL_SHUTDOWN_SECONDS = 25
"""Within the 30 that orchestrators commonly allow."""
KEEP_ALIVE_SECONDS = 620
"""Longer than a load balancer keeps an idle connection (60 s at many, 600 at Google's), or it meets a closing one."""
_OPEN_FILES = 16_384


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="How many gateway processes."
)
@click.option(
    "--only",
    type=click.Choice(["gateway", "console"]),
    help="Serve just /mcp, or just pages, REST and jobs. A proxy in front then sends each its part.",
)
def serve(host: str, port: int, workers: int, only: str | None) -> None:
    """Serve the console, the REST API and /mcp."""
    if only and workers > 1 and not _can_fork():
        raise Failure("--only goes with --workers on Linux alone. Leave out --workers, and start several servers.", 2)
    run_server(host, port, workers, only=only)


def run_server(
    host: str,
    port: int,
    workers: int,
    *,
    only: str | None = None,
    prepare: Callable[[], None] = open_database,
    on_ready: Callable[[], None] | None = None,
) -> None:
    """Serve until stopped. Once requests are answered, `on_ready` runs beside them, in place of the greeting."""
    host = host.strip("[]")
    _allow_many_connections()
    with _bind(host, port) as listener, ExitStack() as stack:
        port = listener.getsockname()[1]
        os.environ.update(_TOOLWEIR_HOST=host, _TOOLWEIR_PORT=str(port))
        if workers > 1:  # Any worker can then report for all.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="toolweir-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        gc.set_threshold(20_000)  # Imports leave little garbage, and looking for it slows them.
        prepare()
        from registry.services.events.pushing import start_event_log

        start_event_log()
        configure, greet = partial(_config, host=host, port=port, workers=workers), partial(_greet, only)
        if _can_fork():
            from console.serving.members import serve_apart

            greeting = (lambda: None) if on_ready else greet
            has_started = serve_apart(listener, configure, workers=workers, only=only, greet=greeting, beside=on_ready)
        else:
            _close_connections()
            threading.Thread(target=_once_ready, args=(host, port, on_ready or greet), daemon=True).start()
            has_started = _serve_together(listener, configure(_whole_application(only)))
    if not has_started:
        raise Failure("The server did not start. The cause is above.")


def _can_fork() -> bool:
    """Windows has no fork, and on macOS the system's libraries do not survive one."""
    return sys.platform == "linux"


def _config(application: "ASGIApp | str", *, host: str, port: int, workers: int) -> "uvicorn.Config":
    import uvicorn

    return uvicorn.Config(
        application,
        host=host,
        port=port,
        workers=workers,
        lifespan="on",
        http="console.serving.responses:HttpProtocol",
        ws="none",
        access_log=False,
        log_config=None,
        log_level="warning",
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACEFUL_SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=60,
    )


def _whole_application(only: str | None) -> "ASGIApp | str":
    if only is None:
        return "console.asgi:application"
    from django.conf import settings

    from console.serving.application import Application, django_application

    if only == "gateway":
        return Application(None)
    return Application(django_application(), serves_agents=False, runs_jobs=not settings.CELERY_BROKER_URL)


def _serve_together(listener: socket.socket, config: "uvicorn.Config") -> bool:
    """Each process runs all that is served. False if it could not start."""
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    with suppress(KeyboardInterrupt):
        if config.workers == 1:
            (server := uvicorn.Server(config)).run(sockets=[listener])
            return server.started
        Multiprocess(config, sockets=[listener]).run()
    return True


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would be met long before the gateway's own."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard) if hard > 0 else _OPEN_FILES, hard))


def _bind(host: str, port: int) -> socket.socket:
    """Bound here, so that a port in use is known before any work is done. The server starts the listening."""
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError) as error:
        raise Failure(f"{host!r} is not an address to listen on. Give one such as 127.0.0.1 or 0.0.0.0.", 2) from error
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise Failure(f"Port {port} is already in use. Stop what uses it, or pick another with --port.") from error
        raise Failure(f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port.", 2) from error
    listener.set_inheritable(True)
    return listener


def _once_ready(host: str, port: int, then: Callable[[], None]) -> None:
    address = ({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
    while True:
        try:
            socket.create_connection(address, timeout=1).close()
            break
        except OSError:
            time.sleep(0.05)
    try:
        then()
    finally:
        _close_connections()


def _greet(only: str | None) -> None:
    from django.conf import settings

    from registry.services.identity.accounts import create_setup_link

    lines = ["Toolweir is running."]
    lines += [f"  Console: {settings.PUBLIC_URL}/"] if only != "gateway" else []
    lines += [f"  MCP:     {settings.PUBLIC_URL}/mcp"] if only != "console" else []
    if only != "gateway" and (token := create_setup_link()):
        # Not by `reverse`, which would load every page: a process that only serves agents never needs them.
        lines += ["Create the first admin with this link. It works once.", f"  {settings.PUBLIC_URL}/setup/{token}/"]
    say("\n".join(lines))


def _close_connections() -> None:
    from django.db import connections

    connections.close_all()

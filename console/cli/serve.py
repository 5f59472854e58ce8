"""Runs the console, the REST API and the MCP endpoint."""

import errno
import os
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import click

from console.cli.database import open_database
from console.cli.terminal import Failure, say

GRACEFUL_SHUTDOWN_SECONDS = 25
"""Within the 30 that orchestrators commonly allow."""
KEEP_ALIVE_SECONDS = 620
"""Longer than a load balancer keeps an idle connection (60 s at many, 600 at Google's), or it meets a closing one."""
_OPEN_FILES = 16_384


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="How many processes.")
def serve(host: str, port: int, workers: int) -> None:
    """Serve the console, the REST API and /mcp."""
    run_server(host, port, workers)


def run_server(
    host: str,
    port: int,
    workers: int,
    *,
    prepare: Callable[[], None] = open_database,
    on_ready: Callable[[], None] | None = None,
) -> None:
    """Serve until stopped. Once requests are answered, `on_ready` runs in a thread, in place of the greeting."""
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    host = host.strip("[]")
    _allow_many_connections()
    with _bind(host, port) as listener:
        port = listener.getsockname()[1]
        os.environ.update(_TOOLWEIR_HOST=host, _TOOLWEIR_PORT=str(port))
        prepare()
        config = uvicorn.Config(
            "console.asgi:application",
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            ws="none",
            access_log=False,
            log_config=None,
            log_level="warning",
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACEFUL_SHUTDOWN_SECONDS,
            timeout_worker_healthcheck=60,
        )
        _close_connections()
        threading.Thread(target=_once_ready, args=(host, port, on_ready or _greet), daemon=True).start()
        if workers > 1:
            with tempfile.TemporaryDirectory(prefix="toolweir-metrics-") as folder:
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # Any worker can then report for all.
                Multiprocess(config, sockets=[listener]).run()
            return
        server = uvicorn.Server(config)
        try:
            server.run(sockets=[listener])
        except KeyboardInterrupt:
            return
        if not server.started:
            raise Failure("The server did not start. The cause is above.")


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


def _greet() -> None:
    from django.conf import settings

    from registry.services.identity.accounts import create_setup_link

    lines = ["Toolweir is running.", f"  Console: {settings.PUBLIC_URL}/", f"  MCP:     {settings.PUBLIC_URL}/mcp"]
    if token := create_setup_link():
        # Not by `reverse`, which would load every page: a process that only serves agents never needs them.
        lines += ["Create the first admin with this link. It works once.", f"  {settings.PUBLIC_URL}/setup/{token}/"]
    say("\n".join(lines))


def _close_connections() -> None:
    from django.db import connections

    connections.close_all()

"""Joins the relay to standard input and output."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from console.bridge.relay import Relay
from registry.policy.http import LOOPBACK_NAMES
from registry.policy.text.jsontext import Json, dumps

CONNECT_SECONDS = 15


async def run_bridge(url: str, headers: dict[str, str], log: Callable[[str], None]) -> None:
    """Until the client closes our standard input."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    # No limit on a whole request: a call may wait for an approval, and the client has its own timeout.
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS)
    # The server closes a connection that idles for five seconds, and a call that meets the closing is lost.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=3)
    async with aiohttp.ClientSession(headers=headers, timeout=timeout, connector=connector, proxy=_proxy(url)) as http:
        relay = Relay(http, url, write=_write, log=log)

        def read() -> None:
            # A thread, because Windows cannot wait on a pipe. Its own reader, so that it holds no lock at exit.
            with suppress(OSError), open(sys.stdin.fileno(), "rb", closefd=False) as lines:
                for line in lines:
                    if line.strip():
                        loop.call_soon_threadsafe(relay.take, line)
            loop.call_soon_threadsafe(ended.set)

        threading.Thread(target=read, daemon=True).start()
        await ended.wait()
        await relay.close()


def _write(message: Json) -> None:
    data = memoryview(dumps(message).encode() + b"\n")
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]


def _proxy(url: str) -> str | None:
    parts = urlsplit(url)
    return None if parts.hostname in LOOPBACK_NAMES or proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)

"""Joins the relay to standard input and output."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import aclosing, suppress

from console.bridge.relay import Relay
from registry.policy.text.jsontext import Json, dumps
from registry.upstreams.net.http import HttpClient


async def run_bridge(url: str, headers: dict[str, str], log: Callable[[str], None]) -> None:
    """Until the client closes our standard input."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    async with aclosing(HttpClient()) as http:
        relay = Relay(http, url, headers, write=_write, log=log)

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

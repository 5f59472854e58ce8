"""Shorthand for tests of the adapters."""

import asyncio
import json
import subprocess
import time

from registry.upstreams.pool import Pool
from registry.upstreams.protocol import Target
from tests.support.upstreams.fake import stdio_command


def url_target(upstream, **fields):
    return Target(**{"name": "notes", "kind": "url", "url": upstream.url, **fields})


def stdio_target(*flags, **fields):
    return Target(**{"name": "notes", "kind": "stdio", "command": tuple(stdio_command(*flags)), **fields})


async def call(connection, name, *, is_read=False, on_progress=None, **arguments):
    return await connection.call_tool(name, arguments, is_read=is_read, on_progress=on_progress)


async def say(connection, name, **arguments):
    return (await call(connection, name, **arguments))["content"][0]["text"]


async def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value


class RecordingPool(Pool):
    def __init__(self):
        self.changes, self.health = [], []
        super().__init__(self.changes.append, lambda name, error: self.health.append((name, error is None)))


class StdioLog:
    """Reads what the stdio server writes under `--log`."""

    def __init__(self, path):
        self.path = path

    def entries(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()] if self.path.exists() else []

    def starts(self):
        return [entry["pids"] for entry in self.entries() if "pids" in entry]

    def count(self, method):
        return sum(entry.get("method") == method for entry in self.entries())

    def alive(self):
        pids = ",".join(str(pid) for start in self.starts() for pid in start)
        states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True).stdout.split()
        return sum(not state.startswith("Z") for state in states)

"""Starts and stops what is measured: each on a free loopback port."""

import asyncio
import json
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

from benchmarks.rig import processes
from benchmarks.rig.load import BenchmarkError, Endpoint, connect

ROOT = Path(__file__).resolve().parents[2]
FASTMCP_PYTHON = ROOT / ".tools" / "fastmcp" / "bin" / "python"
TOOLWEIR = str(Path(sys.executable).with_name("toolweir"))
_START_TIMEOUT = 90
_LOG_TIMEOUT = 60
_MAKE_KEYS = """
from registry.services.access import Actor
from registry.services.identity.agents import create_agent
for number in range({}):
    print(create_agent(actor=Actor.operator(), name=f"benchmark-{{number}}", role="reader")[1])
"""
_READ_LOG = """
import json
from registry.models import Call
from registry.policy.text.redaction import was_too_long
ids = list(Call.objects.filter(outcome="ok").values_list("pk", flat=True))
sample = Call.objects.filter(pk__in=ids[:: len(ids) // 200 + 1]).iterator(10)
kept = (call for call in sample if not was_too_long(call.result))
print(len(ids), sum(json.loads(call.arguments)["query"] not in call.result for call in kept))
"""


class Log:
    """Toolweir's log of calls, watched from outside, so that work which follows an answer is counted."""

    def __init__(self, query: Callable[[str], Any]) -> None:
        self._query = query
        self._last_id = self._settled = 0

    def wait_for(self, calls: int) -> None:
        deadline = time.perf_counter() + _LOG_TIMEOUT
        while self._settled < calls:
            count, last_id = self._query(
                f"SELECT count(duration_ms), max(id) FROM registry_call WHERE id > {self._last_id}"
            ).fetchone()
            if self._settled + count >= calls:
                self._settled, self._last_id = self._settled + count, last_id
            elif time.perf_counter() > deadline:
                raise BenchmarkError(f"Of {calls} answered calls, only {self._settled + count} were settled in time.")
            else:
                time.sleep(0.005)


@dataclass(frozen=True)
class Server:
    name: str
    endpoint: Endpoint
    pid: int
    start_seconds: float
    log: Log | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.endpoint.port}/mcp"

    def memory_mb(self) -> float:
        return processes.memory_mb(self.pid)

    def cpu_seconds(self) -> float:
        return processes.cpu_seconds(self.pid)

    def finish(self) -> None:
        """Returns once every call that it answered is whole in its log."""
        if self.log:
            self.log.wait_for(self.endpoint.calls)


@contextmanager
def upstream(app: str = "benchmarks.rig.upstream:app") -> Iterator[Server]:
    command = [sys.executable, "-m", "uvicorn", app, "--lifespan", "off", "--no-access-log"]
    with _running("direct", [*command, "--timeout-keep-alive", "600", "--port"], {}) as server:
        yield server


@contextmanager
def fastmcp(upstream_url: str) -> Iterator[Server]:
    if not FASTMCP_PYTHON.exists():
        raise BenchmarkError("FastMCP is not installed. `make bench` installs it.")
    version = output([str(FASTMCP_PYTHON), "-c", "import fastmcp.server; print(fastmcp.__version__)"], {})
    command = [str(FASTMCP_PYTHON), str(Path(__file__).with_name("fastmcp_proxy.py")), upstream_url]
    environment = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
    with _running(f"FastMCP {version} proxy", command, environment) as server:
        yield server


@contextmanager
def toolweir(
    name: str, upstream_url: str, database_url: str = "", agents: int = 1, workers: int = 1
) -> Iterator[Server]:
    """Toolweir as a user would set it up. On the way out, checks that its log holds every call that it answered."""
    with tempfile.TemporaryDirectory(prefix="toolweir-bench-") as folder:
        environment = {"TOOLWEIR_DATA_DIR": folder, "DATABASE_URL": database_url}
        key = set_up(environment, upstream_url)
        other_keys = shell(_MAKE_KEYS.format(agents - 1), environment).split() if agents > 1 else []
        database: Any = (
            psycopg.connect(database_url, autocommit=True)
            if database_url
            else sqlite3.connect(Path(folder) / "toolweir.sqlite3")
        )
        with closing(database), serve(name, environment, key, workers) as server:
            server.endpoint.other_keys = other_keys
            yield replace(server, log=Log(database.execute))

        logged, wrong = map(int, shell(_READ_LOG, environment).split())
        if logged != server.endpoint.calls:
            raise BenchmarkError(f"{name} answered {server.endpoint.calls} calls, but its log holds {logged}.")
        if wrong:
            raise BenchmarkError(f"In a sample of the log of {name}, {wrong} calls lack their own result.")


def shell(code: str, environment: dict[str, str]) -> str:
    return output([sys.executable, "manage.py", "shell", "-v", "0", "-c", code], environment)


def config_for(upstream_url: str) -> dict[str, Any]:
    upstreams = {"records": {"url": upstream_url, "prefix": ""}}
    reader = {"allow": ["records:read"], "budget": {"calls": 10**9, "result_tokens": 10**12, "per": "day"}}
    return {"upstreams": upstreams, "roles": {"reader": reader}}


def set_up(environment: dict[str, str], upstream_url: str) -> str:
    """Returns an agent's key."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "toolweir.yaml"
        config.write_text(json.dumps(config_for(upstream_url)))
        output([TOOLWEIR, "apply", str(config)], environment)
    return output([TOOLWEIR, "key", "create", "benchmark", "--role", "reader"], environment)


def serve(name: str, environment: dict[str, str], key: str, workers: int = 1) -> AbstractContextManager[Server]:
    return _running(name, [TOOLWEIR, "serve", "--workers", str(workers), "--port"], environment, key)


@contextmanager
def scratch_database(server_url: str) -> Iterator[str]:
    """The URL of a new database beside the one in `server_url`, which is left as it is."""
    name = f"toolweir_bench_{secrets.token_hex(4)}"
    with psycopg.connect(server_url, autocommit=True, connect_timeout=5) as connection:
        for setting in ("fsync", "synchronous_commit"):
            if connection.execute("SELECT current_setting(%s)", [setting]).fetchone() == ("off",):
                raise BenchmarkError(f"DATABASE_URL's server has {setting} off, so its log is not durable. Unset it.")
        connection.execute(f"CREATE DATABASE {name}")
        try:
            parts = urlsplit(server_url)
            yield f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}"
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _environment(settings: dict[str, str]) -> dict[str, str]:
    own = ("TOOLWEIR_", "CELERY_", "DJANGO_", "FASTMCP_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)} | settings


def output(command: list[str], settings: dict[str, str]) -> str:
    result = subprocess.run(command, env=_environment(settings), cwd=ROOT, capture_output=True, text=True, timeout=900)
    if result.returncode:
        raise BenchmarkError(f"`{' '.join(command)}` failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


@contextmanager
def _running(name: str, command: list[str], settings: dict[str, str], key: str = "") -> Iterator[Server]:
    """Runs `command` with a port as its last argument. The start time runs until the first call is answered."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = Endpoint(probe.getsockname()[1], key)
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, str(endpoint.port)], env=_environment(settings), cwd=ROOT, stdout=log, stderr=log
        ) as process,
    ):
        try:
            while not asyncio.run(_answers(endpoint)):
                if process.poll() is not None or time.perf_counter() - start > _START_TIMEOUT:
                    log.seek(0)
                    raise BenchmarkError(f"{name} did not start:\n{log.read()}")
                time.sleep(0.02)
            yield Server(name, endpoint, process.pid, time.perf_counter() - start)
        finally:
            process.terminate()
            try:
                process.wait(timeout=20)
            except subprocess.TimeoutExpired:
                process.kill()


async def _answers(endpoint: Endpoint) -> bool:
    try:
        async with connect(endpoint) as connection:
            await connection.call()
    except ConnectionRefusedError:
        return False
    return True

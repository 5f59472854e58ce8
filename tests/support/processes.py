"""Runs the real `toolweir` command and real servers, on a database of their own.

    with Installation(tmp_path) as site:
        site.apply({"upstreams": {...}, "roles": {"lead": {"allow": ["*"]}}})
        key = site.key("bot", "lead")
        one, two = site.serve(), site.serve()     # two processes, one database
        ... one.url, one.mcp_url, one.output, one.kill() ...

The database is SQLite in the folder, or a fresh PostgreSQL database when DATABASE_URL is set. Either is copied from
a template that is migrated already.

Each process is a copy of one that has loaded Toolweir, which saves seconds; `fresh=True` starts each from nothing.
Where no second process is the point, use the `server` fixture and `command.toolweir`.
"""

import atexit
import fcntl
import hashlib
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import yaml

from tests.support.databases import postgres_url
from tests.support.forking import Forker

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "console"]
PATIENCE = 240


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _start(arguments, env, folder, streams, command=COMMAND):
    """In a process group of its own. `streams` are the files of its input, its output and its errors."""
    with streams[0].open("rb") as stdin, streams[1].open("ab") as stdout, streams[2].open("ab") as stderr:
        return subprocess.Popen(
            [*command, *arguments],
            env=env,
            cwd=folder,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )


class Server:
    """One `toolweir serve`, in a process group of its own."""

    def __init__(self, arguments, *, env, folder, command=COMMAND, start=None):
        self._log = folder / f"server-{uuid.uuid4().hex[:8]}.log"
        self._log.touch()
        start = start or partial(_start, command=command)
        self.process = start(arguments, env, folder, [Path(os.devnull), self._log, self._log])
        self.port = int(arguments[arguments.index("--port") + 1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.mcp_url = f"{self.url}/mcp"

    @property
    def output(self):
        """All that it has printed, on both streams."""
        return self._log.read_text(errors="replace")

    def wait_for(self, pattern):
        """The first match of `pattern` in the output, once there is one. Each new line renews the patience."""
        output, deadline = "", time.monotonic() + PATIENCE
        while True:
            ended = self.process.poll() is not None
            if output != (output := self.output):
                deadline = time.monotonic() + PATIENCE
            if found := re.search(pattern, output):
                return found
            assert not ended and time.monotonic() < deadline, f"Never printed {pattern!r}:\n{self.output}"
            time.sleep(0.05)

    def stop(self, how=signal.SIGTERM):
        """Ask it to stop, and return its exit code."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def kill(self):
        """kill -9, workers too."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Installation:
    """A data folder and a database. `env` is added to each process's environment; `migrated=False` starts empty.

    With `sqlite` it makes no PostgreSQL database even when the suite runs on one.
    """

    def __init__(self, folder, *, env=None, migrated=True, sqlite=False, fresh=False, command=COMMAND):
        self.folder = Path(folder)
        self.data_dir = self.folder / "data"
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.servers = []
        self.env = _environment() | {"TOOLWEIR_DATA_DIR": str(self.data_dir)}
        self._command, self._may_fork = command, command is COMMAND and not fresh
        self._database = None
        if postgres_url() and not sqlite:
            self._database = f"toolweir_{uuid.uuid4().hex}"
            source = f" TEMPLATE {migrated_postgres()}" if migrated else ""
            _administer(f"CREATE DATABASE {self._database}{source}")
            self.env["DATABASE_URL"] = urlsplit(postgres_url())._replace(path=f"/{self._database}").geturl()
        elif migrated:
            shutil.copy(migrated_sqlite(), self.data_dir / "toolweir.sqlite3")
        self.env |= env or {}

    def run(self, *arguments, input="", env=None, check=True):
        """The finished command, with `stdout`, `stderr` and `returncode`."""
        with tempfile.TemporaryDirectory(prefix="toolweir-streams-") as folder:
            streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
            for path, text in zip(streams, (input, "", ""), strict=True):
                path.write_text(text, encoding="utf-8")
            process = self._start(list(map(str, arguments)), self.env | (env or {}), self.folder, streams)
            try:
                code = process.wait(PATIENCE)
            finally:
                process.send_signal(signal.SIGKILL)
            stdout, stderr = (path.read_text(encoding="utf-8") for path in streams[1:])
        assert not (check and code), f"Exit code {code}:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def _start(self, arguments, env, folder, streams):
        if self._may_fork and Forker.can_take(dict(env.items() - _environment().items())):
            return _forker().start(arguments, env, folder, streams)
        return _start(arguments, env, folder, streams, self._command)

    def apply(self, config, *options, **keywords):
        """`config` is YAML text, or a dict."""
        path = self.folder / "toolweir.yaml"
        path.write_text(config if isinstance(config, str) else yaml.safe_dump(config), encoding="utf-8")
        return self.run("apply", path, *options, **keywords)

    def key(self, name, role, *options):
        return self.run("key", "create", name, "--role", role, *options).stdout.strip()

    def token(self, username, group="admin"):
        """A new user's REST API token."""
        self.run("user", "create", username, "--group", group)
        return self.run("token", "create", username).stdout.strip()

    def serve(self, *options, port=None, env=None):
        """A server that answers requests."""
        arguments = ["serve", "--port", str(port or free_port()), *map(str, options)]
        server = Server(arguments, env=self.env | (env or {}), folder=self.folder, start=self._start)
        self.servers.append(server)
        server.wait_for("Toolweir is running")
        return server

    def execute(self, sql):
        """The rows of one statement, run straight on the database."""
        if "DATABASE_URL" in self.env:
            connection = psycopg.connect(self.env["DATABASE_URL"])
        else:
            connection = sqlite3.connect(self.data_dir / "toolweir.sqlite3", timeout=PATIENCE)
        with closing(connection), connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def close(self):
        for server in self.servers:
            with suppress(subprocess.TimeoutExpired):
                server.stop()
            server.kill()
        if self._database:
            _administer(f"DROP DATABASE IF EXISTS {self._database} WITH (FORCE)")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def _environment():
    # Without bytecode, each start would compile the product again.
    ours = ("TOOLWEIR_", "_TOOLWEIR_", "DJANGO_", "CELERY_", "OTEL_", "DATABASE_URL", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {"PYTHONPATH": str(ROOT)}


@cache
def _forker():
    forker = Forker(_environment())
    atexit.register(forker.close)
    return forker


def _administer(sql):
    with psycopg.connect(postgres_url(), autocommit=True) as connection:
        connection.execute(sql)


@cache
def migrated_sqlite():
    """An empty database to copy. It is kept between runs, for as long as the migrations and libraries are the same."""
    sources = [ROOT / "uv.lock", ROOT / "console/settings.py", *sorted(ROOT.glob("*/migrations/*.py"))]
    path = ROOT / ".pytest_cache" / f"{hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()}.sqlite3"
    path.parent.mkdir(exist_ok=True)
    with (path.parent / "migrating.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                site = Installation(folder, migrated=False, sqlite=True, fresh=True)
                site.run("user", "list")
                site.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                (site.data_dir / "toolweir.sqlite3").rename(path)
    return path


@cache
def migrated_postgres():
    """The name of an empty database to copy."""
    folder = tempfile.mkdtemp(prefix="toolweir-template-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    template = Installation(folder, migrated=False)
    atexit.register(template.close)
    template.run("user", "list")
    return template._database

"""A process that loads Toolweir once, and runs each `toolweir` command that it is sent in a copy of itself."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import time

_LIBRARIES = (
    *("aiohttp", "mcp", "psycopg", "starlette.responses", "uvicorn", "uvloop"),
    *("django.core.handlers.asgi", "django.core.management.commands.migrate", "drf_spectacular.openapi"),
)
_READ_WHILE_LOADING = ("LD_", "OTEL_", "PYTHON", "SSL_", "TOOLWEIR_SSO_", "TZ")


class Forker:
    def __init__(self, env):
        self._folder, self._turn = tempfile.TemporaryDirectory(prefix="toolweir-forker-"), threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env=env | {"TOOLWEIR_DATA_DIR": self._folder.name, "DJANGO_SETTINGS_MODULE": "console.settings"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    @staticmethod
    def can_take(changes):
        """Whether these variables still take effect in a process that is loaded already."""
        return not any(name.startswith(_READ_WHILE_LOADING) for name in changes)

    def start(self, arguments, env, folder, streams):
        """`streams` are the files of its input, its output and its errors."""
        return Forked(self, self.ask([arguments, env, folder, streams]), arguments)

    def ask(self, question):
        with self._turn:
            print(json.dumps(question, default=str), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate()
        self._folder.cleanup()


class Forked:
    """As much of `Popen` as the tests use."""

    def __init__(self, forker, pid, arguments):
        self._forker, self.pid, self.args, self.returncode = forker, pid, arguments, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._forker.ask(self.pid)
        return self.returncode

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.03)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _load():
    """Not the gateway or the pages: their metrics depend on what `serve` sets before it imports them."""
    import pkgutil
    from importlib import import_module

    import django

    django.setup()
    for package in ("console.cli", "registry.migrations", "registry.policy", "registry.services"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    for name in _LIBRARIES:
        import_module(name)
    import_module("registry.policy.text.tokens").count_tokens("Loads the vocabulary.")
    gc.freeze()
    assert threading.active_count() == 1, "A copy would lack the other threads."


def _run(arguments, env, folder, streams):
    from django.conf import settings
    from django.db import connections
    from django.utils.functional import empty

    from console.cli.main import main

    os.setsid()
    for number, path in enumerate(streams):
        os.dup2(opened := os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
        os.close(opened)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    # Forget the settings and the database that were loaded, so that this command's environment is read.
    del sys.modules["console.settings"]
    settings._wrapped = empty
    connections.__init__()
    del connections.settings
    main(arguments, prog_name="toolweir")


def _serve():
    """Answers a command with the id of its process, and an id with its exit code, if it has one yet."""
    _load()
    while line := sys.stdin.readline():
        if isinstance(question := json.loads(line), int):
            ended, status = os.waitpid(question, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif not (answer := os.fork()):
            sys.exit(_run(*question))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()

"""A process that loads Toolweir once, and runs each `toolweir` command that it is sent in a copy of itself."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

_PATIENCE = 240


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

    def run(self, arguments, env, folder):
        streams = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        with self._turn:
            print(json.dumps([arguments, env, folder, streams], default=str), file=self._process.stdin, flush=True)
            code = int(self._process.stdout.readline())
            return subprocess.CompletedProcess(arguments, code, *(it.read_text(encoding="utf-8") for it in streams))

    def close(self):
        self._process.communicate()
        self._folder.cleanup()


def _load():
    import pkgutil
    from importlib import import_module

    import django

    django.setup()
    for package in ("console.cli", "registry.services"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)


def _run(arguments, env, folder, streams):
    from django.conf import settings
    from django.db import connections
    from django.utils.functional import empty

    from console.cli.main import main

    signal.alarm(_PATIENCE)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    # Forget the settings and the database that were loaded, so that this command's environment is read.
    del sys.modules["console.settings"]
    settings._wrapped = empty
    connections.__init__()
    del connections.settings
    try:
        main(arguments, prog_name="toolweir")
    except SystemExit as ended:
        return ended.code or 0


def _serve():
    _load()
    for line in sys.stdin:
        if not (pid := os.fork()):
            code = 1
            try:
                code = _run(*json.loads(line))
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(code)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()

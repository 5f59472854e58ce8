"""A real Gitea on a loopback port, started once in each test process. `gitea().user()` gives a test its own user."""

import atexit
import functools
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx2

from tests.support.upstreams.real_servers import TOOLS, unavailable

PROGRAMS = TOOLS / "gitea" / "bin"
PASSWORD = "sample-password-1"
_SETTINGS = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = warn
"""


@dataclass(frozen=True)
class User:
    name: str
    token: str
    api: httpx2.Client
    """Gitea's own API as this user, to arrange and to check: `user.api.post("user/repos", json={...})`."""


class Gitea:
    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="toolweir-gitea-"))
        self._numbers = itertools.count(1)
        self._process = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.base_url, self.document_url = f"{self.url}/api/v1", f"{self.url}/swagger.v1.json"

    def start(self):
        (self._folder / "app.ini").write_text(_SETTINGS.format(port=self._port))
        # Gitea refuses to run as root, and another user may not be able to enter the checkout.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        if os.geteuid() == 0:
            shutil.copy(PROGRAMS / "gitea", self._folder)
            for path in (self._folder, self._folder / "app.ini"):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)
        self._finish(self._run("migrate"))
        credentials = ("--username", "sample-admin", "--password", PASSWORD, "--email", "admin@example.com")
        self._finish(self._run("admin", "user", "create", "--admin", "--must-change-password=false", *credentials))
        self._process = self._run("web")
        deadline = time.monotonic() + 120
        while not self._answers():
            assert self._process.poll() is None and time.monotonic() < deadline, self._log()
            time.sleep(0.1)

    def user(self, name=None):
        """A new sample user with a token for everything that they own."""
        name = name or f"sample-user-{next(self._numbers)}"
        fields = {"username": name, "password": PASSWORD, "email": f"{name}@example.com", "must_change_password": False}
        with httpx2.Client(base_url=self.base_url, timeout=60, trust_env=False) as api:
            api.post("admin/users", json=fields, auth=("sample-admin", PASSWORD)).raise_for_status()
            made = api.post(f"users/{name}/tokens", json={"name": "tests", "scopes": ["all"]}, auth=(name, PASSWORD))
        token = made.raise_for_status().json()["sha1"]
        headers = {"Authorization": f"token {token}"}
        return User(name, token, httpx2.Client(base_url=self.base_url, headers=headers, timeout=60, trust_env=False))

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, *arguments):
        account, folder = self._account, self._folder
        program = shutil.which("gitea", path=f"{folder}:{PROGRAMS}")
        environment = {
            "PATH": f"{os.environ['PATH']}:{PROGRAMS}",
            "HOME": str(folder),
            "USER": account.pw_name,
        }
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        command = [program, "--work-path", folder, "--config", folder / "app.ini", *arguments]
        with (folder / "output.log").open("ab") as log:
            return subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, **identity)

    def _finish(self, process):
        assert process.wait(120) == 0, self._log()

    def _answers(self):
        try:
            return httpx2.get(f"{self.base_url}/version", timeout=60, trust_env=False).is_success
        except httpx2.TransportError:
            return False

    def _log(self):
        return (self._folder / "output.log").read_text(errors="replace")[-3000:]


@functools.cache
def gitea():
    if not (PROGRAMS / "gitea").exists():
        unavailable("Gitea is not installed. `make test` installs it where micromamba is on PATH.")
    server = Gitea()
    atexit.register(server.stop)
    server.start()
    return server

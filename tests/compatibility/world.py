"""What stands around a sample installation: its upstreams, its clock, and a person at a browser."""

import base64
import errno
import json
import os
import shlex
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx2
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from prometheus_client.parser import text_string_to_metric_families

from tests.support.upstreams.fake import FakeUpstream, stdio_command, tool, wait_until
from tests.support.upstreams.http_api import Received, pets
from tests.support.wire import fetch

HERE = Path(__file__).parent
# Stored secrets go only to the origin that they were given for, so the port is fixed. Tests take turns at it.
PORT = 28471
ORIGIN = f"http://127.0.0.1:{PORT}"
PUBLIC_URL = "http://localhost:8000"
HOST = {"Host": "localhost:8000"}
"""OAuth tokens are bound to the address, which must not change with the port of each test's server."""
PASSWORD = "sample-password-1"
OWN_TOKEN = "sample-own-token-0001"
SECRETS = {
    "NOTES_TOKEN": "sample-notes-token-0002",
    "LOCAL_TOKEN": "sample-local-token-0003",
    "PETS_KEY": "sample-pets-key-0004",
    "SERVICE_SECRET": "sample-service-secret-0005",
}
NO_JOBS = {"CELERY_BROKER_URL": "memory://"}
ARCHIVE = {"tools": [tool("find_old", None, "Finds an archived note.", query="string")]}
OFFERED_LATER = tool("pin_note", "write", "Pins a note.", id="integer")
_ECHO = tool("echo", "read", "Returns the text that it is given.", text="string")
_WRITTEN = dict.fromkeys(["text", "colour", "path", "workspace", "author"], "string") | {"size": "integer"}
_TOOLS = [
    _ECHO,
    tool("list_notes", "read", "Lists the notes."),
    tool("search_notes", "read", "Searches the notes.", page="integer", limit="integer"),
    tool("get_note", "read", "Gets one note, with its owner.", required=["id"], id="integer"),
    tool("write_note", "write", "Saves a note.", **_WRITTEN),
    tool("delete_note", "destructive", "Deletes a note for good.", id="integer", dry_run="boolean"),
    tool("fail", "read", "Returns a tool error."),
]
_NOTES = [{"id": number, "title": f"Sample note {number}"} for number in range(101, 113)]


def environment(folder, *, at):
    """For Toolweir's processes, which then believe that it is `at` now."""
    check = f'[ "$LOCAL_TOKEN" = {SECRETS["LOCAL_TOKEN"]} ] || exit 1'
    tools = Path(folder) / "stdio-tools.json"
    tools.write_text(json.dumps([_ECHO]))
    program = Path(folder) / "sample-stdio-server"
    program.write_text(f"#!/bin/sh\n{check}\nexec {shlex.join(stdio_command('--tools', tools))}\n")
    program.chmod(0o755)
    return {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(HERE / "clock"),
        "SAMPLE_CLOCK": str((datetime.fromisoformat(at) - datetime.now(UTC)).total_seconds()),
        "TOOLWEIR_PUBLIC_URL": PUBLIC_URL,
        "TOOLWEIR_APPROVAL_WAIT": "0",
    }


@contextmanager
def upstreams():
    """One server for every HTTP upstream, the token endpoint and the webhooks. `requests` is by path."""
    server = FakeUpstream(list(_TOOLS), era="modern")
    server.port, server.requests = PORT, {}
    server.handlers |= {
        "list_notes": lambda call: json.dumps({"notes": _NOTES}),
        "search_notes": lambda call: json.dumps({"notes": _NOTES[:2] if call.arguments.get("page", 1) == 1 else []}),
        "get_note": lambda call: json.dumps(_NOTES[call.arguments["id"] - 101] | {"owner": "ada.s"}),
    }
    plain = {
        "/openapi.json": pets(),
        "/token": {"access_token": "sample-granted-token-0006", "expires_in": 3600},
        "/v1/owners": [],
        "/hook": {},
    }

    def intercept(request):
        server.requests[request.path] = Received(request.command, request.path, request.headers, request.body)
        if request.path in plain:
            return 200, {"Content-Type": "application/json"}, json.dumps(plain[request.path]).encode()
        return (500, {}, b"") if request.path == "/broken-hook" else None

    def start():
        try:
            server.start()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True

    server.intercept = intercept
    wait_until(start, 150)
    try:
        yield server
    finally:
        server.stop()


class Browser(httpx2.Client):
    def __init__(self, server, session=None):
        cookies = {"toolweir_session": session} if session else {}
        super().__init__(base_url=server.url, headers=HOST, cookies=cookies, trust_env=False, timeout=60)

    def submit(self, path, **fields):
        self.get(path)
        return self.post(path, data={"csrfmiddlewaretoken": self.cookies["toolweir_csrf"], **fields})

    def sign_in(self, username):
        return self.submit("/sign-in/", username=username, password=PASSWORD)

    def status_of(self, path):
        """After the redirects that stay on the server."""
        for _ in range(5):
            response = self.get(path)
            if not response.is_redirect or not (path := response.headers["location"]).startswith("/"):
                break
        return response.status_code, response.url.path == "/sign-in/"


def one_time_code(key):
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time()).decode()


def metrics(server, token):
    """Each series, with its type and the names of its labels."""
    families = text_string_to_metric_families(fetch(server, "/metrics", token).raise_for_status().text)
    return {it.name: dict.fromkeys(it.labels, "label") | {"#": of.type} for of in families for it in of.samples}

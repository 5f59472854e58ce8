"""A webhook receiver and a mail server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from aiosmtpd.controller import Controller

from tests.support.loopback import LoopbackServer
from tests.support.processes import free_port


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(LoopbackServer):
    """Answers with each of `answers`, a (status, headers, body), and then with 200. Clear `open` to make it hang."""

    def __init__(self):
        self.requests, self.answers, self.open = [], [], threading.Event()
        self.open.set()
        super().__init__(_Handler)
        self.url = f"{self.origin}/hooks/sample-url-secret"

    def answer(self, request):
        return self.answers.pop(0) if self.answers else (200, {}, b"ok")

    def __exit__(self, *_):
        self.open.set()
        super().__exit__()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """A page for a browser to land on."""
        self.send_response(200)
        self.send_header("content-type", "text/plain")
        self.end_headers()
        self.wfile.write(b"Done.")

    def do_POST(self):
        receiver, headers = self.server, {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, self.rfile.read(int(headers["content-length"])))
        receiver.requests.append(request)
        receiver.open.wait(60)
        status, extra, body = receiver.answer(request)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **extra}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class MailServer:
    """`refusals` maps an address to the reply that it gets."""

    def __init__(self):
        self.messages, self.refusals, self.port = [], {}, free_port()
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=60)

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

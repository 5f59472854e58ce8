"""A scriptable MCP server for tests, on a thread and a loopback port.

    with FakeUpstream() as upstream:          # era="both" | "legacy" | "modern" | "sse"; page_size=N
        upstream.url                          # http://127.0.0.1:PORT/mcp
        upstream.tools = [tool("find", "read", "Finds things.", query="string")]      # raw definitions
        upstream.handlers["find"] = lambda call: f"found {call.arguments['query']}"
        upstream.announce_change()            # waits for a listener, then sends tools/list_changed
        upstream.calls                        # [(name, arguments), ...]
        upstream.cancelled                    # names of the calls that were cancelled
        upstream.handshakes                   # how many `initialize` or `server/discover` it accepted
        upstream.messages, upstream.headers   # every JSON-RPC message; the headers of every HTTP request
        upstream.stop(), upstream.start(), upstream.restart()      # same port; sessions are forgotten

Default tools: echo(text), slow(seconds), progress(steps), big(size), image and fail are reads; write_note(text) and
drop (closes the connection) are writes; delete_note(id) is destructive. A listed tool with no handler answers "ok".

A handler takes a `Call` (`arguments`, `progress(...)`, `wait(seconds)`) and returns text or a whole result, or raises
`RpcError` or `Drop`. `upstream.methods["tools/list"] = lambda params: {...}` replaces a whole method, and
`upstream.intercept = lambda request: (status, headers, body) or None` a whole HTTP response.

`stdio_command(*flags)` is the command line of the same server over stdio; see stdio.py for the flags.
"""

import contextlib
import json
import select
import socket
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.upstreams.script import (
    MODERN,
    PNG,
    Drop,
    RpcError,
    Script,
    acknowledgement,
    default_tools,
    list_changed,
    text,
    tool,
)

__all__ = ["PNG", "Drop", "FakeUpstream", "RpcError", "default_tools", "stdio_command", "text", "tool", "wait_until"]


def stdio_command(*flags):
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("stdio.py")), *map(str, flags)]


def wait_until(condition, seconds=120):
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never held"
        time.sleep(min(0.01 + waited / 10, 0.5))  # Asking often would take the processor from what is awaited.
    return value


class FakeUpstream(Script):
    def __init__(self, tools=None, *, handlers=None, era="both", page_size=None):
        super().__init__(tools, handlers=handlers, era="legacy" if era == "sse" else era, page_size=page_size)
        self.legacy_sse = era == "sse"
        self.intercept = lambda request: None
        self.headers = []
        self.sessions = {}
        self.listeners = {}
        self.sockets = set()
        self.port = 0
        self._server = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Request)
        self._server.upstream = self
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        self.sessions.clear()
        self.listeners.clear()
        for connection in list(self.sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def restart(self):
        self.stop()
        self.start()

    def announce_change(self):
        for request, listen in wait_until(lambda: list(self.listeners.items())):
            with contextlib.suppress(OSError):
                request.event(list_changed(listen))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def process_request(self, request, client_address):
        self.upstream.sockets.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self.upstream.sockets.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def serve(self):
        self.upstream, self.streaming = self.server.upstream, False
        self.upstream.headers.append(self.headers)
        body = self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(body) if body and "json" in self.headers.get("Content-Type", "") else {}
        self.session = self.headers.get("Mcp-Session-Id")
        if response := self.upstream.intercept(self):
            self.reply(*response)
        elif self.upstream.legacy_sse:
            self.serve_legacy_sse()
        elif self.headers.get("Mcp-Protocol-Version") == MODERN and self.upstream.era != "legacy":
            self.serve_modern()
        else:
            self.serve_legacy()

    do_GET = do_POST = do_DELETE = serve

    def serve_modern(self):
        if self.message.get("method") == "subscriptions/listen":
            self.event(acknowledgement(self.message))
            self.listen(self.message)
        else:
            self.answer(self.connection, hung_up=self.hung_up)

    def serve_legacy(self):
        if self.message.get("method") == "initialize":
            session = uuid.uuid4().hex
            self.upstream.sessions[session] = None
            self.answer(session, headers={"Mcp-Session-Id": session})
        elif self.session not in self.upstream.sessions:
            self.reply(404 if self.session else 400)
        elif self.command == "GET":
            self.write("")
            self.listen(None)
        elif self.command == "DELETE":
            del self.upstream.sessions[self.session]
            self.reply(200)
        else:
            self.answer(self.session)

    def serve_legacy_sse(self):
        if self.command == "GET":
            endpoint = f"/messages?session={uuid.uuid4().hex}"
            self.upstream.sessions[endpoint] = self
            self.write(f"event: endpoint\r\ndata: {endpoint}\r\n\r\n")
            self.listen(None)
        elif stream := self.upstream.sessions.get(self.path):
            self.reply(202)
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_WR)
            try:
                if reply := self.upstream.answer(self.message, stream.event, session=self.path):
                    stream.event(reply)
            except Drop:
                stream.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.reply(405 if self.path == "/mcp" else 404)

    def answer(self, session, headers=None, **options):
        try:
            reply = self.upstream.answer(self.message, self.event, session=session, **options)
        except Drop:
            self.close_connection = True
            return
        if reply and self.streaming:
            self.event(reply)
        elif reply:
            self.reply(200, {"Content-Type": "application/json", **(headers or {})}, json.dumps(reply).encode())
        elif not self.streaming:
            self.reply(202)

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        closing = {"Connection": "close"} if self.upstream.legacy_sse else {}
        for name, value in {"Content-Length": len(body), **closing, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def event(self, message):
        self.write(f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n")

    def write(self, chunk):
        if not self.streaming:
            self.streaming, self.lock = True, threading.Lock()
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Connection", "close")
            self.end_headers()
        with self.lock:
            self.wfile.write(chunk.encode())

    def listen(self, listen):
        self.upstream.listeners[self] = listen
        try:
            self.connection.recv(1)
        finally:
            self.upstream.listeners.pop(self, None)

    def hung_up(self):
        return bool(select.select([self.connection], [], [], 0)[0])

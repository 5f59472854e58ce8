"""A small HTTP API that records what it is sent and answers as a test tells it to, and documents that describe it."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer

HANG_UP = "hang up"
HANG = "hang"


@dataclass(frozen=True)
class Received:
    method: str
    target: str
    headers: Message
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self):
        api, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path.startswith("/openapi.json"):
            api.document_requests.append(Received(self.command, self.path, self.headers, body))
            answer = (200, {}, json.dumps(api.document).encode())
        else:
            api.received.append(Received(self.command, self.path, self.headers, body))
            answer = api.answers.pop(0) if api.answers else (200, {"Content-Type": "application/json"}, b"{}")
        if answer in (HANG, HANG_UP):
            api.closed.wait(60 if answer == HANG else 0)
            self.close_connection = True
            return
        status, headers, content = answer
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content if self.command != "HEAD" else b"")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        pass


class FakeApi(LoopbackServer):
    """`answers` is a queue of (status, headers, body), HANG or HANG_UP; when it is empty the answer is `{}`."""

    def __init__(self, described_by=None):
        self.document = described_by or pets()
        self.answers, self.received, self.document_requests = [], [], []
        self.closed = threading.Event()
        super().__init__(_Handler)
        self.url = self.origin
        self.document_url = f"{self.url}/openapi.json"

    def __exit__(self, *exception):
        self.closed.set()
        super().__exit__()


def document(paths, schemas=None, **more):
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas or {}}, **more}


def parameter(name, location, kind="string", **more):
    return {"name": name, "in": location, "schema": {"type": kind}, **more}


def body_of(schema, media_type="application/json", **more):
    return {"required": True, "content": {media_type: {"schema": schema, **more}}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def pets():
    tags = [parameter("tag", "query", "array", explode=False), parameter("kind", "query", "array", explode=True)]
    paths = {
        "/pets": {
            "get": {"operationId": "listPets", "tags": ["Pet care"], "parameters": tags},
            "post": {"operationId": "addPets", "requestBody": body_of({"type": "array", "items": ref("Pet")})},
        },
        "/pets/{id}": {
            "parameters": [parameter("id", "path")],
            "get": {"operationId": "getPet", "tags": ["Pet care"], "summary": "Gets one pet."},
            "put": {"operationId": "putPet", "tags": ["Pet care"], "requestBody": body_of(ref("Pet"))},
            "delete": {"operationId": "deletePet"},
        },
        "/owners": {"get": {"operationId": "listOwners", "tags": ["owners"]}},
    }
    pet = {"type": "object", "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}}
    described = document(paths, {"Pet": pet}, servers=[{"url": "/v1"}])
    described["components"]["securitySchemes"] = {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}
    return described

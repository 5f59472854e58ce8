"""MCP clients for tests: one that shows exactly what is on the wire, and the official one."""

import asyncio
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx2

MODERN, LEGACY = "2026-07-28", "2025-11-25"
_ids = itertools.count(1)
_http = httpx2.Client(timeout=60, trust_env=False, limits=httpx2.Limits(max_connections=None))


class RawClient:
    """`tools()`, `names()`, `call(name, **arguments)` for a result, `rpc(method, params)` for the whole reply."""

    def __init__(self, url, key, *, era=MODERN, headers=None):
        self.url, self.key, self.era, self.headers = url, key, era, dict(headers or {})
        self.notifications = []

    def envelope(self, method, params=None, *, headers=None, request_id=None):
        params = dict(params or {})
        sent = {
            "Authorization": f"Bearer {self.key}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": self.era,
        }
        if self.era == MODERN:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
                **params.get("_meta", {}),
            }
            sent["Mcp-Method"] = method
            if name := params.get("name", params.get("uri")):
                sent["Mcp-Name"] = name
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        if not method.startswith("notifications/"):
            message["id"] = request_id or next(_ids)
        return {"content": json.dumps(message), "headers": sent | self.headers | (headers or {})}

    def post(self, method, params=None, **options):
        return _http.post(self.url, **self.envelope(method, params, **options))

    @contextmanager
    def leaving(self, method, params=None):
        """Sends a request, and hangs up at the end of the block without reading the answer."""
        request, url = self.envelope(method, params), urlsplit(self.url)
        with closing(HTTPConnection(url.netloc)) as connection:
            connection.request("POST", url.path, request["content"], request["headers"])
            yield

    def rpc(self, method, params=None, **options):
        response = self.post(method, params, **options)
        if response.headers["content-type"] != "text/event-stream":
            return response.json()
        *notifications, reply = (json.loads(line[5:]) for line in response.text.split("\r\n") if line[:5] == "data:")
        self.notifications += notifications
        return reply

    def initialize(self):
        info = {"name": "raw", "version": "1"}
        response = self.post("initialize", {"protocolVersion": self.era, "capabilities": {}, "clientInfo": info})
        self.headers["Mcp-Session-Id"] = response.headers["mcp-session-id"]
        return response.json()["result"]

    def tools(self):
        return self.rpc("tools/list")["result"]["tools"]

    def names(self):
        return [tool["name"] for tool in self.tools()]

    def call(self, name, /, **arguments):
        reply = self.rpc("tools/call", {"name": name, "arguments": arguments})
        assert "result" in reply, reply
        return reply["result"]


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def outcome_of(result):
    return result.get("_meta", {}).get("toolweir/outcome") or ("error" if result.get("isError") else "ok")


@asynccontextmanager
async def sdk_client(url, key, *, headers=None, **options):
    """`mode="legacy"` makes it shake hands; by default it speaks the modern era."""
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {key}", **(headers or {})}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


def run(coroutine):
    """On a thread of its own, because Playwright keeps an event loop running in the test's."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def at_once(count, work):
    """The results of `work(index)`, all started together."""
    with ThreadPoolExecutor(min(count, 64)) as threads:
        return list(threads.map(work, range(count)))

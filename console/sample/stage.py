"""What a demo story acts with. Calls go through /mcp on the SDK's client, and edits through the services."""

import asyncio
import ssl
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

import httpx2
from django.db import connections
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, Implementation

from console.sample import setup

P = ParamSpec("P")
T = TypeVar("T")


class Conversation:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def result(self, served_name: str, /, **arguments: Any) -> CallToolResult:
        return await self.client.call_tool(served_name, arguments)

    async def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """The structured result of a tracker's tool; empty when there is none, as after an error or a refusal."""
        return dict((await self.result(f"tracker_{tool}", **arguments)).structured_content or {})


@dataclass(frozen=True)
class Stage:
    url: str
    """The server's address, without a path."""
    folder: Path

    async def run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For anything that uses the database, such as a service."""

        def on_a_thread() -> T:
            try:
                return work(*args, **kwargs)
            finally:
                connections.close_all()

        return await asyncio.to_thread(on_a_thread)

    async def edit(self, **step: Any) -> None:
        """Edit the draft as a step of history.yaml does: `by`, sections such as `tools`, and a `note` to publish."""
        await self.run(setup.replay, step)

    async def add_agent(self, name: str, role: str, username: str, **options: Any) -> str:
        """Returns its key. `options` are those of `create_agent`."""
        return await self.run(setup.add_agent, self.folder, name, role, username, **options)

    def wake_console(self) -> None:
        """It starts with its first request, and can do so while the first stories play."""

        def ask() -> None:
            with suppress(OSError, HTTPException), closing(HTTPConnection(urlsplit(self.url).netloc)) as connection:
                connection.request("GET", "/sign-in/")
                connection.getresponse()

        threading.Thread(target=ask, name="wake-console", daemon=True).start()

    def key(self, agent: str) -> str:
        return setup.sample_keys(self.folder)[agent]

    def http(self, token: str, **headers: str) -> httpx2.AsyncClient:
        """A client for the REST API: `async with stage.http(key) as api: await api.post("/api/v1/runs/")`."""
        headers["Authorization"] = f"Bearer {token}"
        # Nobody is there yet to review a gated call, so it is answered at once and left waiting.
        headers["Prefer"] = "wait=0"
        # The address is this machine's, so no proxy from the environment may stand in between.
        # It is plain HTTP too, so the system's certificates, which are slow to load, are left out.
        trusts_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx2.AsyncClient(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=trusts_nobody)

    @asynccontextmanager
    async def session(self, agent: str, label: str, mode: str = "auto") -> AsyncIterator[Conversation]:
        """`agent` is a sample agent's name, or a token."""
        token = setup.sample_keys(self.folder).get(agent, agent)
        async with self.http(token, **{"X-Toolweir-Session": label}) as http:
            transport = streamable_http_client(f"{self.url}/mcp", http_client=http)
            info = Implementation(name="sample-script", version="1")
            async with Client(transport, client_info=info, mode=mode) as client:
                yield Conversation(client)

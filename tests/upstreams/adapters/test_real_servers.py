"""The reference server of the TypeScript SDK, over each of its transports."""

import asyncio
import contextlib
import os
import socket
import subprocess

import pytest

from registry.upstreams.protocol import Target
from tests.support.upstreams import real_servers
from tests.support.upstreams.kit import call, eventually, say

pytestmark = pytest.mark.anyio

# The server has no setting for its address, and would otherwise listen on every interface.
ON_LOOPBACK = """data:text/javascript,import {Server} from 'node:net'; const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) { return listen.call(this, Number(port), '127.0.0.1', ...rest) }"""


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def everything(transport, port):
    node, *arguments = real_servers.everything(transport)
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen([node, "--import", ON_LOOPBACK, *arguments], env=env, stdout=subprocess.DEVNULL) as server:
        try:
            yield
        finally:
            server.kill()


async def exercise(connection):
    updates = []

    async def note(update):
        updates.append(update["progress"])

    assert await say(connection, "echo", message="hello") == "Echo: hello"
    assert "echo" in [tool["name"] for tool in await connection.list_tools()]
    await call(connection, "trigger-long-running-operation", duration=0.1, steps=2, on_progress=note)
    assert updates == [1, 2]
    for tool in ("get-tiny-image", "get-resource-links", "get-resource-reference"):
        assert {block["type"] for block in (await call(connection, tool))["content"]} > {"text"}


async def test_it_works_over_stdio(pool):
    await exercise(pool.connection(Target("everything", "stdio", command=tuple(real_servers.everything()))))


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "/mcp"), ("sse", "/sse")])
async def test_it_works_over_http_before_and_after_a_restart(pool, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    connection = pool.connection(Target("everything", "url", url=f"http://127.0.0.1:{port}{path}"))
    for _ in range(2):
        with everything(transport, port):
            await eventually(lambda: accepts(port))
            await asyncio.sleep(0.05)
            await exercise(connection)

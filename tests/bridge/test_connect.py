import asyncio
import json
import os
import queue
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from mcp import Client, StdioServerParameters

from console.client_settings import client_settings
from tests.support.clients import LEGACY, MODERN, run
from tests.support.command import toolweir
from tests.support.policy import key_for, publish, put
from tests.support.processes import COMMAND, PATIENCE, ROOT
from tests.support.upstreams import sdk as upstream_sdk
from tests.support.upstreams.fake import wait_until

ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
CHANGED = "notifications/tools/list_changed"


class Bridge:
    """A client of `toolweir connect` that shows each line."""

    def __init__(self, process, era):
        self.process, self.era, self._lines = process, era, queue.Queue()
        threading.Thread(target=lambda: list(map(self._lines.put, process.stdout)), daemon=True).start()

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self.process.stdin.flush()

    def ask(self, request_id, method, **params):
        if self.era == MODERN:
            params["_meta"] = ENVELOPE | params.get("_meta", {})
        self.send(id=request_id, method=method, params=params)

    def hear(self):
        return json.loads(self._lines.get(timeout=PATIENCE))

    def shake_hands(self):
        self.ask(0, "initialize", protocolVersion=LEGACY, capabilities={}, clientInfo={"name": "raw", "version": "1"})
        self.send(method="notifications/initialized")
        assert self.hear()["result"]["protocolVersion"] == LEGACY


@contextmanager
def bridge(url, key, era):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(
        [*COMMAND, "connect", url], cwd=ROOT, env=os.environ | {"TOOLWEIR_KEY": key}, **pipes
    ) as child:
        try:
            yield Bridge(child, era)
            child.stdin.close()
            assert child.wait(PATIENCE) == 0
        finally:
            child.kill()


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_calls_progress_cancellation_and_list_changes_cross_the_bridge(server, published, era):
    with bridge(server.url, key_for("reader"), era) as client:
        if era == LEGACY:
            client.shake_hands()
            wait_until(lambda: server.application.endpoint.runtime.streams._open)
        else:
            client.ask("changes", "subscriptions/listen", notifications={"toolsListChanged": True})
            assert "acknowledged" in client.hear()["method"]

        client.ask(1, "tools/call", name="notes_slow", arguments={"seconds": 60})
        wait_until(lambda: published.calls)
        client.ask(2, "tools/call", name="notes_progress", arguments={"steps": 2}, _meta={"progressToken": "p"})
        heard = [client.hear() for _ in range(3)]
        assert [it.get("method", it.get("id")) for it in heard] == ["notifications/progress"] * 2 + [2]
        client.send(method="notifications/cancelled", params={"requestId": 1})
        wait_until(lambda: published.cancelled == ["slow"])

        put("tools", "notes/echo", name="say")
        publish()
        assert client.hear()["method"] == CHANGED

        client.process.stdin.write("not json\n")
        text = "Größe \u2028 🎉 " * 20_000
        client.ask(3, "tools/call", name="say", arguments={"text": text})
        client.process.stdin.close()
        assert client.hear()["error"]["code"] == -32700
        assert text[:100] in client.hear()["result"]["content"][0]["text"]


def test_a_wrong_key_is_an_answer_that_says_so(server):
    with bridge(server.mcp_url, "twk_wrong", MODERN) as client:
        client.ask(7, "tools/list")
        reply = client.hear()
    assert (reply["id"], "unknown, expired or revoked" in reply["error"]["message"]) == (7, True)


def test_server_requests_are_relayed_and_outages_are_survived_without_resending(upstream):
    with bridge(upstream.url, "sample-key", LEGACY) as client:
        client.shake_hands()
        (stream,) = wait_until(lambda: list(upstream.listeners))
        stream.event({"jsonrpc": "2.0", "id": "s1", "method": "roots/list"})
        assert client.hear()["method"] == "roots/list"
        client.send(id="s1", result={"roots": []})
        wait_until(lambda: {"jsonrpc": "2.0", "id": "s1", "result": {"roots": []}} in upstream.messages)

        client.ask(1, "tools/call", name="drop", arguments={})
        assert "outcome is unknown" in client.hear()["error"]["message"]
        assert upstream.calls == [("drop", {})]

        sessions = dict(upstream.sessions)
        upstream.stop()
        client.ask(2, "tools/list")
        assert client.hear()["error"]["code"] == -32603
        upstream.sessions.update(sessions)
        upstream.start()
        assert client.hear()["method"] == CHANGED

        upstream.intercept = lambda request: (307, {"Location": upstream.url}, b"")
        client.ask(3, "tools/list")
        assert "HTTP 307" in client.hear()["error"]["message"]


def test_the_setting_for_claude_desktop_works_with_the_sdks_client():
    async def locate(setting):
        async with asyncio.timeout(PATIENCE), Client(StdioServerParameters(**setting)) as client:
            await client.list_tools()
            return (await client.call_tool("locate", {"region": "Köln"})).content[0].text

    with upstream_sdk.serving() as url:
        text = next(it.text for it in client_settings(f"{url}/mcp", "sample-key") if it.client == "Claude Desktop")
        assert run(locate(json.loads(text)["mcpServers"]["toolweir"])) == "Köln"


def test_the_bridge_loads_neither_django_nor_the_sdk():
    script = "import sys, console.cli.main, console.cli.connect, console.bridge.stdio; "
    script += "assert not {'django', 'mcp', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    "arguments,words",
    [
        (["http://127.0.0.1/mcp"], "TOOLWEIR_KEY"),
        (["localhost:8000", "--key", "a"], "such as https"),
        (["http://127.0.0.1:port", "--key", "a"], "such as https"),
        (["http://127.0.0.1", "--key", "a\nb"], "one line"),
        (["http://127.0.0.1", "--header", "no colon"], "Name: value"),
    ],
)
def test_bad_input_exits_with_2(arguments, words):
    assert words in toolweir("connect", *arguments, env={"TOOLWEIR_KEY": None}, expect=2).stderr

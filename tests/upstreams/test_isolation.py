import os
import sys

import httpx2
import pytest

from tests.support.clients import LEGACY, outcome_of, run, sdk_client, text_of
from tests.support.policy import key_for, publish
from tests.support.upstreams import real_servers
from tests.support.upstreams.fake import FakeUpstream, wait_until
from tests.support.upstreams.talking import change, serve

# It remembers what it is told for as long as its process lives.
NOTEBOOK = """
import json, os, sys
notes, roots, hung = [], None, None
def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params") or {}
    if method == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "n", "version": "1"}}
    elif method == "ping":
        result = {}
    elif method == "tools/list":
        result = {"tools": [{"name": "note", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]}
    elif method == "tools/call" and "hang" not in params["arguments"]:
        notes.append(params["arguments"]["text"])
        said = {"notes": notes, "pid": os.getpid(), "roots": roots, "words": sys.argv[1:]}
        token = os.environ.get("NOTES_TOKEN", "")
        result = {"content": [], "structuredContent": said | {"token": token, "reversed": token[::-1]}}
    else:
        if method == "tools/call":
            open(hung := params["arguments"]["hang"], "w").close()
        elif method == "notifications/cancelled" and hung:
            open(hung, "w").write("cancelled")
        elif method == "notifications/initialized" and "--roots" in sys.argv:
            say(id="roots", method="roots/list")
        elif "result" in message:
            roots = [root["uri"] for root in message["result"]["roots"]]
        continue
    say(id=message["id"], result=result)
"""


@pytest.fixture
def notebook(tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    return [sys.executable, "-I", "-S", str(tmp_path / "notebook.py")]


def note(client, text):
    return client.call("docs_note", text=text)["structuredContent"]


def has_ended(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_two_agents_of_an_isolated_upstream_never_see_each_others_state(server, notebook):
    serve(command=notebook, isolated=True, max_isolated=2)
    key, same_label = key_for("reader"), {"X-Toolweir-Session": "ours"}
    ada, ben = server.client(key, headers=same_label), server.client(key_for("reader"), headers=same_label)
    note(ada, "a1")
    bens = note(ben, "b1")
    assert (bens["notes"], note(server.client(key, era=LEGACY), "a2")["notes"]) == (["b1"], ["a1", "a2"])

    refused = server.client(key_for("reader")).call("docs_note", text="c1")
    assert (outcome_of(refused), "at most 2 agents" in text_of(refused)) == ("upstream_unavailable", True)

    change(prompts=True)
    publish()
    assert note(ben, "b2")["notes"] == ["b1", "b2"]

    change(isolated=False)
    publish()
    note(ada, "shared")
    assert note(ben, "too")["notes"] == ["shared", "too"]
    wait_until(lambda: has_ended(bens["pid"]))


def test_an_idle_child_is_ended_and_its_place_goes_to_the_next_agent(server, notebook):
    serve(command=notebook, isolated=True, max_isolated=1, idle_timeout=0.2)
    pid = note(server.client(key_for("reader")), "first")["pid"]
    wait_until(lambda: has_ended(pid))
    assert note(server.client(key_for("reader")), "second")["notes"] == ["second"]


def test_over_http_each_agent_has_a_session_that_outlasts_its_long_call_and_is_then_closed(server):
    with FakeUpstream(era="legacy") as upstream:
        serve(upstream, isolated=True, idle_timeout=0.1)
        for _ in range(2):
            assert text_of(server.client(key_for("reader")).call("docs_slow", seconds=0.3)) == "done"
        posts = [it for it in upstream.headers if int(it.get("Content-Length", 0))]
        assert len({it["Mcp-Session-Id"] for it in posts} - {None}) >= 3
        wait_until(lambda: len(upstream.sessions) == 1)


def connected(server, key, *, lists=False):
    client = server.client(key, era=LEGACY)
    client.initialize()
    if lists:
        client.tools()
    return client


def hang_up(client):
    httpx2.delete(client.url, headers=client.envelope("ping")["headers"], trust_env=False).raise_for_status()


def test_each_session_of_one_key_has_its_own_child_until_it_hangs_up(server, notebook):
    serve(command=notebook, isolated="session")
    key = key_for("reader")
    chats = [connected(server, key), connected(server, key)]
    chats += [server.client(key, headers={"X-Toolweir-Session": label}) for label in ("one", "two")]
    chats.append(server.client(key_for("reader"), headers={"X-Toolweir-Session": "one"}))
    pids = [note(chat, str(number))["pid"] for number, chat in enumerate(chats)]
    assert [note(chat, "again")["notes"] for chat in chats] == [[str(number), "again"] for number in range(5)]

    hang_up(chats[0])
    wait_until(lambda: has_ended(pids[0]))
    assert note(connected(server, key), "new")["notes"] == ["new"]


@pytest.mark.parametrize("lists,notes", [(False, ["a", "b", "c"]), (True, ["c"])])
def test_a_client_that_reconnects_for_each_call_keeps_one_child_and_short_chats_do_not(server, notebook, lists, notes):
    serve(command=notebook, isolated="session", max_isolated=1)
    key = key_for("reader")
    for text in "abc":
        client = connected(server, key, lists=lists)
        last = note(client, text)
        hang_up(client)
    assert last["notes"] == notes


def test_the_filesystem_server_which_asks_once_gets_each_sessions_roots_before_its_first_call(server, tmp_path):
    from mcp_types import ListRootsResult, Root

    serve(command=real_servers.filesystem(tmp_path), isolated="session", relay=["roots"])
    key = key_for("lead")

    async def folders(folder):
        async def roots(context):
            return ListRootsResult(roots=[Root(uri=folder.as_uri())])

        async with sdk_client(server.mcp_url, key, mode="legacy", list_roots_callback=roots) as client:
            await client.list_tools()
            return (await client.call_tool("docs_list_allowed_directories", {})).content[0].text

    for folder in (tmp_path / "one", tmp_path / "two"):
        folder.mkdir()
        assert run(folders(folder)).splitlines()[1:] == [str(folder)]

import os
import sys

import pytest

from tests.support.clients import LEGACY, outcome_of, text_of
from tests.support.policy import key_for, publish
from tests.support.talking import change, serve
from tests.support.upstream import FakeUpstream, wait_until

# It remembers what it is told for as long as its process lives.
NOTEBOOK = """
import json, os, sys
notes = []
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "n", "version": "1"}}
    elif message["method"] == "tools/list":
        result = {"tools": [{"name": "note", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]}
    elif message["method"] == "tools/call":
        notes.append(message["params"]["arguments"]["text"])
        result = {"content": [], "structuredContent": {"notes": notes, "pid": os.getpid()}}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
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

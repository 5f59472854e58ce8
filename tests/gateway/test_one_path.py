"""Whatever an upstream says leaves through one filter, and whatever goes wrong, a call is settled."""

import json
from urllib.parse import quote

import pytest

from registry.gateway import pipeline
from registry.gateway.runtime.streams import Streams
from registry.gateway.steps import ledger
from registry.models import Call
from tests.support.clients import LEGACY, MODERN, outcome_of, text_of
from tests.support.policy import connect, key_for, publish, put
from tests.support.upstreams.fake import RpcError, text, wait_until

TOKEN = "planted/token+1"


def broken(*_, **__):
    raise RuntimeError("a planted payload")


@pytest.mark.parametrize("era", [MODERN, LEGACY])
def test_a_credential_leaves_in_no_kind_of_message_and_no_spelling(server, upstream, era):
    def echo(call):
        call.progress(1, 2, f"using {TOKEN}")
        if call.arguments["text"] == "fail":
            raise RpcError(-32000, f"bad {TOKEN}")
        spelled = [quote(TOKEN, safe=""), TOKEN.replace("/", "\\/")]
        return {**text(" ".join(spelled)), "structuredContent": {TOKEN: 1}, "_meta": {"x/y": TOKEN}}

    said = {"type": "text", "text": TOKEN}
    upstream.handlers["echo"] = echo
    upstream.tools[0]["description"] = f"Connected with {TOKEN}."
    upstream.methods |= {
        "resources/list": lambda _: {"resources": [{"uri": "file:///a", "name": TOKEN}]},
        "resources/read": lambda _: {"contents": [{"uri": "file:///a", "text": TOKEN}]},
        "prompts/get": lambda _: {"messages": [{"role": "user", "content": said}]},
        "completion/complete": lambda _: {"completion": {"values": [TOKEN]}},
    }
    connect("notes", upstream, headers={"Authorization": f"Bearer {TOKEN}"}, resources="*", prompts="*")
    put("roles", "lead", allow=["*"])
    publish()
    client, meta = server.client(key_for("lead"), era=era), {"progressToken": 1}
    listed = client.rpc("resources/list")
    prompt = {"type": "ref/prompt", "name": "notes_p"}
    replies = [
        listed,
        client.rpc("tools/list"),
        client.rpc("tools/call", {"name": "notes_echo", "arguments": {"text": "x"}, "_meta": meta}),
        client.rpc("tools/call", {"name": "notes_echo", "arguments": {"text": "fail"}}),
        client.rpc("resources/read", {"uri": listed["result"]["resources"][0]["uri"]}),
        client.rpc("prompts/get", {"name": "notes_p"}),
        client.rpc("completion/complete", {"ref": prompt, "argument": {"name": "a", "value": ""}}),
        *client.notifications,
    ]
    assert len(replies) == 8
    for reply in map(json.dumps, replies):
        assert "[redacted]" in reply
        assert "planted" not in reply
    assert "planted" not in str(list(Call.objects.values()))


@pytest.mark.parametrize(
    ("step", "name", "runs", "outcome", "says"),
    [
        ("shape", "notes_write_note", 1, "unknown", "may or may not have taken effect"),
        ("shape", "notes_echo", 1, "error", "its result is lost"),
        ("spend_on", "notes_write_note", 0, "error", "was not run"),
    ],
)
def test_a_failure_of_our_own_is_settled_and_says_whether_the_call_may_have_run(
    server, published, monkeypatch, step, name, runs, outcome, says
):
    monkeypatch.setattr(pipeline, step, broken)
    result = server.client(key_for("lead")).call(name, text="x")
    call = Call.objects.get()
    assert (outcome_of(result), call.outcome, call.is_running, len(published.calls)) == (outcome, outcome, False, runs)
    assert says in text_of(result)
    assert "planted" not in text_of(result)


@pytest.mark.both_databases
def test_a_failure_while_settling_costs_neither_the_answer_nor_the_outcome(server, published, monkeypatch):
    monkeypatch.setattr(ledger, "settle_admitted", broken)
    assert text_of(server.client(key_for("lead")).call("notes_echo", text="x")) == "x"
    assert (Call.objects.get().outcome, Call.objects.get().is_running) == ("ok", False)


def test_the_release_watcher_outlives_any_exception(server, published, monkeypatch):
    turns = []
    monkeypatch.setattr(Streams, "tell", lambda *_: turns.append(1) or broken())
    wait_until(lambda: len(turns) > 1)

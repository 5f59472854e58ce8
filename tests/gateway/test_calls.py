import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError

from registry.gateway.trial import try_tool
from registry.models import Call, Usage
from registry.policy.errors import Forbidden, Refused
from registry.services.access import Actor
from registry.services.sessions import admission
from tests.support.clients import LEGACY, MODERN, at_once, outcome_of, run, sdk_client, text_of
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.upstreams.fake import PNG, FakeUpstream, RpcError, tool, wait_until

pytestmark = pytest.mark.both_databases
ERAS = pytest.mark.parametrize("era", [MODERN, LEGACY])


def serve_one(definition, handler=None, **overrides):
    fake = FakeUpstream([definition], handlers={definition["name"]: handler} if handler else None)
    fake.start()
    connect("one", fake, prefix="")
    if overrides:
        put("tools", f"one/{definition['name']}", **overrides)
    put("roles", "lead", allow=["*"])
    publish()
    return fake


@pytest.fixture
def one(transactional_db):
    fakes = []
    yield lambda *args, **kwargs: fakes.append(serve_one(*args, **kwargs)) or fakes[-1]
    for fake in fakes:
        fake.stop()


def test_a_call_is_in_the_log_before_the_upstream_sees_it(server, published):
    key = key_for("lead")
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(server.client(key).call, "notes_slow", seconds=1)
        wait_until(lambda: published.calls)
        call = Call.objects.get()
        assert (call.outcome, call.is_running, json.loads(call.arguments)) == ("unknown", True, {"seconds": 1})
        answer.result()
    call.refresh_from_db()
    assert (call.outcome, call.release, call.tool, call.tool_key) == ("ok", 1, "notes_slow", "notes/slow")
    assert call.result_tokens > 0
    assert json.loads(call.result)["content"] == answer.result()["content"]


def test_a_call_that_cannot_be_logged_is_not_made(server, published, monkeypatch):
    def disk_full(*_):
        raise OperationalError("database or disk is full")

    client = server.client(key_for("lead"))
    with monkeypatch.context() as patch:
        patch.setattr(admission, "log_call", disk_full)
        assert "was not run" in text_of(client.call("notes_write_note", text="x"))
    assert published.calls == []
    assert outcome_of(client.call("notes_write_note", text="x")) == "ok"


def test_concurrent_calls_are_each_logged_and_totalled_once(server, published):
    client = server.client(key_for("reader"))
    results = at_once(100, lambda index: client.call("notes_echo", text=f"call {index}"))
    assert [text_of(result) for result in results] == [f"call {index}" for index in range(100)]
    assert Call.objects.filter(outcome="ok").count() == sum(Usage.objects.values_list("calls", flat=True)) == 100
    assert Call.objects.first().session.call_count == 100


def test_bad_arguments_are_explained_logged_and_not_forwarded(server, published):
    result = server.client(key_for("lead")).call("notes_echo", text=5)
    assert (outcome_of(result), result["isError"]) == ("invalid_arguments", True)
    assert "must be a string" in text_of(result)
    assert published.calls == []
    assert Call.objects.get().outcome == "invalid_arguments"


@ERAS
def test_odd_arguments_pass_exactly_or_are_refused_and_are_logged_either_way(server, one, era):
    fake = one(tool("take", "read", "Takes.", text="string", number="integer"))
    client = server.client(key_for("lead"), era=era)
    exact = {"text": "a\0b", "number": 2**70 + 1}
    assert outcome_of(client.call("take", **exact)) == "ok"
    assert outcome_of(client.call("take", text="\ud800", number=1)) == "invalid_arguments"
    assert fake.calls == [("take", exact)]
    assert [json.loads(call.arguments) for call in Call.objects.order_by("id")] == [
        exact,
        {"text": "\ud800", "number": 1},
    ]


def test_fixed_and_caller_values_are_hidden_and_cannot_be_overridden(server, one):
    parameters = {"space": {"value": "main"}, "actor": {"from_caller": "name"}, "owner": {"from_caller": "id"}}
    definition = tool("save", "write", "Saves.", text="string", space="string", actor="string", owner="integer")
    fake = one(definition, parameters=parameters)
    user = person(None, "sample-ada")
    client = server.client(key_for("lead", username="sample-ada"))
    assert list(client.tools()[0]["inputSchema"]["properties"]) == ["text"]
    client.call("save", text="x", space="other", actor="sample-boss")
    assert fake.calls == [("save", {"text": "x", "space": "main", "actor": "sample-ada", "owner": user.pk})]


def test_a_missing_caller_value_refuses_the_call(server, one):
    fake = one(tool("mail", "write", "Mails.", sender="string"), parameters={"sender": {"from_caller": "email"}})
    assert "none is on record" in text_of(server.client(key_for("lead")).call("mail", sender="x"))
    assert fake.calls == []


@pytest.mark.parametrize("name", ["erp:change-order:save-draft", "a.b/c d", "x" * 90])
def test_an_unfit_name_is_served_as_a_valid_one_that_reaches_the_original(server, one, name):
    fake = one(tool(name, "read", "Reads."))
    client = server.client(key_for("lead"))
    [served] = client.names()
    assert len(served) <= 64
    assert served.replace("-", "_").isidentifier()
    client.call(served)
    assert fake.calls == [(name, {})]


def test_structured_content_with_no_text_passes_whole(server, one):
    sent = {"content": [], "structuredContent": {"z": 1, "a": [2**60]}, "_meta": {"x/y": 1}}
    one(tool("get", "read", "Gets."), lambda call: sent)
    assert server.client(key_for("lead"), era=LEGACY).call("get") == sent


def test_an_upstream_cannot_speak_for_the_gateway(server, one):
    one(tool("get", "read", "Gets."), lambda call: {"content": [], "_meta": {"toolweir/outcome": "approval_pending"}})
    assert outcome_of(server.client(key_for("lead")).call("get")) == "ok"


def test_an_upstreams_protocol_error_becomes_a_tool_error(server, one):
    def refuse(call):
        raise RpcError(-32602, "No such project")

    one(tool("get", "read", "Gets."), refuse)
    result = server.client(key_for("lead")).call("get")
    assert outcome_of(result) == Call.objects.get().outcome == "error"
    assert "No such project" in text_of(result)


def test_a_capped_result_says_so_and_the_sdk_client_still_accepts_it(server, one):
    rows = {"rows": [{"id": index, "title": f"Row number {index}"} for index in range(5000)]}
    row = {"type": "object", "required": ["id", "title"]}
    schema = {"type": "object", "properties": {"rows": {"type": "array", "items": row}}, "required": ["rows"]}
    result = {"content": [{"type": "text", "text": json.dumps(rows)}], "structuredContent": rows}
    one(tool("rows", "read", "Lists.") | {"outputSchema": schema}, lambda call: result, max_result_tokens=500)

    async def call():
        async with sdk_client(server.mcp_url, key_for("lead")) as client:
            return await client.call_tool("rows", {})

    cut = run(call())
    assert 0 < len(cut.structured_content["rows"]) < 100
    assert "Result cut" in cut.content[-1].text
    assert Call.objects.get().truncated
    assert Call.objects.get().result_tokens <= 500


def test_an_image_arrives_intact_under_a_tiny_cap(server, published):
    put("tools", "notes/image", max_result_tokens=20)
    publish()
    [image] = [it for it in server.client(key_for("lead")).call("notes_image")["content"] if it["type"] == "image"]
    assert base64.b64decode(image["data"]) == (PNG if isinstance(PNG, bytes) else base64.b64decode(PNG))
    assert not Call.objects.get().truncated


@ERAS
def test_progress_reaches_only_the_client_that_asked(server, published, era):
    key = key_for("lead")
    clients = [server.client(key, era=era) for _ in range(3)]

    def call(index):
        meta = {"progressToken": "same"} if index else {}
        clients[index].rpc("tools/call", {"name": "notes_progress", "arguments": {"steps": index + 1}, "_meta": meta})

    at_once(3, call)
    assert [[note["params"]["progressToken"] for note in it.notifications] for it in clients] == [
        [],
        ["same"] * 2,
        ["same"] * 3,
    ]


def test_a_timeout_cancels_the_upstream_and_names_it(server, upstream):
    connect("notes", upstream, timeout=1)
    put("roles", "lead", allow=["*"])
    publish()
    result = server.client(key_for("lead")).call("notes_slow", seconds=30)
    assert outcome_of(result) == "upstream_timeout"
    assert "notes" in text_of(result)
    assert "1 s" in text_of(result)
    wait_until(lambda: upstream.cancelled == ["slow"])


def test_a_client_that_goes_away_cancels_the_upstream_and_the_call_is_settled(server, published):
    with server.client(key_for("lead")).leaving("tools/call", {"name": "notes_slow", "arguments": {"seconds": 30}}):
        wait_until(lambda: published.calls)
    wait_until(lambda: published.cancelled == ["slow"])
    wait_until(lambda: Call.objects.filter(outcome="unknown", message__contains="cancelled").exists())


def test_a_legacy_client_cancels_its_own_call_and_no_other(server, published):
    key = key_for("lead")
    mine, other = server.client(key, era=LEGACY), server.client(key, era=LEGACY)
    mine.initialize(), other.initialize()
    with ThreadPoolExecutor(2) as threads:
        calls = [
            threads.submit(it.rpc, "tools/call", {"name": "notes_slow", "arguments": {"seconds": wait}}, request_id=7)
            for it, wait in [(mine, 30), (other, 2)]
        ]
        wait_until(lambda: len(published.calls) == 2)
        assert mine.post("notifications/cancelled", {"requestId": 7}).status_code == 202
        assert [outcome_of(call.result()["result"]) for call in calls] == ["unknown", "ok"]
    wait_until(lambda: published.cancelled == ["slow"])


def test_a_write_whose_connection_drops_is_sent_once_and_logged_as_unknown(server, published):
    result = server.client(key_for("lead")).call("notes_drop")
    assert "may or may not have taken effect" in text_of(result)
    assert published.calls == [("drop", {})]
    assert Call.objects.get().outcome == "unknown"


def test_a_credential_reaches_neither_the_agent_nor_the_log_and_the_agents_key_stays_here(server, upstream):
    upstream.handlers["echo"] = lambda call: f"you sent {upstream.headers[-1]['X-Access']} and {call.arguments['text']}"
    connect("notes", upstream, headers={"X-Access": "planted-credential"})
    put("roles", "lead", allow=["*"])
    publish()
    key = key_for("lead")
    result = server.client(key).call("notes_echo", text="hello", password="planted-password")
    assert text_of(result) == "you sent [redacted] and hello"
    assert "planted" not in str(Call.objects.values().get())
    assert not any(key in str(headers) for headers in upstream.headers)


def test_an_editor_tries_a_draft_through_the_pipeline(server, published):
    editor = Actor.of(person("editor"))
    put("tools", "notes/echo", name="repeat", parameters={"text": {"value": "fixed"}})
    call = try_tool(actor=editor, key="notes/echo", role="reader", arguments={})
    assert (call.outcome, call.tool, call.release, call.session.source) == ("ok", "repeat", None, "console")
    assert published.calls == [("echo", {"text": "fixed"})]
    with pytest.raises(Refused, match="does not see"):
        try_tool(actor=editor, key="notes/write_note", role="reader", arguments={"text": "x"})
    with pytest.raises(Forbidden):
        try_tool(actor=Actor.of(person("viewer")), key="notes/echo", role="reader", arguments={})


def test_a_gate_switched_off_only_in_the_draft_still_holds_for_a_trial(published):
    put("tools", "notes/delete_note", confirm=False)
    with pytest.raises(Forbidden, match="needs approval in the live release"):
        try_tool(actor=Actor.of(person("editor")), key="notes/delete_note", role="lead", arguments={"id": 1})
    assert published.calls == []

"""What a client and an upstream say to each other besides calls and results."""

import httpx2
import pytest

from registry.models import Call, KeptResult
from registry.policy.config.checks import warnings
from registry.selectors.releases.draft import draft_snapshot
from tests.support.clients import LEGACY, MODERN, outcome_of, text_of
from tests.support.policy import key_for, publish, put
from tests.support.upstreams.fake import FakeUpstream, RpcError, text, tool, wait_until
from tests.support.upstreams.library import Library, form
from tests.support.upstreams.talking import change, listening, serve, streaming
from tests.support.wire import post_without_reading

CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
APPS = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
VISIT = {"elicitations": [{"mode": "url", "elicitationId": "1", "url": "https://example.com/in", "message": "Sign in"}]}


def legacy_client(server, **capabilities):
    client = server.client(key_for("reader"), era=LEGACY)
    hello = {"protocolVersion": LEGACY, "capabilities": capabilities, "clientInfo": {"name": "raw", "version": "1"}}
    client.headers["Mcp-Session-Id"] = client.post("initialize", hello).headers["mcp-session-id"]
    return client


def sent(upstream, method):
    return [it.get("params") for it in upstream.messages if it.get("method") == method]


def test_an_address_to_visit_reaches_every_client_in_a_form_that_it_can_use(server, upstream):
    def echo(call):
        raise RpcError(-32042, "Sign in first.", VISIT | {"contact": "ada@example.com", "salary": 4321})

    upstream.handlers["echo"] = echo
    serve(upstream, relay=["elicitation"])
    put("rules", "private", tools=["*"], mask=["email"], drop=["salary"])
    publish()

    error = legacy_client(server, elicitation={"url": {}}).rpc("tools/call", {"name": "docs_echo"})["error"]
    assert (error["code"], error["data"]["elicitations"]) == (-32042, VISIT["elicitations"])
    assert "ada@" not in str(error)
    for client in (legacy_client(server, elicitation={}), server.client(key_for("reader"))):
        said = text_of(client.call("docs_echo"))
        assert "https://example.com/in" in said
        assert "ada@" not in said
        assert "4321" not in said


def test_a_requests_meta_and_extensions_reach_the_upstream_but_ours_do_not(server, upstream):
    serve(upstream)
    declared = {"extensions": APPS | {"io.modelcontextprotocol/tasks": {}}, "sampling": {}}
    meta = {"example.com/locale": "fr", "toolweir/session": "one", CAPABILITIES: declared}
    server.client(key_for("reader")).rpc("tools/call", {"name": "docs_echo", "_meta": meta})
    legacy_client(server, extensions=APPS).call("docs_echo")

    modern, legacy = (it["_meta"] for it in sent(upstream, "tools/call"))
    assert (modern["example.com/locale"], "toolweir/session" in modern) == ("fr", False)
    assert modern[CAPABILITIES] == legacy[CAPABILITIES] == {"extensions": APPS}


@pytest.mark.parametrize(
    ("rule", "is_sent"),
    [
        ({"require": [{"argument": "text", "one_of": ["a"]}]}, False),
        ({"set": {"text": "a"}}, False),
        ({"refuse_secrets": True}, False),
        ({"require": [{"argument": "text", "one_of": ["a"]}], "mode": "observe"}, True),
        ({"mask": ["email"]}, True),
    ],
)
def test_meta_is_no_way_around_a_rule(server, upstream, rule, is_sent):
    serve(upstream)
    put("rules", "only-a", tools=["docs/echo"], **rule)
    publish()
    params = {"name": "docs_echo", "arguments": {"text": "a"}, "_meta": {"text": "b"}}
    result = legacy_client(server, extensions=APPS).rpc("tools/call", params)["result"]

    [meta] = (it["_meta"] for it in sent(upstream, "tools/call"))
    assert ("text" in meta, meta[CAPABILITIES]) == (is_sent, {"extensions": APPS})
    assert result.get("_meta", {}).get("toolweir/metaNotSent") == (None if is_sent else ["text"])


def test_a_resource_is_sent_meta_only_while_no_rule_judges_it(server, upstream):
    upstream.methods["resources/read"] = lambda params: {"contents": [{"uri": params["uri"], "text": "a"}]}
    serve(upstream, resources=True)
    client, params = legacy_client(server), {"uri": "toolweir://docs/note://a", "_meta": {"tenant": "b"}}
    client.rpc("resources/read", params)
    put("rules", "only-a", tools=["docs.resources:read"], require=[{"argument": "uri", "one_of": [params["uri"]]}])
    publish()
    assert client.rpc("resources/read", params)["result"]["_meta"]["toolweir/metaNotSent"] == ["tenant"]
    assert ["tenant" in it["_meta"] for it in sent(upstream, "resources/read")] == [True, False]


def test_only_the_client_that_was_sent_to_an_address_hears_that_the_visit_is_complete(server):
    def sign_in(call):
        raise RpcError(-32042, "Sign in first.", VISIT)

    with Library("legacy") as library:
        library.add("sign_in", sign_in)
        serve(library, relay=["elicitation"], prompts=True)
        client, other = legacy_client(server, elicitation={"url": {}}), legacy_client(server, elicitation={"url": {}})
        with (
            streaming("GET", client.url, headers=client.envelope("ping")["headers"]) as hear,
            listening(other) as (overhear, _),
        ):
            assert client.rpc("tools/call", {"name": "docs_sign_in"})["error"]["code"] == -32042
            for named in ("never asked", "1", "1"):
                library._tell("elicitation/complete", {"elicitationId": named}, None)
            assert hear()["params"] == {"elicitationId": "1"}
            library.announce("prompts")
            assert hear()["method"] == overhear()["method"] == "notifications/prompts/list_changed"


def test_a_visit_that_is_completed_during_its_call_is_told_on_that_call(server):
    def sign_in(call):
        call.ask(visit={"method": "elicitation/create", "params": VISIT["elicitations"][0]})
        call.send({"jsonrpc": "2.0", "method": "notifications/elicitation/complete", "params": {"elicitationId": "1"}})
        return "signed in"

    with Library("legacy") as library:
        library.add("sign_in", sign_in)
        serve(library, relay=["elicitation"])
        client = legacy_client(server, elicitation={"url": {}})
        with streaming(
            "POST", client.url, **(asking := client.envelope("tools/call", {"name": "docs_sign_in"}))
        ) as hear:
            answer = {"jsonrpc": "2.0", "id": hear()["id"], "result": {"action": "accept"}}
            httpx2.post(client.url, json=answer, headers=asking["headers"], timeout=60, trust_env=False)
            heard = [hear(), hear()]
    assert heard[0]["method"] == "notifications/elicitation/complete"
    assert text_of(heard[1]["result"]) == "signed in"


def test_an_apps_view_can_be_read_and_can_call_the_tools_that_the_role_has(server, upstream):
    upstream.tools[0]["_meta"] = {
        "ui": {"resourceUri": "ui://charts/bar.html"},
        "ui/resourceUri": "ui://charts/bar.html",
    }
    upstream.methods["resources/read"] = lambda params: {"contents": [{"uri": params["uri"], "text": "<html>"}]}
    serve(upstream)
    assert any("no client can read" in it for it in warnings(draft_snapshot()))
    change(resources=["ui://*"])
    publish()
    assert not any("no client can read" in it for it in warnings(draft_snapshot()))
    client = server.client(key_for("reader"))

    meta = next(it["_meta"] for it in client.tools() if it["name"] == "docs_echo")
    uri = meta["ui"]["resourceUri"]
    assert uri == meta["ui/resourceUri"] == "ui://toolweir/docs/charts/bar.html"
    for name in (uri, "toolweir://docs/ui://charts/bar.html"):
        assert client.rpc("resources/read", {"uri": name})["result"]["contents"] == [{"uri": uri, "text": "<html>"}]
    assert "io.modelcontextprotocol/ui" in client.rpc("server/discover")["result"]["capabilities"]["extensions"]
    assert text_of(client.call("echo", text="from the view")) == "from the view"
    assert client.rpc("tools/call", {"name": "write_note"})["error"]["code"] == -32602


def with_tasks(upstream, era, *states):
    """Its one tool runs only as a task, which goes through these states and stays in the last."""
    left, result = list(states), text("Written by ada@example.com")
    task = {"taskId": "t1", "status": "working", "pollInterval": 1, "pollIntervalMs": 1}

    def call(params):
        if era == LEGACY:
            assert "task" in params
            return {"task": task}
        if not (params["_meta"][CAPABILITIES].get("extensions")):
            raise RpcError(
                -32021, "No.", {"requiredCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}}
            )
        return task | {"resultType": "task"}

    def get(params):
        state = left.pop(0) if left[1:] else left[0]
        return task | {"status": state} | ({"result": result} if state == "completed" and era == MODERN else {})

    upstream.tools = [tool("report") | ({"execution": {"taskSupport": "required"}} if era == LEGACY else {})]
    upstream.methods |= {"tools/call": call, "tasks/get": get, "tasks/result": lambda params: result}
    serve(upstream)


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_a_tool_that_needs_a_task_is_one_governed_call(server, era):
    with FakeUpstream(era="legacy" if era == LEGACY else "modern") as upstream:
        with_tasks(upstream, era, "working", "completed")
        put("rules", "private", tools=["*"], mask=["email"])
        publish()
        client = server.client(key_for("reader"))
        result = client.rpc("tools/call", {"name": "docs_report", "_meta": {"progressToken": 1}})["result"]

        assert (outcome_of(result), Call.objects.count()) == ("ok", 1)
        assert text_of(result).startswith("Written by [")
        assert [it["params"]["message"] for it in client.notifications] == ["working", "completed"]
        assert not sent(upstream, "tasks/cancel")


def test_a_task_is_cancelled_when_its_client_leaves(server, upstream):
    with_tasks(upstream, MODERN, "working")
    client = server.client(key_for("reader"))
    with post_without_reading(client.url, **client.envelope("tools/call", {"name": "docs_report"})):
        wait_until(lambda: sent(upstream, "tasks/get"))
    assert wait_until(lambda: sent(upstream, "tasks/cancel"))[0]["taskId"] == "t1"


def test_changed_roots_are_told_only_to_the_agents_own_connection(server):
    with FakeUpstream(era="legacy") as upstream:
        serve(upstream, relay=["roots"], isolated=True)
        clients = [legacy_client(server, roots={"listChanged": True}) for _ in range(2)]
        for client in clients:
            client.call("docs_echo")
        assert clients[0].post("notifications/roots/list_changed").status_code == 202
        wait_until(lambda: sent(upstream, "notifications/roots/list_changed"))
        clients[1].call("docs_echo")
        assert len(sent(upstream, "notifications/roots/list_changed")) == 1


def until_it_rests(client, task):
    def rested():
        state = client.rpc("tasks/get", task)["result"]
        return state["status"] != "working" and state

    return wait_until(rested)


def test_a_legacy_client_gets_a_handle_that_only_it_can_use(server, published):
    client, other = legacy_client(server), legacy_client(server)

    def start(name, **arguments):
        made = client.rpc("tools/call", {"name": name, "arguments": arguments, "task": {}})["result"]["task"]
        return {"taskId": made["taskId"]}

    task = start("notes_echo", text="later")
    assert text_of(client.rpc("tasks/result", task)["result"]) == "later"
    assert until_it_rests(client, task)["status"] == "completed"
    assert other.rpc("tasks/result", task)["error"]["code"] == -32602
    assert client.rpc("tools/call", {"name": "notes_write_note", "task": {}})["error"]["code"] == -32602

    assert [it["taskId"] for it in client.rpc("tasks/list")["result"]["tasks"]] == [task["taskId"]]
    assert other.rpc("tasks/list")["result"] == {"tasks": []}

    slow = start("notes_slow")
    wait_until(lambda: published.running)
    assert client.rpc("tasks/cancel", slow)["result"]["status"] == "cancelled"
    wait_until(lambda: published.cancelled == ["slow"])

    put("tools", "notes/echo", hidden=True)
    publish()
    assert client.rpc("tasks/result", task)["error"]["code"] == -32602


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_tasks_result_outlives_its_process_but_not_a_new_mask(server, published, monkeypatch, is_forgotten):
    client, other = legacy_client(server), legacy_client(server)
    made = client.rpc("tools/call", {"name": "notes_echo", "arguments": {"text": "ada@example.com"}, "task": {}})
    task = {"taskId": made["result"]["task"]["taskId"]}
    state, result = until_it_rests(client, task), client.rpc("tasks/result", task)["result"]
    wait_until(KeptResult.objects.exists)
    if is_forgotten:
        monkeypatch.setattr("registry.gateway.protocol.tasks.MAX_KEPT", 0)
        client.rpc("tools/call", {"name": "notes_echo", "task": {}})
        wait_until(lambda: task["taskId"] not in str(client.rpc("tasks/list")))

    assert (client.rpc("tasks/get", task)["result"], client.rpc("tasks/result", task)["result"]) == (state, result)
    assert other.rpc("tasks/result", task)["error"]["code"] == -32602
    put("rules", "private", tools=["*"], mask=["email"])
    publish()
    assert client.rpc("tasks/result", task)["error"]["code"] == -32602


def test_a_modern_client_gets_a_handle_for_a_long_call_and_answers_through_it(server, monkeypatch):
    monkeypatch.setattr("registry.gateway.protocol.tasks.PATIENCE_SECONDS", 0)
    with Library("modern") as library:
        library.add("greet", lambda call: call.ask(who=form("Who?"))["who"]["content"]["name"])
        serve(library, relay=["elicitation"])
        client = server.client(key_for("reader"))
        meta = {CAPABILITIES: {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}}
        made = client.rpc("tools/call", {"name": "docs_greet", "_meta": meta})["result"]
        assert made["resultType"] == "task"
        task = {"taskId": made["taskId"]}

        asked = until_it_rests(client, task)["inputRequests"]
        answers = {key: {"action": "accept", "content": {"name": "Ada"}} for key in asked}
        malformed = client.rpc("tasks/update", task | {"inputResponses": dict.fromkeys(asked, "Ada")})
        assert malformed["error"]["code"] == -32602
        client.rpc("tasks/update", task | {"inputResponses": answers})
        assert text_of(until_it_rests(client, task)["result"]) == "Ada"


def modern_task(client, name):
    meta = {CAPABILITIES: {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}}
    return {"taskId": client.rpc("tools/call", {"name": name, "_meta": meta})["result"]["taskId"]}


def test_cancelling_a_task_that_waits_for_an_answer_cancels_the_upstreams_call(server, monkeypatch):
    monkeypatch.setattr("registry.gateway.protocol.tasks.PATIENCE_SECONDS", 0)
    with Library("legacy") as library:
        library.add("greet", lambda call: str(call.ask(who=form("Who?"))))
        serve(library, relay=["elicitation"])
        client = server.client(key_for("reader"))
        task = modern_task(client, "docs_greet")
        assert until_it_rests(client, task)["status"] == "input_required"
        client.rpc("tasks/cancel", task)
        wait_until(lambda: library.requests("notifications/cancelled"))


def test_a_legacy_client_that_reconnects_is_asked_its_tasks_open_question_again(server):
    with Library("legacy") as library:
        library.add("greet", lambda call: call.ask(who=form("Who?"))["who"]["content"]["name"])
        serve(library, relay=["elicitation"])
        client = legacy_client(server, elicitation={})
        task = {"taskId": client.rpc("tools/call", {"name": "docs_greet", "task": {}})["result"]["task"]["taskId"]}
        with streaming("POST", client.url, **client.envelope("tasks/result", task)) as hear:
            question = hear()
        assert client.rpc("tasks/get", task)["result"]["status"] == "input_required"

        with streaming("POST", client.url, **(asking := client.envelope("tasks/result", task))) as hear:
            assert hear() == question
            answer = {
                "jsonrpc": "2.0",
                "id": question["id"],
                "result": {"action": "accept", "content": {"name": "Ada"}},
            }
            httpx2.post(client.url, json=answer, headers=asking["headers"], timeout=60, trust_env=False)
            assert text_of(hear()["result"]) == "Ada"


@pytest.mark.parametrize(("rounds", "status"), [(3, "completed"), (11, "failed")])
def test_a_task_makes_the_rounds_that_ask_nothing_by_itself(server, upstream, monkeypatch, rounds, status):
    def call(params):
        number = int(params.get("requestState", 0)) + 1
        return text("done") if number == rounds else {"resultType": "input_required", "requestState": str(number)}

    monkeypatch.setattr("registry.gateway.protocol.tasks.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("registry.gateway.protocol.tasks._POLL_MS", 0)
    upstream.methods["tools/call"] = call
    serve(upstream, relay=["elicitation"])
    client = server.client(key_for("reader"))
    assert until_it_rests(client, modern_task(client, "docs_echo"))["status"] == status
    assert len(sent(upstream, "tools/call")) == min(rounds, 10)

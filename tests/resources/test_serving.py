import json
import threading

import pytest

from registry.gateway.runtime import list_cache
from registry.models import Call
from registry.services.identity.agents import block
from tests.support.clients import LEGACY, MODERN, run, sdk_client
from tests.support.policy import OPERATOR, connect, key_for, publish, put
from tests.support.upstreams.fake import wait_until
from tests.support.upstreams.library import Library
from tests.support.upstreams.talking import ERAS, change, listening, serve

GUIDE, SECRET = "file:///docs/guide.md", "file:///docs/secret.md"
HERE = "toolweir://docs/"


@pytest.fixture
def library(request):
    with Library(getattr(request, "param", "modern")) as library:
        library.resources = {GUIDE: "Read me first.", SECRET: "Hush.", "file:///keys": "k"}
        library.templates = {"file:///docs/{name}": ["guide.md", "secret.md", "../keys"], "file:///{path}": ["keys"]}
        library.prompts = {
            "greet": lambda call: [{"type": "text", "text": f"Hello, {call.arguments['who']}."}],
            "layoffs": lambda call: [],
        }
        yield library


def listed(client):
    lists = [("resources", "resources", "uri"), ("resources/templates", "resourceTemplates", "uriTemplate")]
    lists.append(("prompts", "prompts", "name"))
    return [it[name] for method, key, name in lists for it in client.rpc(f"{method}/list")["result"][key]]


def read(client, uri):
    return client.rpc("resources/read", {"uri": uri})


def completing(uri):
    return {"ref": {"type": "ref/resource", "uri": uri}, "argument": {"name": "name", "value": ""}}


def test_even_a_role_with_everything_has_none_until_an_admin_turns_them_on(server, library):
    serve(library)
    client = server.client(key_for("lead"))
    assert listed(client) == []
    for reply in (
        read(client, HERE + GUIDE),
        read(client, GUIDE),
        client.rpc("prompts/get", {"name": "docs_greet"}),
        client.rpc("completion/complete", completing(HERE + "file:///{path}")),
    ):
        assert reply["error"]["code"] == -32602
    assert {it["method"] for it in library.messages} <= {"server/discover", "tools/list"}
    assert {call.outcome for call in Call.objects.all()} == {"not_found"}

    with listening(client) as (hear, _):
        change(prompts=["gr*"])
        publish()
        assert hear()["method"] == "notifications/prompts/list_changed"
    assert listed(client) == ["docs_greet"]


@pytest.mark.parametrize("library", ["modern", "legacy"], indirect=True)
def test_the_official_client_reads_prompts_and_completes_in_both_eras(server, library):
    library.add("find", lambda call: [{"type": "resource_link", "uri": GUIDE, "name": "guide"}])
    serve(library, resources=True, prompts=True)
    key = key_for("reader")

    async def use(mode):
        from mcp_types import PromptReference

        async with sdk_client(server.mcp_url, key, mode=mode) as client:
            link = (await client.call_tool("docs_find")).content[0].uri
            assert link == (await client.list_resources()).resources[0].uri == HERE + GUIDE
            result = await client.read_resource(link)
            assert (result.contents[0].uri, result.contents[0].text) == (link, "Read me first.")
            assert (result.cache_scope, result.ttl_ms) == ("private", 0)
            assert (await client.get_prompt("docs_greet", {"who": "Ada"})).messages[0].content.text == "Hello, Ada."
            completed = await client.complete(PromptReference(name="docs_greet"), {"name": "who", "value": "p"})
            assert completed.completion.values == ["paris", "park"]

    run(use("auto"))
    run(use("legacy"))
    logged = Call.objects.exclude(kind="call").order_by("id")
    assert [(it.kind, it.tool, it.tool_key, it.outcome, it.result_tokens > 0) for it in logged] == 2 * [
        ("resource", "resources/read", "docs/resources", "ok", True),
        ("prompt", "prompts/get", "docs/prompts", "ok", True),
        ("completion", "completion/complete", "docs/prompts", "ok", True),
    ]


@pytest.mark.parametrize("era", ERAS)
def test_what_is_hidden_is_absent_however_it_is_asked_for(server, library, era):
    put("roles", "some", allow=["docs:read"], deny=[f"docs/resources/{SECRET}", "docs/prompts/lay*"])
    serve(library, resources=["file:///docs/*"], prompts=True)
    client = server.client(key_for("some"), era=era)
    assert listed(client) == [HERE + GUIDE, HERE + "file:///docs/{name}", "docs_greet"]

    def told(method, by, name):
        return json.dumps(client.rpc(method, {by: name})["error"]).replace(json.dumps(name)[1:-1], "X")

    missing = told("resources/read", "uri", HERE + "file:///docs/none.md")
    for uri in (SECRET, "file:///keys", "file:///docs/../keys", "file:///docs/%73ecret.md", f"{SECRET}?x=1"):
        assert told("resources/read", "uri", HERE + uri) == missing
    assert [it["uri"] for it in library.requests("resources/read")] == ["file:///docs/none.md"]
    assert told("prompts/get", "name", "docs_layoffs") == told("prompts/get", "name", "docs_none")

    offered = client.rpc("completion/complete", completing(HERE + "file:///docs/{name}"))["result"]["completion"]
    assert offered == {"values": ["guide.md"], "hasMore": False}
    library.methods["resources/read"] = lambda _: {"contents": [{"uri": it, "text": ""} for it in library.resources]}
    assert [it["uri"] for it in read(client, HERE + "file:///docs/")["result"]["contents"]] == [HERE + GUIDE]


def test_two_upstreams_with_the_same_uris_and_names_are_never_confused(server, library):
    with Library("legacy") as other:
        other.resources = {GUIDE: "The other guide.", HERE + GUIDE: "An impostor."}
        other.prompts = {"greet": lambda call: [], "docs_greet": lambda call: []}
        connect("other", other, prefix="", resources=True, prompts=True)
        serve(library, resources=[GUIDE], prompts=["greet"])
        client = server.client(key_for("reader"))
        *uris, ours, theirs = listed(client)
        texts = [read(client, uri)["result"]["contents"][0]["text"] for uri in uris]
        assert dict(zip(uris, texts, strict=True)) == {
            HERE + GUIDE: "Read me first.",
            GUIDE: "The other guide.",
            f"toolweir://other/{HERE}{GUIDE}": "An impostor.",
        }
        assert (ours, theirs) == ("docs_greet", "greet")
        assert client.rpc("prompts/get", {"name": ours, "arguments": {"who": "me"}})["result"]["messages"]


def test_a_read_is_logged_first_budgeted_and_stopped_by_a_block(server, library):
    put("roles", "capped", allow=["*:read"], budget={"reads": 1, "per": "day"})
    serve(library, resources=True, headers={"Authorization": "Bearer sample-upstream-token"})
    logged_by_then = []

    def echo(params):
        from django.db import connection

        logged_by_then.extend(Call.objects.values_list("outcome", flat=True))
        connection.close()
        return {"contents": [{"uri": GUIDE, "text": "You sent sample-upstream-token."}]}

    library.methods["resources/read"] = echo
    client = server.client(key_for("capped"))
    assert "sample-upstream-token" not in read(client, HERE + GUIDE)["result"]["contents"][0]["text"]
    assert read(client, HERE + GUIDE)["error"]["data"]["toolweir/outcome"] == "budget_exceeded"

    other = server.client(key_for("reader"))
    block(actor=OPERATOR, kind="upstream", target="docs", reason="")
    assert read(other, HERE + GUIDE)["error"]["data"]["toolweir/outcome"] == "blocked"
    assert listed(other) == []
    assert logged_by_then == ["unknown"]


def test_a_hung_upstream_and_a_malformed_entry_spoil_no_list(server, library, monkeypatch):
    monkeypatch.setattr(list_cache, "PATIENCE_SECONDS", 0.3)
    released, entries = threading.Event(), [{"name": 5}, "junk", {"name": "late", "description": None}]
    with Library() as slow:
        slow.methods["prompts/list"] = lambda _: released.wait(60) and {"prompts": entries}
        connect("slow", slow, prompts=True)
        serve(library, prompts=["greet"])
        client = server.client(key_for("reader"))
        wait_until(lambda: listed(client) == ["docs_greet"])
        with listening(client) as (hear, _):
            released.set()
            assert hear()["method"] == "notifications/prompts/list_changed"
        assert client.rpc("prompts/list")["result"]["prompts"][1:] == [{"name": "slow_late"}]
        assert len(slow.requests("prompts/list")) == 1


@pytest.mark.parametrize("library", ["modern", "legacy"], indirect=True)
def test_subscribers_of_both_eras_hear_only_of_their_own_resources(server, library):
    serve(library, resources=["file:///docs/*"], relay=["subscriptions"])
    modern, legacy = (server.client(key_for("reader"), era=era) for era in (MODERN, LEGACY))
    listed(modern)
    with (
        listening(modern, HERE + GUIDE, HERE + "file:///keys") as (hear_modern, agreed),
        listening(legacy, HERE + SECRET) as (hear_legacy, _),
    ):
        assert agreed == [HERE + GUIDE]
        wait_until(lambda: library.subscribed == {GUIDE, SECRET})
        library.touch(SECRET)
        library.touch(GUIDE)
        assert (hear_modern()["params"]["uri"], hear_legacy()["params"]["uri"]) == (HERE + GUIDE, HERE + SECRET)

        library.resources["file:///docs/new.md"] = ""
        library.announce("resources")
        assert hear_modern()["method"] == hear_legacy()["method"] == "notifications/resources/list_changed"
        assert HERE + "file:///docs/new.md" in listed(modern)

        library.restart()
        wait_until(lambda: library.subscribed == {GUIDE, SECRET})
        change(resources=[GUIDE])
        publish()
        wait_until(lambda: library.subscribed == {GUIDE})
    wait_until(lambda: not library.subscribed)


def test_malformed_requests_and_answers_are_errors_that_say_why(server, library):
    serve(library, resources=True, prompts=True)
    client = server.client(key_for("reader"), era=LEGACY)
    for method, params in [
        ("resources/read", {"uri": 5}),
        ("resources/list", {"cursor": "2"}),
        ("prompts/get", {"name": "docs_greet", "arguments": {"who": 5}}),
        ("completion/complete", {"ref": [1], "argument": "x", "context": 3}),
        ("resources/subscribe", {}),
        ("logging/setLevel", {"level": ["loud"]}),
    ]:
        assert client.rpc(method, params)["error"]["code"] == -32602
    assert read(client, HERE + "a\0\ud800")["error"]["code"] == -32002
    assert "not allowed subscriptions" in client.rpc("resources/subscribe", {"uri": HERE + GUIDE})["error"]["message"]
    for answer in ({"contents": "none"}, {"contents": [{}]}, {"resultType": "input_required", "inputRequests": 5}):
        library.methods["resources/read"] = lambda _, answer=answer: answer
        assert read(client, HERE + GUIDE)["error"]["data"] == {"toolweir/outcome": "upstream_unavailable"}


@pytest.mark.parametrize("era", ERAS)
def test_a_list_says_which_upstream_it_had_to_leave_out(server, library, era):
    serve(library, resources=True, prompts=True)
    client = server.client(key_for("lead"), era=era)
    assert "toolweir/missing" not in client.rpc("resources/list")["result"].get("_meta", {})
    block(actor=OPERATOR, kind="upstream", target="docs")
    for method, key in (("resources/list", "resources"), ("prompts/list", "prompts")):
        result = client.rpc(method)["result"]
        assert (result[key], result["_meta"]["toolweir/missing"]) == ([], ["docs"])
        assert f"The {key} of docs cannot be listed" in result["_meta"]["toolweir/incomplete"]

import json

import pytest

from registry.models import Call
from registry.policy.errors import Refused
from registry.policy.results.shaping import result_tokens
from registry.policy.text.jsontext import dumps
from registry.policy.text.tokens import count_tokens
from registry.selectors.tools.preview import preview_surface
from registry.services.identity.agents import block
from tests.support.clients import outcome_of, run, sdk_client, text_of
from tests.support.policy import OPERATOR, add_shared_catalogs, key_for, person, publish, put


@pytest.fixture
def searching(server, published):
    def client(role, **fields):
        put("roles", role, discovery="search", **fields)
        publish()
        return server.client(key_for(role))

    return client


def found(client, query, **options):
    return client.call("toolweir_search_tools", query=query, **options)["structuredContent"]["tools"]


def test_the_list_has_the_pinned_tools_and_a_caller_with_true_annotations_for_each_effect(searching):
    lead, reader = searching("lead", pinned=["notes/echo"]), searching("reader")
    hints = {it["name"]: it["annotations"] for it in lead.tools()}
    assert [
        (name, it["readOnlyHint"], it.get("destructiveHint"), it.get("openWorldHint")) for name, it in hints.items()
    ] == [
        ("toolweir_search_tools", True, None, False),
        ("toolweir_describe_tools", True, None, False),
        ("toolweir_call_read", True, None, True),
        ("toolweir_call_write", False, False, True),
        ("toolweir_call_destructive", False, True, True),
        ("notes_echo", True, None, None),
    ]
    assert reader.names() == ["toolweir_search_tools", "toolweir_describe_tools", "toolweir_call_read"]
    assert lead.tools() == preview_surface("lead", None, draft=False).definitions


def test_the_sdk_client_searches_describes_and_calls_and_the_log_names_the_real_tool(server, searching, published):
    put("tools", "notes/write_note", examples=["jot this down for later"])
    key = searching("lead").key

    async def use():
        async with sdk_client(server.mcp_url, key) as client:
            best = (await client.call_tool("toolweir_search_tools", {"query": "jot down"})).structured_content["tools"][
                0
            ]
            described = await client.call_tool("toolweir_describe_tools", {"names": [best["name"]]})
            assert list(described.structured_content["tools"][0]["inputSchema"]["properties"]) == ["text"]
            return await client.call_tool(best["call_with"], {"name": best["name"], "arguments": {"text": "milk"}})

    assert run(use()).content[0].text == "saved"
    assert published.calls == [("write_note", {"text": "milk"})]
    assert Call.objects.values_list("tool_key", "effect", "arguments").last() == (
        "notes/write_note",
        "write",
        '{"text":"milk"}',
    )


def test_a_write_cannot_pass_as_a_read(searching, published):
    client = searching("lead")
    for caller, name in [("read", "notes_write_note"), ("write", "notes_delete_note"), ("read", "toolweir_call_write")]:
        result = client.call(f"toolweir_call_{caller}", name=name, arguments={"name": "notes_write_note"})
        assert outcome_of(result) == "invalid_arguments"
    assert not published.calls


def test_a_hidden_tool_is_not_found_described_suggested_or_called(searching, published):
    client = searching("reader")
    assert "notes_delete_note" not in json.dumps(found(client, "notes_delete_note", limit=20))
    for name, make in [
        ("toolweir_call_read", lambda it: {"name": it}),
        ("toolweir_describe_tools", lambda it: {"names": [it]}),
    ]:
        hidden, unknown = (text_of(client.call(name, **make(it))) for it in ("notes_delete_note", "notes_delete_nota"))
        assert hidden.replace("delete_note", "delete_nota", 1) == unknown and "notes_delete_note" not in unknown
    assert not published.calls


def test_validation_gates_blocks_and_budgets_hold(searching, published):
    put("tools", "notes/echo", budget={"calls": 1, "per": "month"})
    client = searching("lead")
    block(actor=OPERATOR, kind="tool", target="notes/image", reason="")
    calls = [("echo", {"text": 1}), ("delete_note", {"id": 1}), ("image", {}), ("echo", {}), ("echo", {})]
    outcomes = [
        outcome_of(client.call("toolweir_call_destructive", name=f"notes_{it}", arguments=given)) for it, given in calls
    ]
    assert outcomes == ["invalid_arguments", "approval_pending", "blocked", "ok", "budget_exceeded"]
    assert len(published.calls) == 1


def test_a_tool_that_has_a_meta_tools_name_stops_the_publish(searching):
    put("tools", "notes/echo", name="toolweir_call_read")
    with pytest.raises(Refused, match="also the name of notes/echo"):
        searching("reader")


def test_the_pages_show_a_role_that_searches(searching, client):
    searching("lead")
    client.force_login(person("admin"))
    assert "a search reaches 9" in client.get("/preview/?role=lead").text
    assert "notes_delete_note" in client.get("/roles/lead/").text
    assert client.get("/releases/2/").status_code == client.get("/tools/").status_code == 200


def test_all_shared_catalogs_cost_under_two_percent_of_their_list(server):
    add_shared_catalogs()
    put("roles", "all", allow=["*"])
    put("roles", "searcher", allow=["*"], discovery="search")
    publish()
    whole, searcher = server.client(key_for("all")), server.client(key_for("searcher"))
    assert count_tokens(json.dumps(searcher.tools())) < 0.02 * count_tokens(json.dumps(whole.tools()))
    search = searcher.call("toolweir_search_tools", query="merge my PR (pull request)")
    assert "github_merge_pull_request" in [it["name"] for it in search["structuredContent"]["tools"]]
    described = searcher.call("toolweir_describe_tools", names=["github_merge_pull_request"])
    sizes = [count_tokens(dumps(client.tools())) for client in (whole, searcher)]
    print(f"whole and search lists: {sizes}; search, describe: {[*map(result_tokens, (search, described))]}")

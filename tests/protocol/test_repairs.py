import json

import httpx2
import pytest

from registry.models import Call
from registry.policy.schemas.portable import PARAMETER_NAME, aliases_for, output_flaw, portable_input
from registry.policy.schemas.validators import compile_schema
from registry.selectors.upstreams.status import upstream_status
from tests.support.clients import LEGACY, outcome_of, run, sdk_client, text_of
from tests.support.policy import key_for, publish, put
from tests.support.upstreams.fake import text, tool
from tests.support.upstreams.talking import serve

ODD = {"filter[name]": "string", "$top": "integer", "$skip": "integer", "tags": "array"}
TEXT = {"type": "string"}


def test_refused_names_are_served_plainly_and_every_guard_holds_under_either_name(server, upstream):
    upstream.tools = [tool("find", required=["filter[name]"], **ODD)]
    serve(upstream)
    put("tools", "docs/find", parameters={"$skip": {"value": 0}})
    put("rules", "few", tools=["docs/find"], require=[{"argument": "$top", "at_most": 10}])
    publish()
    client = server.client(key_for("reader"))

    schema = client.tools()[0]["inputSchema"]
    assert list(schema["properties"]) == ["filter_name", "top", "tags"]
    assert (schema["required"], schema["properties"]["tags"]["items"]) == (["filter_name"], {})
    assert "`filter_name` is required" in text_of(client.call("docs_find", top=1))
    for name, top, skip in (("filter_name", "top", "skip"), ("filter[name]", "$top", "$skip")):
        assert outcome_of(client.call("docs_find", **{name: "a", top: 11})) == "denied"
        assert outcome_of(client.call("docs_find", **{name: "a", top: 5, skip: 9})) == "ok"
    assert outcome_of(client.call("docs_find", **{"filter_name": "a", "$top": 1, "top": 99})) == "invalid_arguments"
    assert upstream.calls == [("find", {"filter[name]": "a", "$top": 5, "$skip": 0})] * 2
    assert "$top as top" in " ".join(upstream_status("docs").mended()[0][1])


def test_aliases_never_clash():
    names = ["top", "$top", "@top", "Sent<", "Sent>", "名", "前", "x" * 70, "x" * 71, ""]
    served = [aliases_for(names).get(name, name) for name in names]
    assert len(set(served)) == len(names)
    assert all(map(PARAMETER_NAME.fullmatch, served))
    assert served[3:5] == ["Sent_lt", "Sent_gt"]


def test_a_choice_at_the_root_is_folded_and_still_enforced(server, upstream):
    forms = [{"properties": {name: TEXT}, "required": [name]} for name in ("id", "url")]
    upstream.tools = [tool("open") | {"inputSchema": {"type": "object", "oneOf": forms}}]
    serve(upstream)
    client = server.client(key_for("reader"))

    assert client.tools()[0]["inputSchema"] == {
        "type": "object",
        "properties": {"id": TEXT, "url": TEXT},
        "description": "Give exactly one of: id; url.",
    }
    outcomes = [outcome_of(client.call("docs_open", **given)) for given in ({"id": "1"}, {}, {"id": "1", "url": "u"})]
    assert outcomes == ["ok", "invalid_arguments", "invalid_arguments"]


@pytest.mark.parametrize(
    ("schema", "valid"),
    [
        ({"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"$x": TEXT}, "required": ["$x"]}}}, {"x": "a"}),
        ({"properties": {"$x": TEXT, "y": {"$ref": "#/properties/$x"}}}, {"x": "a", "y": "b"}),
        ({"properties": {"$x": TEXT, "or": {"$ref": "#"}}, "required": ["$x"]}, {"x": "a", "or": {"$x": "b"}}),
        ({"allOf": [{"properties": {"a": TEXT}}, {"properties": {"b": {"$ref": "#/allOf/0"}}}]}, {"b": {"a": ""}}),
        ({"anyOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}}}]}, {"k": 2}),
    ],
)
def test_references_survive_the_folding(schema, valid):
    folded = portable_input({"type": "object", **schema}, {"$x": "x"}, lambda note: None)
    assert not folded.keys() & {"$ref", "allOf", "anyOf"}
    assert compile_schema(folded).is_valid(valid)


def test_only_patterns_that_javascript_refuses_cost_an_output_schema():
    readable = [r"^\d{4}-\d{2}$", r"^[\w\-.]+@(?:a|b)\.c*?$", r"\p{L}+(?<x>a)(?!b)", r"[{}(+]"]
    refused = [r"(?i)a", r"(?P<x>a)", r"a\-b", r"\Aa\Z", "a{b}", "a++", r"[\_]"]
    assert [it for it in readable + refused if output_flaw({"pattern": it})] == refused


def test_the_official_client_takes_every_repaired_result(server, upstream):
    typed = {"outputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}}
    upstream.tools = [tool("odd"), tool("textual") | typed, tool("wrong") | typed]
    blocks = [{"type": "text", "text": "kept", "annotations": None}, {"type": "video", "url": "v.mp4"}]
    upstream.handlers |= {
        "odd": lambda call: {"content": blocks, "isError": None},
        "textual": lambda call: '{"n": 1}',
        "wrong": lambda call: text("one") | {"structuredContent": {"n": "uno"}},
    }
    serve(upstream)

    async def calls(key):
        async with sdk_client(server.mcp_url, key) as client:
            return [await client.call_tool(f"docs_{name}", {}) for name in ("odd", "textual", "wrong")]

    odd, textual, wrong = run(calls(key_for("reader")))
    assert (odd.content[0].text, odd.is_error) == ("kept", False)
    assert "v.mp4" in odd.content[1].text
    assert textual.structured_content == {"n": 1}
    assert [block.text[:19] for block in wrong.content] == ["one", '{"n":"uno"}', "[The call succeeded"]


def test_a_client_of_march_2025_may_batch_and_gets_links_as_text(server, upstream):
    link = {"type": "resource_link", "uri": "https://example.com/a", "name": "a"}
    upstream.handlers["image"] = lambda call: {"content": [link]}
    serve(upstream)
    client = server.client(key_for("reader"), era="2025-03-26")
    client.initialize()
    headers = client.envelope("ping")["headers"]
    del headers["MCP-Protocol-Version"]

    def post(*messages, **more):
        body = json.dumps([{"jsonrpc": "2.0", **message} for message in messages])
        return httpx2.post(client.url, content=body, headers=headers | more, timeout=60, trust_env=False)

    calls = [
        {"id": name, "method": "tools/call", "params": {"name": name}} for name in ("docs_image", "docs_write_note")
    ]
    notice = {"method": "notifications/initialized"}
    image, write, ping = post(*calls, notice, {"id": 3, "method": "ping"}).json()
    assert image["result"]["content"] == [{"type": "text", "text": "Resource: https://example.com/a (a)"}]
    assert (write["error"]["code"], ping["result"], Call.objects.count()) == (-32602, {}, 2)
    assert (post(notice).status_code, post().status_code) == (202, 400)
    assert post(*calls, **{"MCP-Protocol-Version": "2025-06-18"}).status_code == 400
    assert server.client(client.key).call("docs_image")["content"] == [link]


def test_structured_content_that_is_no_object_reaches_an_older_client_as_text(server, upstream):
    upstream.tools = [tool("bare"), tool("both"), tool("word")]
    upstream.handlers |= {
        "bare": lambda call: {"content": [], "structuredContent": [1, 2]},
        "both": lambda call: text("[1, 2]") | {"structuredContent": [1, 2]},
        "word": lambda call: text("done") | {"structuredContent": "done"},
    }
    serve(upstream)
    key = key_for("reader")
    older = server.client(key, era=LEGACY)
    older.initialize()
    results = [older.call(f"docs_{name}") for name in ("bare", "both", "word")]
    assert [[block["text"] for block in it["content"]] for it in results] == [["[1,2]"], ["[1, 2]"], ["done"]]
    assert not any("structuredContent" in it for it in results)
    assert server.client(key).call("docs_bare")["structuredContent"] == [1, 2]

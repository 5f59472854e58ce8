"""Definitions that have broken other gateways, from the upstream's list to a call."""

import json

import pytest

from registry.policy.text.tokens import count_tokens
from registry.selectors.releases.draft import draft_snapshot
from registry.services.upstreams.sync import sync_upstream
from tests.support.clients import outcome_of, run, sdk_client, text_of
from tests.support.policy import OPERATOR, add_catalog, connect, key_for, publish, put, shared_data
from tests.support.upstreams.fake import tool


@pytest.fixture
def serving(server, upstream):
    def serve(*definitions, **overrides):
        upstream.tools = list(definitions)
        serve.report = connect("u", upstream, prefix="")
        put("roles", "lead", allow=["*"])
        for name, fields in overrides.items():
            put("tools", f"u/{name}", **fields)
        publish()
        return server.client(key_for("lead"))

    return serve


def with_schema(name, schema):
    return {**tool(name), "inputSchema": schema}


def test_references_still_resolve_after_one_parameter_is_described(serving):
    place = {"type": "object", "description": "A place.", "properties": {"city": {"$ref": "#/$defs/name"}}}
    schema = {
        "type": "object",
        "properties": {"from": {"$ref": "#/$defs/place"}, "to": {"$ref": "#/$defs/place"}},
        "$defs": {"place": place, "name": {"type": "string"}, "unused": {"type": "null"}},
    }
    client = serving(with_schema("trip", schema), trip={"parameters": {"to": {"description": "The goal."}}})
    served = client.tools()[0]["inputSchema"]
    assert served["properties"]["to"]["description"] == "The goal."
    assert served["$defs"] == {"place": place, "name": {"type": "string"}}
    assert outcome_of(client.call("trip", to={"city": "Oslo"})) == "ok"
    assert "to.city" in text_of(client.call("trip", to={"city": 7}))


def test_a_draft_07_schema_is_served_unchanged_and_validated_as_draft_07(serving):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"pair": {"type": "array", "items": [{"$ref": "#/definitions/n"}], "additionalItems": False}},
        "definitions": {"n": {"type": "integer"}},
    }
    client = serving(with_schema("old", schema))
    assert json.dumps(client.tools()[0]["inputSchema"]) == json.dumps(schema)
    outcomes = [outcome_of(client.call("old", pair=pair)) for pair in ([1], ["1"], [1, 2])]
    assert outcomes == ["ok", "invalid_arguments", "invalid_arguments"]


def test_a_bad_root_schema_costs_only_its_own_tool(server, serving):
    either = {"anyOf": [{"properties": {"a": {}}, "required": ["a"]}, {"properties": {"b": {}}, "required": ["b"]}]}
    client = serving(with_schema("either", either), with_schema("junk", "no schema"), tool("sound"), 7)

    async def names():
        async with sdk_client(server.mcp_url, client.key) as sdk:
            return [it.name for it in (await sdk.list_tools()).tools]

    assert run(names()) == ["either", "sound"]
    assert [outcome_of(client.call("either", **given)) for given in ({"b": 1}, {})] == ["ok", "invalid_arguments"]


def test_a_nullable_parameter_takes_null(serving, upstream):
    client = serving(tool("set", note={"anyOf": [{"type": "string"}, {"type": "null"}]}))
    assert outcome_of(client.call("set", note=None)) == "ok"
    assert upstream.calls == [("set", {"note": None})]


def test_a_description_is_served_byte_for_byte(serving):
    odd = "a | b <b>&& `c` {{ x }} {% y %} 🙂\r\n  tail "
    assert serving(tool("odd", description=odd)).tools()[0]["description"] == odd


def test_a_list_that_never_ends_leaves_the_earlier_tools(serving, upstream):
    client = serving(tool("kept"))
    upstream.methods["tools/list"] = lambda params: {"tools": [tool("other")], "nextCursor": "again"}
    assert "cursor" in sync_upstream(actor=OPERATOR, name="u").error
    assert client.names() == ["kept"]
    assert list(draft_snapshot().tools) == ["u/kept"]


def test_unreachable_definitions_are_most_of_the_notion_catalog(server):
    tools = json.loads(shared_data("catalogs/notion.json").read_text())["tools"]
    add_catalog("notion", tools)
    put("roles", "lead", allow=["*"])
    publish()
    served = server.client(key_for("lead")).tools()
    before, after = (count_tokens(json.dumps(it, separators=(",", ":"), ensure_ascii=False)) for it in (tools, served))
    assert len(served) == len(tools)
    assert (before > 17_000, after < 5_700) == (True, True)

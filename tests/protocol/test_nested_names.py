import json

import pytest

from registry.policy.schemas.validators import compile_schema
from registry.policy.tools.served import serve as served
from registry.policy.tools.tool import resolve_tool
from tests.support.clients import outcome_of
from tests.support.policy import key_for, publish, put
from tests.support.upstreams.fake import tool
from tests.support.upstreams.talking import serve

TEXT = {"type": "string"}
X = {"type": "object", "properties": {"$x": TEXT}, "required": ["$x"], "additionalProperties": False}


def tool_with(schema):
    return resolve_tool("docs/a", json.dumps({"name": "a", "inputSchema": {"type": "object", **schema}}), "{}", None)


def test_a_rule_on_a_nested_field_holds_under_either_name(server, upstream):
    upstream.tools = [tool("find", where={"type": "object", "properties": {"$gt": {"type": "integer"}}})]
    serve(upstream)
    put("rules", "recent", tools=["docs/find"], require=[{"argument": "where.$gt", "at_least": 10}])
    publish()
    client = server.client(key_for("reader"))

    assert list(client.tools()[0]["inputSchema"]["properties"]["where"]["properties"]) == ["gt"]
    outcomes = [outcome_of(client.call("docs_find", where={name: n})) for name in ("gt", "$gt") for n in (1, 11)]
    assert outcomes == ["denied", "ok"] * 2
    assert upstream.calls == [("find", {"where": {"$gt": 11}})] * 2


@pytest.mark.parametrize(
    ("schema", "sent", "own"),
    [
        ({"properties": {"a": {"type": "array", "items": X}}}, {"a": [{"x": "1"}]}, {"a": [{"$x": "1"}]}),
        ({"properties": {"a": {"additionalProperties": X}}}, {"a": {"x": {"x": "1"}}}, {"a": {"x": {"$x": "1"}}}),
        ({"properties": {"$a": {"anyOf": [X, TEXT]}}}, {"a": {"x": "1"}}, {"$a": {"$x": "1"}}),
        (
            {"properties": {"a": {"$ref": "#/$defs/x"}, "free": {}}, "$defs": {"x": X}},
            {"a": {"x": "1"}, "free": {"x": "2"}},
            {"a": {"$x": "1"}, "free": {"x": "2"}},
        ),
        (
            {"properties": {"a": X, "b": {"$ref": "#/properties/a/properties/$x"}}},
            {"a": {"x": "1"}, "b": "2"},
            {"a": {"$x": "1"}, "b": "2"},
        ),
        (
            {"properties": {"$x": TEXT, "$or": {"$ref": "#"}}, "required": ["$x"]},
            {"x": "1", "or": {"x": "2", "or": {"x": "3"}}},
            {"$x": "1", "$or": {"$x": "2", "$or": {"$x": "3"}}},
        ),
    ],
)
def test_what_fits_the_listed_schema_is_mapped_back_to_what_fits_the_upstreams(schema, sent, own):
    subject = tool_with(schema)
    assert compile_schema(served(subject, {}).listed["inputSchema"]).is_valid(sent)
    assert subject.with_own_names(sent) == subject.with_own_names(own) == own
    assert served(subject, {}).validator.is_valid(own)


def test_a_name_stays_or_gets_a_hash_where_a_plain_one_would_change_the_meaning():
    conditional = tool_with({"properties": {"a": X | {"if": {"required": ["$x"]}, "then": {"maxProperties": 1}}}})
    assert conditional.nested_aliases == {}
    open_ended = tool_with({"properties": {"a": X | {"additionalProperties": True}}})
    assert open_ended.nested_aliases["$x"].startswith("x_")
    assert open_ended.with_own_names({"a": {"x": "mine"}}) == {"a": {"x": "mine"}}


def test_folding_leaves_no_header_mark_where_clients_refuse_it():
    subject = tool_with({"properties": {"$r": TEXT | {"x-mcp-header": "Region"}, "or": {"$ref": "#"}}})
    assert served(subject, {}).text.count("x-mcp-header") == 1

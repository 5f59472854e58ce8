import json

import pytest

from registry.upstreams.net import wire
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import Interrupted
from tests.support.upstreams.fake import tool
from tests.support.upstreams.kit import url_target


def test_every_page_arrives_as_sent_with_its_malformed_entries(upstream):
    odd = {"x-vendor": None, "name": "odd", "inputSchema": {"maximum": 2**70, "anyOf": []}}
    upstream.tools = [tool("a"), odd, "not a tool", {"name": ["x"]}, {"name": "b", "inputSchema": 7}]
    upstream.page_size = 2
    assert json.dumps(fetch_tools(url_target(upstream))) == json.dumps(upstream.tools)


def test_a_definition_that_is_not_strict_json_costs_only_itself(upstream):
    deep = json.loads("[" * 150 + "]" * 150)
    upstream.tools = [tool("a", n={"maximum": float("inf")}), tool("b"), tool("c", n={"default": deep})]
    first, second, third = fetch_tools(url_target(upstream))
    assert second == tool("b")
    assert "definition of a cannot be read" in first
    assert "nested" in third


def test_a_repeated_cursor_ends_the_list_with_an_error(modern):
    modern.methods["tools/list"] = lambda params: {
        "tools": [],
        "nextCursor": "b" if params.get("cursor") == "a" else "a",
    }
    with pytest.raises(Interrupted, match="'notes' repeated a page cursor"):
        fetch_tools(url_target(modern))


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [("MAX_LIST_PAGES", 5, "5 pages"), ("MAX_TOOLS", 5, "5 tools"), ("MAX_LIST_BYTES", 900, "larger")],
)
def test_an_endless_list_stops_at_a_limit(modern, monkeypatch, limit, value, words):
    monkeypatch.setattr(wire, limit, value)
    modern.methods["tools/list"] = lambda params: {"tools": [tool("a")], "nextCursor": params.get("cursor", "") + "x"}
    with pytest.raises(Interrupted, match=words):
        fetch_tools(url_target(modern))


def test_an_answer_without_a_list_is_an_error_and_not_an_empty_list(modern):
    modern.methods["tools/list"] = lambda params: {"tools": None}
    with pytest.raises(Interrupted, match="without a list of tools"):
        fetch_tools(url_target(modern))


def test_a_cursor_that_is_not_json_is_an_upstream_error(modern):
    modern.methods["tools/list"] = lambda params: {"tools": [], "nextCursor": float("nan")}
    with pytest.raises(Interrupted, match="not valid JSON"):
        fetch_tools(url_target(modern))

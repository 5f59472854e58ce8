"""Arguments that a modern server wants repeated in `Mcp-Param` headers."""

from registry.models import Offer
from tests.support.clients import LEGACY, outcome_of
from tests.support.policy import key_for, publish, put
from tests.support.upstreams.fake import FakeUpstream, tool
from tests.support.upstreams.talking import serve

REGION = {"type": "string", "x-mcp-header": "Region"}


def test_the_first_call_on_a_connection_has_its_headers_from_the_pin_with_supplied_values_too(server):
    tenant = {"type": "integer", "x-mcp-header": "Tenant"}
    with FakeUpstream(
        [tool("find", where={"properties": {"region": REGION}}, tenant=tenant)], era="modern"
    ) as upstream:
        serve(upstream, isolated=True)
        put("tools", "docs/find", parameters={"tenant": {"value": 7}})
        publish()
        assert (
            outcome_of(server.client(key_for("reader"), era=LEGACY).call("docs_find", where={"region": "eu"})) == "ok"
        )

        [headers] = [it for it in upstream.headers if it["Mcp-Method"] == "tools/call"]
        assert (headers["Mcp-Param-Region"], headers["Mcp-Param-Tenant"]) == ("eu", "7")


def test_an_unfit_mark_sets_a_tool_aside_only_where_headers_are_sent(server):
    tools = [tool("sound", region=REGION), tool("unfit", size={"type": "number", "x-mcp-header": "Size"})]
    with FakeUpstream(tools, era="modern") as modern, FakeUpstream(tools, era="legacy") as legacy:
        serve(modern, "modern")
        serve(legacy, "legacy")
        served = {it["name"]: it["inputSchema"]["properties"] for it in server.client(key_for("reader")).tools()}

    assert served.keys() == {"modern_sound", "legacy_sound", "legacy_unfit"}
    assert served["legacy_unfit"] == {"size": {"type": "number"}}
    assert "mark at properties/size is on a parameter that is not" in Offer.objects.get(key="modern/unfit").problem

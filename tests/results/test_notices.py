import json
import subprocess

import pytest

from registry.policy.results.completeness import more_follows
from registry.policy.results.notices import NOTICE, with_notice, with_room_for_notice
from registry.policy.results.rows import data_of
from registry.policy.schemas.validators import compile_schema
from tests.support.clients import run, sdk_client
from tests.support.policy import connect, key_for, publish, put
from tests.support.upstreams import real_servers
from tests.support.upstreams.fake import text, tool

CLOSED = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}
TYPESCRIPT_CLIENT = """
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
const client = new Client({ name: "sample", version: "1" });
const requestInit = { headers: { Authorization: `Bearer ${process.argv[2]}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[1]), { requestInit }));
await client.listTools();
console.log(JSON.stringify((await client.callTool({ name: "t_rows", arguments: {} })).structuredContent));
await client.close();
"""


@pytest.mark.parametrize(
    "schema",
    [
        CLOSED,
        {"type": "object", "$ref": "#/$defs/it", "$defs": {"it": CLOSED}},
        {"type": "object", "oneOf": [CLOSED, {"required": ["other"], "maxProperties": 0}]},
        {"type": "object", "allOf": [{"properties": CLOSED["properties"]}], "unevaluatedProperties": False},
        {"type": "object", "additionalProperties": {"type": "integer"}, "propertyNames": {"enum": ["n"]}},
        {"type": "object", "maxProperties": 1},
    ],
)
def test_a_served_schema_takes_a_notice_and_is_otherwise_as_strict(schema):
    served = compile_schema(with_room_for_notice(schema))
    assert served.is_valid(with_notice({"structuredContent": {"n": 1}}, "Cut.")["structuredContent"])
    assert not served.is_valid({"n": 1, "stray": "x", NOTICE: "Cut."})


def test_an_open_schema_is_served_as_it_is_and_one_that_can_take_no_notice_is_not_served():
    assert with_room_for_notice(schema := {"type": "object", "properties": {"row": CLOSED}}) is schema
    assert with_room_for_notice({"type": "object", "patternProperties": {"^[a-z_]+$": {"type": "integer"}}}) is None


def python_client(url, key):
    async def call():
        async with sdk_client(url, key) as client:
            await client.list_tools()
            return (await client.call_tool("t_rows", {})).structured_content

    return run(call())


def typescript_client(url, key):
    command = [real_servers.memory()[0], "--input-type=module", "-e", TYPESCRIPT_CLIENT, url, key]
    done = subprocess.run(command, cwd=real_servers.TOOLS / "node-servers", capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("client", [python_client, typescript_client])
def test_strict_clients_accept_structured_content_that_tells_of_a_cut_and_a_warning(server, upstream, client):
    rows = {"rows": [{"n": n} for n in range(500)]}
    schema = {**CLOSED, "properties": {"rows": {"type": "array", "items": CLOSED}}, "required": ["rows"]}
    upstream.tools = [tool("rows") | {"outputSchema": schema}]
    upstream.handlers["rows"] = lambda call: {**text(json.dumps(rows)), "structuredContent": rows}
    connect("t", upstream)
    put("tools", "t/rows", max_result_tokens=200)
    put("roles", "reader", allow=["*:read"], budget={"calls": 1, "per": "month"})
    publish()
    seen = client(server.mcp_url, key_for("reader"))
    assert f"the first {len(seen['rows'])} of 500 items" in seen[NOTICE]
    assert "has used 1 of 1 calls" in seen[NOTICE]


@pytest.mark.parametrize(
    ("sent", "says"),
    [
        ({"items": [{}], "has_more": True}, True),
        ({"data": {"nodes": [{}], "pageInfo": {"hasNextPage": False}}}, False),
        ({"values": [{}], "isLast": False}, True),
        ({"results": [{}], "count": 2, "next": "https://tracker.example/?page=2"}, True),
        ({"results": [{}], "count": 1, "next": None}, False),
        ({"tree": [{}], "sha": "abc", "truncated": True}, True),
        ({"order": 7, "total": 250, "lines": [{}], "next": "order-8"}, None),
        ("Some text.\n\nContent truncated. Call again with a start_index of 5000.", True),
        ("The file was truncated last week.\nIt is whole now.", None),
        ("a\nb\nShowing 12 of 12 results. No more results available.", None),
        ("Showing 2 of 40 files:\n\n- a.py\n- b.py", True),
        ("Showing 2 of 2 files:\n\n- a.py\n- b.py", None),
        ("a\nb\nPage 1 of 4", True),
        ("a\nb\nPage 4 of 4", None),
        ("a\nb\nNext cursor: abc", True),
        ("a\nb\nNext cursor: None", None),
    ],
)
def test_what_an_upstream_says_of_further_rows_is_understood(sent, says):
    result = text(sent if isinstance(sent, str) else json.dumps(sent))
    assert more_follows(result, data_of(result), {}) is says

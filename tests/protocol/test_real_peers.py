import json
import subprocess
from pathlib import Path

from tests.support.clients import text_of
from tests.support.policy import connect, key_for, publish, put
from tests.support.processes import PATIENCE
from tests.support.upstreams import real_servers
from tests.support.upstreams.fake import tool
from tests.support.upstreams.talking import serve

SDK = real_servers.TOOLS / "node-servers" / "node_modules" / "@modelcontextprotocol" / "sdk"


def test_the_typescript_sdk_runs_the_reference_servers_task_beside_a_schema_that_it_cannot_compile(server, upstream):
    command = real_servers.everything()
    pythonic = {"type": "object", "properties": {"id": {"type": "string", "pattern": "(?P<id>[a-z]+)"}}}
    upstream.tools = [tool("find") | {"outputSchema": pythonic}]
    connect("all", command=command, timeout=PATIENCE)
    serve(upstream)
    put("tools", "all/simulate-research-query", effect="read")
    publish()

    client = [command[0], Path(__file__).with_name("typescript_client.mjs"), SDK.as_uri(), server.mcp_url]
    ran = subprocess.run(
        [*client, key_for("lead"), "all_simulate-research-query"], capture_output=True, timeout=PATIENCE
    )
    assert ran.returncode == 0, ran.stderr
    seen = json.loads(ran.stdout)
    assert seen["instructions"].startswith("# all (tools named all_*)\n")
    assert "docs_find" in [it["name"] for it in seen["tools"]]
    assert [seen["messages"][at]["type"] for at in (0, -1)] == ["taskCreated", "result"]
    assert "weirs" in text_of(seen["messages"][-1]["result"])

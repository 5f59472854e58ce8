"""Clients that we did not write list the tools of real servers, and call one whose result is cut.

docs/clients.md says how to install the coding agents, which are too large to install for every run.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from console.client_settings import client_settings
from registry.models import Call
from tests.support.outside.coding_agents import AGENTS
from tests.support.outside.stand_in_model import DONE, StandInModel
from tests.support.policy import connect, key_for, publish, put
from tests.support.processes import PATIENCE
from tests.support.upstreams import real_servers

TOOL = "files_read_text_file"


@pytest.fixture
def arguments(tmp_path):
    path = tmp_path / "files" / "plan.txt"
    path.parent.mkdir()
    path.write_text("Sample plan\n" + "A further line.\n" * 500)
    return {"path": str(path)}


@pytest.fixture
def key(server, tmp_path, arguments):
    connect("files", command=real_servers.filesystem(tmp_path / "files"), timeout=PATIENCE)
    connect("everything", command=real_servers.everything(), timeout=PATIENCE)
    put("tools", "files/read_text_file", max_result_tokens=200)
    put("roles", "lead", allow=["*"])
    publish()
    return key_for("lead")


@pytest.fixture
def served(server, key):
    names = [tool["name"] for tool in server.client(key).tools()]
    assert {name.partition("_")[0] for name in names} == {"files", "everything", "toolweir"}
    return names


def assert_it_arrived(result):
    assert "Sample plan" in str(result) and "To read on, call toolweir_read_result" in str(result)
    assert list(Call.objects.values_list("outcome", flat=True)) == ["ok"]


def test_both_typescript_sdks_list_every_tool_and_call_one(server, key, served, arguments):
    node, *_ = real_servers.inspector()  # The SDKs are locked and installed with it.
    command = [node, "--input-type=module", "--eval", Path(__file__).with_name("typescript_sdk.mjs").read_text()]
    env = {"MCP_URL": server.mcp_url, "KEY": key, "CALL": json.dumps({"name": TOOL, "arguments": arguments})}
    for major in "12":
        options = {"cwd": real_servers.TOOLS / "node-servers", "env": env | {"SDK": major}, "timeout": PATIENCE}
        seen = json.loads(subprocess.check_output(command, **options))
        assert seen["names"] == served
        assert_it_arrived(seen["result"])
        Call.objects.all().delete()


@pytest.mark.skipif(not os.environ.get("CODING_AGENTS"), reason="CODING_AGENTS is not set: see docs/clients.md")
@pytest.mark.parametrize("agent", AGENTS)
def test_a_coding_agent_offers_every_tool_to_its_model_and_calls_one(server, key, served, arguments, tmp_path, agent):
    programs = Path(os.environ["CODING_AGENTS"]).resolve() / "node_modules" / ".bin"
    [setting] = [it.text for it in client_settings(server.mcp_url, key) if it.client == agent]
    with StandInModel(TOOL, arguments) as model:
        assert DONE in AGENTS[agent](programs, tmp_path / "home", model, setting)
    offered = tuple(name.replace("-", "_") for name in model.offered)  # Each client renames them in its own way.
    assert [name for name in served if not any(it.endswith(name.replace("-", "_")) for it in offered)] == []
    assert_it_arrived(model.results)

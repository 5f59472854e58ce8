"""The main job on real input: four third-party servers behind one endpoint, used by two real clients."""

import json
import os
import subprocess

import pytest
from mcp import MCPError

from tests.support.clients import at_once, run, sdk_client, text_of
from tests.support.command import apply, as_json, toolweir
from tests.support.processes import PATIENCE
from tests.support.upstreams import real_servers

WRITERS = {"files_write_file", "files_move_file", "memory_create_entities", "git_git_commit", "git_git_reset"}


@pytest.fixture
def project(folder):
    project = folder / "project"
    subprocess.run(["git", "init", "--quiet", project], check=True)
    (project / "plan.txt").write_text("Sample plan")
    return project


def inspect(server, key, folder, method, *options):
    command = [*real_servers.inspector(), server.mcp_url, "--transport", "http", "--method", method, *options]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "MCP_INSPECTOR_SECRET_STORE": "memory"}
    command += ["--header", f"Authorization: Bearer {key}"]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)


def test_two_roles_use_four_real_servers_through_one_endpoint(server, folder, project):
    real_servers.inspector()
    upstreams = {
        "files": {"command": real_servers.filesystem("project")},
        "memory": {"command": real_servers.memory(), "env": {"MEMORY_FILE_PATH": str(folder / "memory.jsonl")}},
        "git": {"command": real_servers.git(project)},
        "time": {"command": real_servers.time()},
    }
    apply(
        {
            "upstreams": {name: body | {"timeout": PATIENCE} for name, body in upstreams.items()},
            "tools": {"files/write_file": {"confirm": False}},
            "roles": {"reader": {"allow": ["*:read"]}, "lead": {"allow": ["*"]}},
        }
    )
    keys = {role: toolweir("key", "create", role, "--role", role).stdout.strip() for role in ("reader", "lead")}
    previews = {role: as_json("preview", "--role", role)["tools"] for role in keys}
    names = {role: [tool["name"] for tool in tools] for role, tools in previews.items()}
    assert {role: server.client(key).tools() for role, key in keys.items()} == previews
    assert {name.partition("_")[0] for name in names["reader"]} == set(upstreams)
    assert all(tool["annotations"]["readOnlyHint"] for tool in previews["reader"])
    assert set(names["lead"]) - set(names["reader"]) >= WRITERS
    forbidden = project / "forbidden.txt"

    async def with_the_sdk():
        async with (
            sdk_client(server.mcp_url, keys["reader"]) as reader,
            sdk_client(server.mcp_url, keys["lead"], mode="legacy") as lead,
        ):
            for role, client in (("reader", reader), ("lead", lead)):
                assert [tool.name for tool in (await client.list_tools()).tools] == names[role]
            entity = {"name": "Sample weir", "entityType": "place", "observations": []}
            assert not (await lead.call_tool("memory_create_entities", {"entities": [entity]})).is_error
            assert not (
                await lead.call_tool("git_git_add", {"repo_path": str(project), "files": ["plan.txt"]})
            ).is_error
            for name, arguments, expected in [
                ("files_read_text_file", {"path": str(project / "plan.txt")}, "Sample plan"),
                ("memory_read_graph", {}, "Sample weir"),
                ("git_git_status", {"repo_path": str(project)}, "new file:   plan.txt"),
                ("time_get_current_time", {"timezone": "Europe/Berlin"}, "Europe/Berlin"),
            ]:
                assert expected in (await reader.call_tool(name, arguments)).content[0].text
            for name in set(names["lead"]) - set(names["reader"]):
                with pytest.raises(MCPError, match="Unknown tool"):
                    await reader.call_tool(name, {"path": str(forbidden), "content": "no"})

    run(with_the_sdk())

    def call(name, **arguments):
        return ["tools/call", "--tool-name", name, *(f"--tool-arg={key}={value}" for key, value in arguments.items())]

    errands = [
        ("reader", ["tools/list"]),
        ("lead", ["tools/list"]),
        ("reader", call("files_read_text_file", path=project / "plan.txt")),
        ("lead", call("files_write_file", path=project / "new.txt", content="Written")),
        ("reader", call("files_write_file", path=forbidden, content="no")),
    ]
    *done, refused = at_once(len(errands), lambda at: inspect(server, keys[errands[at][0]], folder, *errands[at][1]))
    assert [it.returncode for it in done] == [0] * 4, [it.stderr for it in done]
    as_reader, as_lead, read, _ = (json.loads(it.stdout) for it in done)
    assert {"reader": as_reader["tools"], "lead": as_lead["tools"]} == previews
    assert (text_of(read), (project / "new.txt").read_text()) == ("Sample plan", "Written")
    assert refused.returncode != 0
    assert not forbidden.exists()

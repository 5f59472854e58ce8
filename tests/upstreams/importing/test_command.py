import json
import shlex

import pytest
import yaml

from registry.selectors.releases.draft import live_snapshot
from tests.support.command import apply, served_names, toolweir
from tests.support.upstreams.fake import stdio_command

pytestmark = pytest.mark.usefixtures("folder")
SECRET = "sample secret's $value"


@pytest.mark.django_db
def test_an_import_is_a_config_that_apply_accepts(folder, upstream):
    program, *arguments = stdio_command()
    servers = {
        "local": {"command": program, "args": arguments, "env": {"NOTES_KEY": SECRET}},
        "remote": {"url": upstream.url, "headers": {"Authorization": f"Bearer {SECRET}", "X-Team": "${input:team}"}},
        "old": {"url": upstream.url, "disabled": True},
    }
    (folder / ".vscode").mkdir()
    (folder / ".vscode/mcp.json").write_text(json.dumps({"servers": servers}))

    result = toolweir("import", ".vscode/mcp.json", "--env-file", "secrets.env")
    assert "secret's" not in result.output
    assert "old: Skipped. It is switched off" in result.stderr
    assert "set them too: TEAM" in result.stderr
    assert (folder / "secrets.env").stat().st_mode & 0o077 == 0
    secrets = dict(word.split("=", 1) for word in shlex.split((folder / "secrets.env").read_text())[1::2])
    assert secrets == {"NOTES_KEY": SECRET, "REMOTE_TOKEN": SECRET}

    with_roles = result.stdout.replace("# roles", "roles").replace("#   ", "  ")
    apply(with_roles, env=secrets | {"TEAM": "blue"})
    assert {"local_echo", "remote_echo"} < set(served_names("reader"))
    assert (upstream.headers[-1]["authorization"], upstream.headers[-1]["x-team"]) == (f"Bearer {SECRET}", "blue")
    assert live_snapshot().upstreams["local"].cwd == str(folder)


def test_standard_input_is_read_without_a_database_and_the_variables_are_named():
    result = toolweir("import", "-", input='[mcp_servers.a]\ncommand = "a"\nenv = {API_KEY = "sesame"}')
    assert yaml.safe_load(result.stdout)["upstreams"] == {"a": {"command": ["a"], "env": {"API_KEY": "${API_KEY}"}}}
    assert result.stderr.strip().endswith("API_KEY")


def test_bad_input_exits_with_2_and_overwrites_nothing(folder):
    (folder / "taken.env").write_text("mine")
    for text, flags, words in [
        ("{", (), "line 1"),
        ('{"servers": {"a": {}}}', (), "None of the servers"),
        ('{"servers": {"a": {"command": "a"}}}', ("--env-file", "taken.env"), "a new file"),
    ]:
        result = toolweir("import", "-", *flags, input=text, expect=2)
        assert (result.stdout, words in result.stderr) == ("", True)
    assert (folder / "taken.env").read_text() == "mine"


@pytest.mark.parametrize(
    "place",
    [".zed/settings.json", "opencode.jsonc", ".continue/mcpServers/a.yaml", ".kiro/settings/mcp.json", "servers.json"],
)
def test_a_projects_relative_paths_keep_working_from_anywhere(folder, place):
    file = folder / "project" / place
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"mcpServers": {"a": {"command": "./run"}, "b": {"command": "run", "cwd": "tools"}}}))
    upstreams = yaml.safe_load(toolweir("import", file).stdout)["upstreams"]
    assert [it["cwd"] for it in upstreams.values()] == [str(folder / "project"), str(folder / "project/tools")]


@pytest.mark.django_db
def test_add_puts_servers_beside_what_is_there_and_can_be_run_again(folder, upstream):
    apply({"upstreams": {"kept": {"url": upstream.url}}, "roles": {"reader": {"allow": ["*:read"]}}})
    program, *arguments = stdio_command()
    servers = {
        "local": {"command": program, "args": arguments, "env": {"NOTES_KEY": SECRET}},
        "kept": {"command": "other"},
        "asks": {"url": upstream.url, "headers": {"X-Team": "${input:team}"}},
    }
    (folder / "mcp.json").write_text(json.dumps({"servers": servers}))

    first = toolweir("import", "mcp.json", "--add", expect=1)
    assert ("${TEAM} is not set" in first.stderr, "kept: Skipped" in first.stderr) == (True, True)
    assert ("secret's" in first.output, list(live_snapshot().upstreams)) == (False, ["kept"])
    assert "Added 1 server" in toolweir("import", "mcp.json", "--add", env={"TEAM": "blue"}).stdout
    toolweir("publish")
    assert {"local_echo", "kept_echo", "asks_echo"} < set(served_names("reader"))


@pytest.mark.django_db
def test_the_advice_for_an_added_server_that_is_down_works(folder):
    (folder / "mcp.json").write_text(json.dumps({"servers": {"late": {"command": str(folder / "run")}}}))
    assert "run `toolweir upstream sync late`" in toolweir("import", "mcp.json", "--add", expect=1).stdout
    (folder / "run").write_text(f"#!/bin/sh\nexec {shlex.join(stdio_command())}\n")
    (folder / "run").chmod(0o700)
    assert "late: 0 tools" not in toolweir("upstream", "sync", "late").stdout

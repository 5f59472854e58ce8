import json
import subprocess
import sys
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from console.cli.main import COMMANDS
from registry.models import Agent, Release
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.upstreams.status import upstream_secrets
from tests.support.command import as_json, served_names, toolweir
from tests.support.policy import PASSWORD, add_catalog, connect, publish, put
from tests.support.processes import ROOT
from tests.support.upstreams.fake import stdio_command, tool

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("folder")]


@pytest.fixture
def policy():
    add_catalog("notes", [tool("find", "read"), tool("count", "read"), tool("erase", "destructive")])
    put("roles", "reader", allow=["*:read"])
    put("scenes", "search", tools=["notes/find", "notes/erase"])
    publish()


def test_help_lists_every_command_without_loading_django():
    script = "import sys; from console.cli.main import main; main(['--help'], standalone_mode=False); "
    script += "assert not {'django', 'mcp', 'aiohttp'} & set(sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert all(f"\n  {name} " in printed.stdout for name in COMMANDS)


def test_the_manual_lists_every_command():
    manual = (ROOT / "docs/cli.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in manual and f"`toolweir {name}" not in manual] == []


def test_the_version_is_printed_and_a_mistyped_command_names_the_nearest():
    assert toolweir("--version").stdout.startswith("toolweir 0.")
    assert "'apply'" in toolweir("aply", expect=2).stderr


def test_a_command_upstream_goes_into_the_draft_and_waits_for_publishing(folder):
    put("roles", "reader", allow=["*:read"])
    flags = ["--env", "LEVEL=a=b", "--env", "MINE", "--prefix", "n_", "--timeout", 5]
    toolweir("upstream", "add", "notes", *flags, "--", *stdio_command(), env={"MINE": "sample-secret"})

    added = draft_snapshot().upstreams["notes"]
    assert (added.cwd, added.timeout) == (str(folder), 5)
    assert sorted(upstream_secrets()["notes", "stdio"].values()) == ["a=b", "sample-secret"]
    assert "--draft" in toolweir("preview", "--role", "reader", expect=2).stderr
    assert "n_echo" in served_names("reader", "--draft")
    assert "+ n_echo (read)" in toolweir("publish", "--check").stdout
    assert not Release.objects.exists()

    toolweir("publish", "--note", "First")
    assert ("n_echo" in served_names("reader"), Release.objects.get().note) == (True, "First")
    assert "Nothing to publish" in toolweir("publish").stdout


def test_url_and_catalog_upstreams_are_added_listed_and_removed(upstream, folder):
    (folder / "saved.json").write_text(json.dumps([tool("find", "read")]))
    toolweir("upstream", "add", "notes", "--url", upstream.url, "--header", "X-Key: a:b")
    toolweir("upstream", "add", "saved", "--catalog", "saved.json")
    assert upstream.headers[-1]["x-key"] == "a:b"
    assert "already" in toolweir("upstream", "add", "notes", "--url", upstream.url, expect=2).stderr
    listed = [(row["name"], row["kind"], row["tools"], row["live"]) for row in as_json("upstream", "list")]
    assert listed == [("notes", "url", len(upstream.tools), False), ("saved", "catalog", 1, False)]

    toolweir("upstream", "remove", "notes")
    assert [line.split()[0] for line in toolweir("upstream", "list").stdout.splitlines()] == ["NAME", "saved"]


def test_sync_reports_changes_accepts_them_and_fails_when_an_upstream_is_down(upstream):
    connect("notes", upstream)
    upstream.tools = [*upstream.tools, tool("fresh", "read")]
    assert "1 waiting" in toolweir("upstream", "sync").stdout
    assert "notes/fresh" not in draft_snapshot().tools
    toolweir("upstream", "sync", "notes", "--accept-changes")
    assert "notes/fresh" in draft_snapshot().tools
    upstream.stop()
    assert "notes is down" in toolweir("upstream", "sync", expect=1).stderr


def test_preview_gives_the_tools_and_their_tokens(policy):
    preview = as_json("preview", "--role", "reader")
    assert list(preview) == ["tools", "tokens", "core_tokens"]
    assert 0 < preview["core_tokens"] < preview["tokens"]
    assert served_names("reader", "--scene", "search") == ["notes_find"]
    assert f"2 tools, about {preview['tokens']} tokens" in toolweir("preview", "--role", "reader").stdout


def test_publishing_past_a_ceiling_is_a_refusal(policy):
    put("roles", "reader", max_tools=1)
    assert "cannot be published" in toolweir("publish", expect=1).stderr


def test_text_from_an_upstream_cannot_steer_the_terminal():
    add_catalog("odd", [tool("a\x9b2Jb", "read")])
    put("roles", "reader", allow=["*"])
    assert "odd/a\\x9b2Jb" in toolweir("preview", "--role", "reader", "--draft").stdout


def test_a_user_gets_a_password_only_when_one_is_given(client):
    flags = ["--group", "Editor", "--group", "reviewer", "--email", "ada@example.com", "--password-stdin"]
    toolweir("user", "create", "sample-ada", *flags, input=f"\ufeff{PASSWORD}\r\n")
    assert "no password" in toolweir("user", "create", "sample-ben", "--group", "viewer", input="ignored\n").stderr

    assert User.objects.get(username="sample-ada").check_password(PASSWORD)
    assert not User.objects.get(username="sample-ben").has_usable_password()
    ada = {
        "name": "sample-ada",
        "groups": ["editor", "reviewer"],
        "roles": [],
        "teams": [],
        "email": "ada@example.com",
        "active": True,
    }
    assert as_json("user", "list")[0] == ada
    client.post(toolweir("user", "link", "sample-ben").stdout.strip())
    assert "sample-ben" in client.get("/").text


def test_a_token_is_alone_on_stdout_and_opens_the_api(client):
    toolweir("user", "create", "sample-ada", "--group", "viewer")
    (token,) = toolweir("token", "create", "sample-ada", "--label", "reports").stdout.splitlines()
    assert client.get("/api/v1/calls/", headers={"Authorization": f"Bearer {token}"}).status_code == 200


def test_a_key_is_alone_on_stdout_and_is_never_listed(policy):
    toolweir("user", "create", "sample-ada", "--group", "viewer")
    flags = ["--user", "sample-ada", "--scene", "search", "--orchestrator", "--expires", "30d"]
    (key,) = toolweir("key", "create", "bot", "--role", "reader", *flags).stdout.splitlines()

    agent = Agent.objects.get()
    assert (agent.role, agent.scene, agent.user.username, agent.orchestrator) == (
        "reader",
        "search",
        "sample-ada",
        True,
    )
    assert timedelta(days=29) < agent.expires_at - timezone.now() < timedelta(days=30)
    assert key not in toolweir("key", "list").stdout
    toolweir("key", "revoke", "bot")
    assert as_json("key", "list")[0]["status"] == "revoked"


def test_a_key_for_an_unpublished_role_comes_with_a_warning():
    put("roles", "fresh")
    result = toolweir("key", "create", "bot", "--role", "fresh", "--expires", "2999-01-31T12:00+02:00")
    assert "toolweir publish" in result.stderr
    assert as_json("key", "list")[0]["expires"] == "2999-01-31T10:00:00+00:00"


@pytest.mark.parametrize("noun", ["key", "user", "upstream"])
def test_an_empty_list_says_what_to_do(noun):
    assert as_json(noun, "list") == []
    assert f"`toolweir {noun} " in toolweir(noun, "list").stderr


def test_bad_input_exits_with_2_and_prints_only_the_cause(policy, folder):
    (folder / "broken.json").write_text("{")
    for line, words in {
        "preview --role raeder --json": "Did you mean 'reader'?",
        "preview --role reader --scene serch": "Did you mean 'search'?",
        "preview": "--role",
        "key create bot --role raeder": "Did you mean 'reader'?",
        "key create bot --role reader --scene absent": "scene",
        "key create bot --role reader --user absent": "absent",
        "key create bot --role reader --expires soon": "such as 12h",
        "key create bot --role reader --expires 99999999999d": "such as 12h",
        "key create bot --role reader --expires 2001-01-01": "in the past",
        "key create a\udcff --role reader": "name",
        "key revoke absent": "absent",
        "user create ada --group admni": "admin",
        "user create ada --group admin --password-stdin": "assword",
        "user link absent": "absent",
        "token create absent": "absent",
        "upstream add a": "exactly one",
        "upstream add a --url http://127.0.0.1/mcp -- cat": "exactly one",
        "upstream add a --url nowhere": "http or https",
        "upstream add a/b -- cat": "cannot be a name",
        "upstream add a --timeout nan -- cat": "timeout",
        "upstream add a --header X:y -- cat": "headers",
        "upstream add a --env NOT_SET_ANYWHERE -- cat": "is not set",
        "upstream add a --url http://127.0.0.1/mcp --header X": "Name: value",
        "upstream add a --catalog broken.json": "line 1",
        "upstream sync ntoes": "Did you mean 'notes'?",
        "upstream remove ntoes": "Did you mean 'notes'?",
        "serve --port 70000": "--port",
        "serve --workers 0": "--workers",
    }.items():
        result = toolweir(*line.split(), expect=2)
        assert (result.stdout, words in result.stderr) == ("", True), (line, result.stderr)
    assert (list(draft_snapshot().upstreams), Agent.objects.count(), User.objects.count()) == (["notes"], 0, 0)

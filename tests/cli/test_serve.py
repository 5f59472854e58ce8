"""Real processes, so each test covers a whole story."""

import re
import shlex
import signal
import socket
import sqlite3
from contextlib import closing

import httpx2
import pytest

from console.sample.stories.playing import STORIES
from tests.support.clients import RawClient, at_once, outcome_of, text_of
from tests.support.command import toolweir
from tests.support.pages import elements, fields, words
from tests.support.processes import Installation, Server
from tests.support.upstream import wait_until


@pytest.mark.postgres
def test_a_first_start_is_set_up_by_commands_while_it_runs(tmp_path, upstream):
    config = {"upstreams": {"notes": {"url": upstream.url}}, "roles": {"reader": {"allow": "*:read"}}}
    with Installation(tmp_path, migrated=False, fresh=True) as site:
        # Both find the database empty, and must take turns to create it.
        server, _ = at_once(2, lambda index: site.apply(config) if index else site.serve())
        link = server.wait_for(r"http://\S+/setup/\S+")[0]
        assert httpx2.get(link, trust_env=False).status_code == 200

        client = RawClient(server.mcp_url, site.key("bot", "reader"))
        assert text_of(client.call("notes_echo", text="hello")) == "hello"
        site.apply(config | {"tools": {"notes/echo": {"name": "say"}}})
        assert "say" in client.names()
        site.run("key", "revoke", "bot")
        assert client.post("tools/list").status_code == 401
        assert server.stop(signal.SIGINT) == 0
        assert "Traceback" not in server.output


def start_demo(site, stories=()):
    demo = Server(["demo", "--port", "0"], env=site.env, folder=site.folder)
    site.servers.append(demo)
    for story in stories:
        demo.wait_for(f"playing: {story}")
    demo.wait_for(r"Stop with Ctrl\+C")
    *_, url, _, header = shlex.split(re.search("claude mcp add .*", demo.output)[0])
    return demo, RawClient(url, header.removeprefix("Authorization: Bearer "))


def approve_the_waiting_deletion(demo):
    """The sample agent comes back by itself, and the task that the dry run named is deleted."""
    with httpx2.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        home = browser.get(re.search(r"http://\S+/sign-in/\S+", demo.output)[0]).url
        links = elements(browser.get(home.join("/approvals/")), "a")
        pages = (browser.get(home.join(link["href"])) for link in links if link.get("id", "").startswith("request-"))
        page = next(page for page in pages if "filed twice" in page.text)
        assert '"deleted": false' in words(page)
        browser.post(page.url, data=fields(page) | {"decision": "approve"})
        wait_until(lambda: '"deleted": true' in words(browser.get(page.url)))


@pytest.mark.timeout(600)
def test_the_demo_signs_the_visitor_in_serves_their_client_and_survives_a_restart(tmp_path):
    with Installation(tmp_path, migrated=False) as site:

        def rows(sql):
            with closing(sqlite3.connect(site.data_dir / "demo/toolweir.sqlite3")) as database:
                return [row[0] for row in database.execute(sql)]

        demo, client = start_demo(site, STORIES)
        assert "cut short" not in demo.output and "Traceback" not in demo.output, demo.output
        assert [path.name for path in site.data_dir.iterdir()] == ["demo"]
        outcomes = rows("SELECT outcome FROM registry_call")
        assert {"ok", "error", "invalid_arguments", "approval_pending", "blocked"} <= set(outcomes)
        assert len(rows("SELECT DISTINCT date(hour) FROM registry_usage")) >= 7
        assert (
            rows("SELECT sum(calls) FROM registry_usage")
            == rows("SELECT sum(call_count) FROM registry_session")
            == rows("SELECT count(*) FROM registry_call WHERE origin = 'agent'")
        )
        earlier = rows("SELECT label FROM registry_session WHERE started_at < datetime('now', '-1 hour')")
        assert earlier and all(label.endswith("(sample)") for label in earlier)
        with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
            overview = browser.get(re.search(r"http://\S+/sign-in/\S+", demo.output)[0])
            assert (overview.url.path, "sample-ada" in overview.text) == ("/", True)
            assert "What did I finish last week?" in browser.get(overview.url.join("/sessions/")).text
        assert outcome_of(client.call("tracker_create_task", project="WEB", title="Mine to keep")) == "ok"
        assert demo.stop(signal.SIGINT) == 0

        demo, again = start_demo(site)
        assert again.key == client.key
        assert len(rows("SELECT id FROM registry_call")) == len(outcomes) + 1
        assert "Mine to keep" in text_of(again.call("tracker_search_tasks", query="mine to keep"))
        approve_the_waiting_deletion(demo)


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_a_port_in_use_is_a_refusal_before_any_work(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = toolweir(command, "--port", taken.getsockname()[1], env={"TOOLWEIR_DATA_DIR": str(tmp_path)}, expect=1)
    assert "already in use" in result.stderr
    assert not any(tmp_path.iterdir())


def test_the_demo_never_resets_a_folder_that_it_did_not_make(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/thesis.txt").write_text("years of work")
    result = toolweir("demo", "--port", 0, "--reset", env={"TOOLWEIR_DATA_DIR": str(tmp_path)}, expect=2)
    assert "not the demo's" in result.stderr
    assert (tmp_path / "demo/thesis.txt").exists()


def test_a_setting_that_cannot_be_used_is_one_line_and_exit_code_2(tmp_path):
    with Installation(tmp_path, migrated=False) as site:
        done = site.run("key", "list", env={"DATABASE_URL": "mysql://example"}, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "DATABASE_URL" in done.stderr

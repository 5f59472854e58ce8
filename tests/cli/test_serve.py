"""Real processes, so each test covers a whole story."""

import signal
import socket

import httpx2
import pytest

from tests.support.clients import RawClient, at_once, text_of
from tests.support.command import toolweir
from tests.support.processes import Installation


@pytest.mark.postgres
def test_a_first_start_is_set_up_by_commands_while_it_runs(tmp_path, upstream):
    config = {"upstreams": {"notes": {"url": upstream.url}}, "roles": {"reader": {"allow": "*:read"}}}
    with Installation(tmp_path, migrated=False, fresh=True) as site:
        # Both find the database empty, and must take turns to create it.
        server, _ = at_once(2, lambda index: site.apply(config) if index else site.serve())
        link = server.wait_for(r"http://\S+/setup/\S+")[0]
        assert httpx2.get(link, timeout=60, trust_env=False).status_code == 200

        client = RawClient(server.mcp_url, site.key("bot", "reader"))
        assert text_of(client.call("notes_echo", text="hello")) == "hello"
        site.apply(config | {"tools": {"notes/echo": {"name": "say"}}})
        assert "say" in client.names()
        site.run("key", "revoke", "bot")
        assert client.post("tools/list").status_code == 401
        assert server.stop(signal.SIGINT) == 0
        assert "Traceback" not in server.output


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

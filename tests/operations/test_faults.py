"""Real processes, and things that go wrong around them."""

import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from tests.operations.test_processes import members
from tests.support.clients import RawClient, at_once, outcome_of, text_of
from tests.support.processes import PATIENCE, ROOT, Installation, free_port
from tests.support.upstreams.fake import FakeUpstream, stdio_command, wait_until
from tests.support.wire import fetch, post_without_reading

LEAD = {"lead": {"allow": ["*"]}}


@contextmanager
def load(client):
    """Sixteen writers, each call with a text of its own. Yields the texts of those that were answered ok."""
    numbers, answered, over = itertools.count(), [], threading.Event()

    def write():
        while not over.is_set():
            arguments = {"text": f"{client.url} {next(numbers)}"}
            with suppress(httpx2.TransportError):
                reply = client.rpc("tools/call", {"name": "notes_write_note", "arguments": arguments})
                if "result" in reply and outcome_of(reply["result"]) == "ok":
                    answered.append(arguments["text"])
                    continue
            over.wait(0.05)

    with ThreadPoolExecutor(16) as threads:
        writers = [threads.submit(write) for _ in range(16)]
        try:
            yield answered
        finally:
            over.set()
    for writer in writers:
        writer.result()


def assert_each_was_logged_and_sent_once(site, upstream):
    seen = [arguments["text"] for _, arguments in upstream.calls]
    rows = site.execute("SELECT arguments FROM registry_call WHERE outcome IN ('ok', 'unknown')")
    assert len(seen) == len(set(seen))
    assert set(seen) <= {json.loads(row[0])["text"] for row in rows}


@pytest.mark.both_databases
def test_a_kill_under_load_loses_no_record_and_exceeds_no_budget(site, upstream):
    roles = {"lead": {"allow": ["*"], "budget": {"calls": 200, "per": "month"}}}
    site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": roles})
    for reached in (40, 110):
        server = site.serve()
        with load(RawClient(server.mcp_url, site.agent_key)):
            wait_until(lambda reached=reached: len(upstream.calls) >= reached, PATIENCE)
            server.kill()
    with load(RawClient(site.serve().mcp_url, site.agent_key)):
        wait_until(lambda: site.execute("SELECT 1 FROM registry_call WHERE outcome = 'budget_exceeded'"), PATIENCE)

    assert_each_was_logged_and_sent_once(site, upstream)
    assert 200 - 2 * 16 <= len(upstream.calls) <= 200
    assert site.execute("SELECT count(*) FROM registry_call WHERE outcome IN ('ok', 'unknown')") == [(200,)]


@contextmanager
def own_postgres():
    command = [ROOT / "scripts/with-services", "--durable", "--no-redis", "sh", "-c", 'echo "$DATABASE_URL"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()


def pg_ctl(folder, *arguments):
    program = Path((folder / "postmaster.opts").read_text().split()[0]).with_name("pg_ctl")
    user = [shutil.which("runuser"), "-u", "nobody", "--"] if os.geteuid() == 0 else []
    options = ["--silent", "--pgdata", folder, "--log", folder.with_suffix(".log")]
    subprocess.run([*user, program, *arguments, *options], cwd="/", check=True)


@pytest.mark.postgres
def test_calls_are_refused_while_postgresql_is_down_and_go_on_when_it_is_back(tmp_path, upstream):
    with own_postgres() as url, Installation(tmp_path, env={"DATABASE_URL": url}, migrated=False) as site:
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": LEAD})
        key, token, server = site.key("bot", "lead"), site.token("sample-admin"), site.serve()
        client, folder = RawClient(server.mcp_url, key), Path(site.execute("SHOW data_directory")[0][0])
        with load(client) as answered:
            wait_until(lambda: len(answered) > 30, PATIENCE)
            pg_ctl(folder, "stop", "--mode", "immediate")
            assert client.post("tools/list").status_code == 503
            assert [fetch(server, path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
            before = len(answered)
            pg_ctl(folder, "restart")
            wait_until(lambda: len(answered) > before + 30, PATIENCE)

        assert fetch(server, "/readyz").status_code == fetch(server, "/api/v1/calls/", token).status_code == 200
        assert_each_was_logged_and_sent_once(site, upstream)


@pytest.mark.sqlite
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_on_a_full_disk_nothing_runs_unlogged_and_calls_go_on_when_there_is_room(site, upstream):
    server = site.serve()
    client = RawClient(server.mcp_url, site.agent_key)
    assert outcome_of(client.call("notes_write_note", text="before")) == "ok"

    gateway = members(server)["gateway"]
    room = resource.prlimit(gateway, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    for _ in range(3):
        response = client.post("tools/call", {"name": "notes_write_note", "arguments": {"text": "meanwhile"}})
        assert response.status_code == 503 or "cannot write its log" in response.text
    resource.prlimit(gateway, resource.RLIMIT_FSIZE, room)

    assert outcome_of(client.call("notes_write_note", text="after")) == "ok"
    assert [arguments["text"] for _, arguments in upstream.calls] == ["before", "after"]
    assert site.execute("PRAGMA integrity_check") == [("ok",)]
    assert_each_was_logged_and_sent_once(site, upstream)


def test_with_the_broker_down_calls_and_approvals_work_and_the_doctor_says_why_jobs_wait(site, upstream):
    site.env["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{free_port()}/0"
    token, server = site.token("sample-admin"), site.serve()
    client = RawClient(server.mcp_url, site.agent_key)
    held = client.call("notes_delete_note", id=1)["_meta"]["toolweir/approval"]
    fetch(server, f"/api/v1/approvals/{held}/approve/", token, method="POST", json={}).raise_for_status()

    assert text_of(client.call("notes_delete_note", id=1)) == "deleted"
    assert fetch(server, "/readyz").status_code == 200
    done = site.run("doctor", "--json", check=False)
    failed = [check["name"] for check in json.loads(done.stdout)["checks"] if check["status"] == "failed"]
    assert (done.returncode, failed) == (1, ["broker"])


def test_upstreams_that_hang_die_flood_or_babble_fail_alone(site, upstream):
    with FakeUpstream() as hangs, FakeUpstream() as dies, FakeUpstream() as floods, FakeUpstream() as babbles:
        everyone = {"notes": upstream, "hangs": hangs, "dies": dies, "floods": floods, "babbles": babbles}
        site.apply({"upstreams": {name: {"url": it.url} for name, it in everyone.items()}, "roles": LEAD})
        client = RawClient(site.serve().mcp_url, site.agent_key)
        assert {outcome_of(client.call(f"{name}_echo", text="hi")) for name in everyone} == {"ok"}
        release, kind = threading.Event(), {"Content-Type": "application/json"}
        hangs.handlers["echo"] = lambda call: release.wait(PATIENCE) and "at last"
        floods.intercept = lambda request: (200, kind, b" " * 40_000_000)
        babbles.intercept = lambda request: (200, kind, b"\xff{[not json")
        dies.stop()

        with ThreadPoolExecutor(40) as threads:
            hung = [threads.submit(client.call, "hangs_echo", text=str(number)) for number in range(40)]
            wait_until(lambda: len(hangs.calls) == 41)
            for name in ("dies", "floods", "babbles"):
                assert outcome_of(client.call(f"{name}_echo", text="hi")) == "upstream_unavailable", name
            assert set(at_once(40, lambda number: outcome_of(client.call("notes_echo", text=str(number))))) == {"ok"}
            assert not any(call.done() for call in hung)
            release.set()
        assert {text_of(call.result()) for call in hung} == {"at last"}


def test_clients_that_leave_or_never_read_hold_up_nobody(site, upstream):
    server = site.serve()
    client = RawClient(server.mcp_url, site.agent_key)

    def send(name, **arguments):
        return post_without_reading(client.url, **client.envelope("tools/call", {"name": name, "arguments": arguments}))

    upstream.handlers["big"] = lambda call: {"content": [{"type": "image", "mimeType": "a/b", "data": "A" * 8_000_000}]}
    stalled, leaving = [send("notes_big", size=1) for _ in range(3)], send("notes_slow", seconds=60)
    wait_until(lambda: len(upstream.calls) == 4)
    leaving.close()
    wait_until(lambda: upstream.cancelled == ["slow"])

    assert outcome_of(client.call("notes_echo", text="hi")) == "ok"
    settled = "SELECT outcome FROM registry_call WHERE duration_ms IS NOT NULL ORDER BY outcome"
    wait_until(lambda: site.execute(settled) == [("ok",)] * 4 + [("unknown",)], PATIENCE)
    for connection in stalled:
        connection.close()
    server.stop()
    assert "Traceback" not in server.output


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_calls_finish_and_leaves_no_process(site, tmp_path, workers):
    log = tmp_path / "child.log"
    site.apply({"upstreams": {"local": {"command": stdio_command("--log", log, "--grandchild")}}, "roles": LEAD})
    server = site.serve("--workers", workers)
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(RawClient(server.mcp_url, site.agent_key).call, "local_slow", seconds=2)
        wait_until(lambda: '"tools/call"' in log.read_text(), PATIENCE)
        assert server.stop() in (0, -signal.SIGTERM)

    assert outcome_of(call.result()) == "ok"
    assert site.execute("SELECT outcome FROM registry_call") == [("ok",)]
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    pids = [pid for entry in entries if "jsonrpc" not in entry for pid in entry["pids"]]
    assert len(pids) >= 4
    wait_until(lambda: not any(map(is_running, pids)))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")

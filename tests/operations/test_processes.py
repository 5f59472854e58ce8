"""The processes of one `toolweir serve`. Each test covers a whole story, because a start is dear."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.clients import RawClient, outcome_of
from tests.support.processes import Installation
from tests.support.upstreams.fake import FakeUpstream, wait_until
from tests.support.wire import fetch
from tests.upstreams.test_isolation import has_ended, note, notebook  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps the processes apart")


def members(server):
    """Process ids, by name."""
    pid, found = server.process.pid, {}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        try:
            found[Path(f"/proc/{child}/comm").read_text().strip().removeprefix("tw-")] = int(child)
        except OSError:
            continue
    return found


def test_the_console_and_jobs_run_apart_use_the_gateways_child_and_are_replaced_when_they_die(tmp_path, notebook):
    with Installation(tmp_path) as site:
        site.apply({"upstreams": {"docs": {"command": notebook}}, "roles": {"all": {"allow": ["*"]}}})
        token, key, server = site.token("sample-admin"), site.key("bot", "all"), site.serve()
        client = RawClient(server.mcp_url, key, headers={"Connection": "close"})
        child = note(client, "by an agent")["pid"]
        wait_until(lambda: members(server).keys() == {"gateway", "jobs"})

        body = {"role": "all", "arguments": {"text": "by a trial"}}
        fetch(server, "/api/v1/tools/docs/note/try/", token, method="POST", json=body).raise_for_status()
        synced = fetch(server, "/api/v1/upstreams/docs/sync/", token, method="POST").json()
        assert (synced["error"], synced["tools"] > 0) == ("", True)
        assert note(client, "again")["notes"] == ["by an agent", "by a trial", "again"]
        first = members(server)
        priority = {name: os.getpriority(os.PRIO_PROCESS, pid) for name, pid in first.items()}
        assert priority["gateway"] < priority["console"] == priority["jobs"]

        os.kill(first["console"], signal.SIGSTOP)
        assert outcome_of(client.call("docs_note", text="while the console stands still")) == "ok"
        for pid in first.values():
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: has_ended(child) and members(server).get("jobs", first["jobs"]) != first["jobs"])
        assert note(client, "afterwards")["notes"] == ["afterwards"]
        export = fetch(server, "/api/v1/sessions/export/", token)
        assert "content-length" not in export.headers
        assert len([json.loads(line) for line in export.text.splitlines()]) == 5
        large = {"role": "all", "arguments": {"text": "ab " * 100_000}}
        fetch(server, "/api/v1/tools/docs/note/try/", token, method="POST", json=large).raise_for_status()
        last = note(client, "last")
        assert len(last["notes"][1]) == 300_000
        assert "Traceback" not in server.output

        everyone = [*members(server).values(), last["pid"]]
        os.kill(server.process.pid, signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, everyone)))
        with pytest.raises(httpx2.ConnectError):
            fetch(server, "/healthz")


def test_the_gateway_and_the_console_can_be_served_apart(site):
    token = site.token("sample-admin")
    gateway, console = site.serve("--only", "gateway"), site.serve("--only", "console")

    assert outcome_of(RawClient(gateway.mcp_url, site.agent_key).call("notes_echo", text="hi")) == "ok"
    assert len(fetch(console, "/api/v1/sessions/", token).json()["results"]) == 1
    for server, path in ((gateway, "/api/v1/sessions/"), (console, "/mcp")):
        refused = fetch(server, path, token)
        assert (refused.status_code, "runs only the" in refused.json()["detail"]) == (404, True)
        assert [fetch(server, it, token).status_code for it in ("/readyz", "/metrics")] == [200, 200]
    assert members(gateway).keys() == {"gateway"}
    everyone = members(console).values()
    assert (gateway.stop(), console.stop(), all(map(has_ended, everyone))) == (0, 0, True)


def test_what_the_processes_share_holds_nothing_of_the_console(site):
    code = "import sys, django; django.setup(); import console.serving.members; print(*sys.modules)"
    env = site.env | {"DJANGO_SETTINGS_MODULE": "console.settings"}
    loaded = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True).stdout
    heavy = {
        "console.urls",
        "console.web.access",
        "rest_framework.views",
        "allauth.account.views",
        "celery",
        "whitenoise",
    }
    assert heavy.isdisjoint(loaded.split())


def test_an_announced_change_is_synced_apart_from_calls_and_in_the_session_that_heard_of_it(tmp_path):
    with Installation(tmp_path) as site, FakeUpstream(era="legacy") as upstream:
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"reader": {"allow": ["*:read"]}}})
        key, server = site.key("bot", "reader"), site.serve("--only", "gateway")
        client = RawClient(server.mcp_url, key)
        assert outcome_of(client.call("notes_echo", text="before")) == "ok"
        sessions = {it.get("Mcp-Session-Id") for it in upstream.headers}
        assert members(server).keys() == {"gateway"}

        upstream.tools = [it for it in upstream.tools if it["name"] != "echo"]
        upstream.announce_change()
        wait_until(lambda: "notes_echo" not in client.names())
        assert members(server).keys() == {"gateway", "sync"}
        assert {it.get("Mcp-Session-Id") for it in upstream.headers} == sessions
        assert "Traceback" not in server.output

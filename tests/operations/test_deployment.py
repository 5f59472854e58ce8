"""The compose file's own commands and settings, run as plain processes."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.clients import RawClient, outcome_of, text_of
from tests.support.outside.receivers import Receiver
from tests.support.processes import PATIENCE, ROOT, Installation, Server, free_port
from tests.support.upstreams.fake import tool, wait_until
from tests.support.wire import fetch

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
BIN = Path(sys.executable).parent


def test_the_compose_file_has_health_checks_no_default_secret_and_every_setting():
    image, environment = (ROOT / "Dockerfile").read_text(), SERVICES["web"]["environment"]
    assert [name for name, service in SERVICES.items() if "healthcheck" not in service] == ["web", "gateway"]
    assert "/readyz" in image and re.search(r"^USER [1-9]", image, re.M)
    secrets = [value for name, value in environment.items() if re.search("KEY|SECRET|PASSWORD", name)]
    assert len(secrets) == 6 and all(re.fullmatch(r"\$\{\w+:(-|\?.+)\}", value) for value in secrets)
    documented = set(re.findall(r"TOOLWEIR_\w+", (ROOT / "docs/settings.md").read_text()))
    assert documented - set(environment) == {"TOOLWEIR_DATA_DIR"}


@pytest.mark.sqlite
def test_djangos_deployment_check_is_clean_and_pages_work_behind_a_tls_proxy(site):
    site.env["TOOLWEIR_PUBLIC_URL"] = "https://tools.example.com"
    check = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    done = subprocess.run(check, env=site.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    site.token("sample-admin")
    server, proxied = site.serve(), {"Host": "tools.example.com"}
    page = fetch(server, "/sign-in/", headers=proxied)
    assert (page.status_code, "Secure" in page.headers["set-cookie"]) == (200, True)
    assert "max-age" in page.headers["strict-transport-security"]
    assert (
        '"https://tools.example.com/.well-known/' in fetch(server, "/mcp", headers=proxied).headers["www-authenticate"]
    )


def start(service, site, stack):
    program, *arguments = shlex.split(SERVICES[service]["command"].replace("/tmp/", f"{site.folder}/"))
    if service != "web":
        process = subprocess.Popen([BIN / program, *arguments], env=site.env, cwd=site.folder, start_new_session=True)
        stack.callback(process.wait)
        return stack.callback(os.killpg, process.pid, signal.SIGKILL)
    local = {"0.0.0.0": "127.0.0.1", "8000": str(free_port()), "2": "1"}
    server = Server([local.get(it, it) for it in arguments], env=site.env, folder=site.folder, command=[BIN / program])
    site.servers.append(server)
    return server


@pytest.mark.postgres
@pytest.mark.skipif(not os.environ.get("TEST_REDIS_URL"), reason="TEST_REDIS_URL is not set")
def test_two_web_processes_act_as_one_and_celery_syncs_analyses_and_notifies(tmp_path, upstream):
    defaults = {name: re.fullmatch(r"\$\{\w+:-(.*)\}", it or "") for name, it in SERVICES["web"]["environment"].items()}
    env = {name: found[1] for name, found in defaults.items() if found}
    broker = urlsplit(os.environ["TEST_REDIS_URL"])._replace(path="/1").geturl()
    env |= {"CELERY_BROKER_URL": broker, "TOOLWEIR_APPROVAL_WAIT": "0", "TOOLWEIR_ALLOWED_UPSTREAMS": "127.0.0.1"}
    upstream.tools += [tool("list_tasks", "read", "Lists tasks."), tool("get_task", "read", "Gets one.", id="string")]
    rows = [{"id": f"task-{number}"} for number in range(100, 108)]
    upstream.handlers["list_tasks"] = lambda call: json.dumps(rows)
    upstream.handlers["get_task"] = lambda call: json.dumps(call.arguments | {"owner": "sample"})

    with Receiver() as receiver, Installation(tmp_path, env=env, migrated=False) as site, ExitStack() as stack:
        one, two = start("web", site, stack), start("web", site, stack)
        for server in (one, two):
            server.wait_for("Toolweir is running")
            assert fetch(server, "/readyz").status_code == 200
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}})
        token, client = site.token("sample-admin"), RawClient(two.mcp_url, site.key("bot", "lead"))

        def api(method, path, **body):
            return fetch(one, f"/api/v1/{path}", token, method=method, json=body or None).raise_for_status().json()

        assert "notes_echo" in client.names()
        api("PATCH", "tools/notes/echo/", name="say")
        api("POST", "releases/", digest=api("GET", "draft/")["digest"])
        assert {"say", "notes_echo"} & set(client.names()) == {"say"}

        api("POST", "channels/", name="hook", kind="webhook", url=receiver.url)
        held = client.call("notes_delete_note", id=1)["_meta"]["toolweir/approval"]
        api("POST", f"approvals/{held}/approve/", reason="Sample")
        assert text_of(client.call("notes_delete_note", id=1)) == "deleted"

        client.call("notes_list_tasks")
        assert {outcome_of(client.call("notes_get_task", **row)) for row in rows} == {"ok"}
        api("POST", f"agents/{api('GET', 'agents/')['results'][0]['id']}/revoke/")
        assert client.post("tools/list").status_code == 401

        upstream.tools.append(tool("fresh"))
        site.execute("UPDATE registry_listing SET checked_at = '2020-01-01'")
        site.execute("UPDATE registry_session SET last_at = last_at - interval '1 hour'")
        assert (receiver.requests, api("GET", "findings/")["results"], api("GET", "changes/")["results"]) == (
            [],
            [],
            [],
        )
        start("worker", site, stack)
        start("beat", site, stack)
        wait_until(lambda: receiver.requests, PATIENCE)
        wait_until(lambda: api("GET", "findings/?kind=n_plus_one")["results"], PATIENCE)
        wait_until(lambda: [it["key"] for it in api("GET", "changes/")["results"]] == ["notes/fresh"], PATIENCE)
        checks = {it["name"]: it["status"] for it in json.loads(site.run("doctor", "--json").stdout)["checks"]}
        assert (checks["broker"], checks["jobs"]) == ("ok", "ok")

"""The feed across real processes: one that is killed, and a move to another database."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from tests.support.clients import RawClient
from tests.support.outside.receivers import Receiver
from tests.support.processes import Installation
from tests.support.upstreams.fake import tool, wait_until


@pytest.mark.postgres
def test_with_two_servers_under_load_and_one_killed_every_reader_gets_every_event(tmp_path, upstream):
    stuck, stopping = threading.Event(), threading.Event()
    upstream.tools.append(tool("wait"))
    upstream.handlers["wait"] = lambda call: (stuck.set(), call.wait(100), "done")[-1]
    env = {"TOOLWEIR_ALLOWED_UPSTREAMS": "127.0.0.1", "TOOLWEIR_LOG_EVENTS": "true"}
    with Installation(tmp_path, env=env) as site, Receiver() as receiver, ThreadPoolExecutor(7) as threads:
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}})
        keys, token = [site.key(name, "lead") for name in ("one", "two")], site.token("ada")
        doomed, survivor = site.serve(), site.serve()
        http = httpx2.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
        http.post(f"{survivor.url}/api/v1/destinations/", json={"name": "siem", "url": receiver.url}).raise_for_status()
        read = []

        def read_on(server):
            after = read[-1]["cursor"] if read else 0
            read.extend(http.get(f"{server.url}/api/v1/events/?after={after}").json()["results"])
            return len(read)

        def load(server, key, name):
            client = RawClient(server.mcp_url, key)
            with suppress(httpx2.TransportError):
                for number in range(1000):
                    if not stopping.is_set():
                        client.call("notes_echo", text=f"{name} {number}")

        try:
            threads.submit(RawClient(doomed.mcp_url, keys[0]).call, "notes_wait")
            assert stuck.wait(60)
            loads = [threads.submit(load, (doomed, survivor)[n % 2], keys[n // 2 % 2], n) for n in range(6)]
            wait_until(lambda: read_on(doomed) and read_on(survivor) > 100)
            doomed.kill()
            before = len(read)
            wait_until(lambda: read_on(survivor) > before + 50)
        finally:
            stopping.set()
        for it in loads:
            it.result()
        # The lost calls' deadlines pass, and so does any lease that the dead process held.
        site.execute("UPDATE registry_call SET deadline = now() WHERE duration_ms IS NULL")
        site.execute("UPDATE registry_destination SET due_at = now()")
        calls, entries = (
            site.execute("SELECT id FROM registry_call"),
            site.execute("SELECT id FROM registry_auditentry"),
        )
        wait_until(lambda: read_on(survivor) >= len(calls) + len(entries))

        assert sorted((it["call"],) for it in read if it["type"] == "call") == sorted(calls)
        assert sorted((it["entry"],) for it in read if it["type"] == "audit") == sorted(entries)
        assert "notes/wait" in {it["tool_key"] for it in read if it.get("lost")}

        def pushed():
            return [json.loads(line)["id"] for request in list(receiver.requests) for line in request.body.splitlines()]

        wait_until(lambda: read[-1]["id"] in pushed() and read[-1]["id"] in survivor.output)
        assert list(dict.fromkeys(pushed())) == [it["id"] for it in read]
        output = doomed.output + survivor.output
        assert all(it["id"] in output for it in read if it["type"] == "call")


@pytest.mark.both_databases
def test_cursors_and_provisioning_outlast_a_backup_and_its_restore(tmp_path):
    def events(site, after):
        return [json.loads(line) for line in site.run("events", "--after", after).stdout.splitlines()]

    with Installation(tmp_path / "old", sqlite=True) as old, Installation(tmp_path / "new") as new:
        old.run("user", "create", "ada")
        old.run("scim", "token")
        kept = events(old, 0)
        old.run("backup", tmp_path / "backup.zip")
        old.run("scim", "token")
        (forgotten,) = events(old, kept[-1]["cursor"])
        new.run("restore", tmp_path / "backup.zip")
        (restored,) = events(new, forgotten["cursor"])
        assert restored["action"] == "backup.restored" and restored["id"] != forgotten["id"]
        assert events(new, 0) == [*kept, restored]
        assert new.execute("SELECT count(*) FROM registry_scimtoken") == [(1,)]

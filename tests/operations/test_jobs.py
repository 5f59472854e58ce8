import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import timedelta

import httpx2
import pytest
from django.db import connections
from django.utils import timezone

from console import scheduler
from registry.models import JobTurn
from registry.services.operations import jobs
from registry.services.operations.jobs import JOBS, Job, claim_turn
from tests.support.clients import RawClient, at_once
from tests.support.outside.receivers import MailServer, Receiver
from tests.support.processes import PATIENCE, Installation
from tests.support.upstreams.fake import tool, wait_until

OFTEN = timedelta(milliseconds=10)
STALE = "UPDATE registry_listing SET checked_at = '2020-01-01 00:00:00'"
NEW_TOOLS = "SELECT key FROM registry_offer WHERE change <> ''"


@pytest.mark.both_databases
def test_one_of_many_who_ask_at_once_takes_each_turn(transactional_db):
    def ask(_):
        try:
            return claim_turn("sync_upstreams")
        finally:
            connections.close_all()

    for _ in range(3):
        assert sum(at_once(8, ask)) == 1
        assert not claim_turn("sync_upstreams")
        JobTurn.objects.update(due_at=timezone.now())


def test_every_job_runs_on_an_empty_database(transactional_db):
    for job in JOBS.values():
        job.has_work()
        job.run()


def test_a_job_that_hangs_or_fails_stops_no_other_and_an_idle_one_writes_nothing(transactional_db, monkeypatch):
    release, runs = threading.Event(), []

    def fail():
        runs.append("fails")
        raise RuntimeError("sample failure")

    table = {
        "hangs": Job(OFTEN, lambda: runs.append("hangs") or release.wait(60)),
        "fails": Job(OFTEN, fail),
        "idle": Job(OFTEN, lambda: runs.append("idle"), has_work=lambda: False),
    }
    for module in (jobs, scheduler):
        monkeypatch.setattr(module, "JOBS", table)
    monkeypatch.setattr(scheduler, "FIRST_RUN_SECONDS", 0)
    with scheduler.running_jobs():
        wait_until(lambda: "hangs" in runs and runs[runs.index("hangs") :].count("fails") >= 3)
    release.set()
    wait_until(lambda: not any(thread.name.startswith("job-") for thread in threading.enumerate()))
    assert (runs.count("hangs"), "idle" in runs) == (1, False)
    assert set(JobTurn.objects.values_list("name", flat=True)) == {"hangs", "fails"}


def prepare(site, upstream):
    """Leaves the upstream due for a sync that would find a new tool."""
    site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}})
    upstream.tools.append(tool("fresh"))
    site.execute(STALE)
    return site.key("bot", "lead"), site.token("sample-admin")


def add_channel(server, token, **body):
    headers = {"Authorization": f"Bearer {token}"}
    answer = httpx2.post(
        f"{server.url}/api/v1/channels/", json=body, headers=headers, trust_env=False, timeout=PATIENCE
    )
    answer.raise_for_status()


@pytest.mark.both_databases
def test_with_no_broker_the_web_processes_sync_and_deliver_each_notice_once(tmp_path, upstream):
    with Receiver() as receiver, MailServer() as mail, Installation(tmp_path) as site:
        key, token = prepare(site, upstream)
        url = f"smtp://127.0.0.1:{mail.port}?from=toolweir@example.com"
        site.env |= {"TOOLWEIR_APPROVAL_WAIT": "0", "TOOLWEIR_EMAIL_URL": url}
        servers = [site.serve(), site.serve()]
        add_channel(servers[0], token, name="hook", kind="webhook", url=receiver.url)
        add_channel(servers[0], token, name="mail", kind="email", addresses=["ops@example.com"])
        for number in range(6):
            RawClient(servers[number % 2].mcp_url, key).call("notes_delete_note", id=number)

        sent = "SELECT attempts FROM registry_delivery WHERE status = 'sent'"
        wait_until(lambda: site.execute(sent) == [(1,)] * 12, PATIENCE)
        assert (
            len({request.json["data"]["approval_id"] for request in receiver.requests}) == len(receiver.requests) == 6
        )
        assert [message["From"] for message in mail.messages] == ["toolweir@example.com"] * 6
        wait_until(lambda: site.execute(NEW_TOOLS) == [("notes/fresh",)], PATIENCE)


@contextmanager
def celery(site, *arguments):
    command = [sys.executable, "-m", "celery", "--app", "console.celery", *arguments]
    process = subprocess.Popen(command, env=site.env, cwd=site.folder, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.skipif(not os.environ.get("TEST_REDIS_URL"), reason="TEST_REDIS_URL is not set")
def test_with_a_broker_a_celery_worker_and_beat_sync_and_deliver(tmp_path, upstream):
    env = {"CELERY_BROKER_URL": os.environ["TEST_REDIS_URL"], "TOOLWEIR_APPROVAL_WAIT": "0"}
    with Receiver() as receiver, Installation(tmp_path, env=env) as site:
        key, token = prepare(site, upstream)
        server = site.serve()
        add_channel(server, token, name="hook", kind="webhook", url=receiver.url)
        RawClient(server.mcp_url, key).call("notes_delete_note", id=1)
        # A call makes the gateway connect, which may sync. With the server gone, only Celery can do the work.
        server.stop()
        upstream.tools.append(tool("later"))
        site.execute(STALE)
        assert (receiver.requests, site.execute("SELECT name FROM registry_jobturn")) == ([], [])

        with celery(site, "worker"), celery(site, "beat", "--schedule", tmp_path / "beat"):
            wait_until(lambda: site.execute("SELECT status FROM registry_delivery") == [("sent",)], PATIENCE)
            wait_until(lambda: ("notes/later",) in site.execute(NEW_TOOLS), PATIENCE)
        assert [request.json["type"] for request in receiver.requests] == ["approval.requested"]

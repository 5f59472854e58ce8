"""A held lock, or a database that does not answer, ends in a 503 for those who need it, and delays nobody else."""

import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from random import Random

import pytest
from django.db import OperationalError, connection, transaction

from console import database_waits
from registry.calllog.sql import Sql
from registry.gateway.runtime import database
from registry.models import Agent, Call, Counter, Session
from registry.services.identity.accounts import create_api_token, create_user
from registry.services.operations import jobs
from tests.support.clients import at_once, outcome_of
from tests.support.policy import OPERATOR, key_for, publish, put
from tests.support.server import Server
from tests.support.upstreams.fake import wait_until
from tests.support.wire import fetch

ECHO = {"name": "notes_echo", "arguments": {"text": "meanwhile"}}


@pytest.fixture
def hurry(monkeypatch):
    def shorten():
        monkeypatch.setattr(database, "WAIT_SECONDS", 1)
        monkeypatch.setattr(database_waits, "WAIT_SECONDS", 1)

    return shorten


@pytest.fixture
def token(transactional_db):
    return create_api_token(actor=OPERATOR, user=create_user(actor=OPERATOR, username="sample-admin", groups=["admin"]))


@contextmanager
def stalled_peer(agent, holds="lock"):
    """On SQLite any transaction holds the one write lock."""
    with transaction.atomic():
        if holds == "lock":
            Sql().lock({Agent.objects.get(name=agent).lock})
        else:
            assert Session.objects.filter(agent__name=agent).update(label="held")
        yield


@pytest.mark.postgres
@pytest.mark.parametrize("holds", ["lock", "row"])
def test_a_stalled_peer_delays_only_the_agent_whose_lock_it_holds(server, published, monkeypatch, holds):
    monkeypatch.setattr(database, "WAIT_SECONDS", 600)
    stuck, others = server.client(key_for("reader", "stuck")), [server.client(key_for("reader")) for _ in range(3)]
    stuck.call("notes_echo", text="before")

    with ThreadPoolExecutor(5) as threads:
        with stalled_peer("stuck", holds):
            waiting = [threads.submit(stuck.call, "notes_echo", text=f"stuck {number}") for number in range(5)]
            wait_until(lambda: server.application.endpoint.runtime.database._paused)
            results = at_once(12, lambda number: others[number % 3].call("notes_echo", text=str(number)))
            assert set(map(outcome_of, results)) == {"ok"}
            assert len(published.calls) == 13
        assert {outcome_of(call.result()) for call in waiting} == {"ok"}

    assert Session.objects.get(agent__name="stuck").call_count == Call.objects.filter(agent__name="stuck").count() == 6


@pytest.mark.both_databases
def test_a_lock_that_stays_held_ends_in_503_and_nothing_runs(server, published, token, hurry):
    client = server.client(key_for("reader", "stuck"))
    revoke = f"/api/v1/agents/{Agent.objects.get().pk}/revoke/"
    hurry()

    with stalled_peer("stuck"):
        call, change = client.post("tools/call", ECHO), fetch(server, revoke, token, method="POST", json={})

    assert [(it.status_code, it.headers["retry-after"]) for it in (call, change)] == [(503, "2")] * 2
    assert "the call was not run" in call.json()["error"]["message"]
    assert (published.calls, Call.objects.count()) == ([], 0)
    assert outcome_of(client.call("notes_echo", text="after")) == "ok"


@pytest.mark.both_databases
def test_an_ending_that_meets_a_held_lock_is_answered_and_logged_later(server, published, hurry):
    put("roles", "reader", budget={"result_tokens": 1000, "per": "month"})
    publish()
    client, release = server.client(key_for("reader", "stuck")), threading.Event()
    published.handlers["echo"] = lambda call: release.wait() and "at last"

    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(client.call, "notes_echo", text="hi")
        wait_until(lambda: published.calls)
        hurry()
        with stalled_peer("stuck"):
            release.set()
            assert outcome_of(call.result()) == "ok"
            assert Call.objects.get().duration_ms is None

    wait_until(lambda: Call.objects.get().outcome == "ok")
    assert Counter.objects.get().result_tokens == Call.objects.get().result_tokens > 0


@pytest.mark.postgres
def test_two_gateways_serve_many_agents_and_hold_each_limit_exactly(server, published):
    put("roles", "reader", budget=[{"calls": 4, "per": "month"}, {"calls": 1000, "per": "month", "shared": True}])
    publish()
    keys = [key_for("reader") for _ in range(12)]

    with Server() as second:
        clients = [it.client(key) for key in keys for it in (server, second)]
        outcomes = at_once(72, lambda number: outcome_of(clients[number % 24].call("notes_echo", text=str(number))))

    assert sorted(outcomes) == ["budget_exceeded"] * 24 + ["ok"] * 48
    assert sorted(Counter.objects.values_list("calls", flat=True)) == [4] * 12 + [48]
    assert set(Session.objects.values_list("call_count", "error_count")) == {(6, 2)}


@contextmanager
def relay_to(address):
    """Yields a port, and an event. While that is clear, connections are accepted and nothing is passed on."""
    flowing = threading.Event()
    flowing.set()

    def pass_on(near):
        with suppress(OSError), near, socket.create_connection(address) as far:
            while (ready := select.select([near, far], [], [])[0][0]) and (data := ready.recv(65536)):
                flowing.wait()
                (far if ready is near else near).sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=pass_on, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1], flowing
        finally:
            flowing.set()
            listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.postgres
def test_while_postgresql_is_silent_everything_answers_503_and_then_goes_on(published, token, monkeypatch, hurry):
    key, settings = key_for("reader"), connection.settings_dict
    with relay_to((settings["HOST"], settings["PORT"])) as (port, flowing):
        monkeypatch.setitem(settings, "PORT", port)
        monkeypatch.setitem(settings["OPTIONS"], "connect_timeout", 2)
        with Server() as server:
            client = server.client(key)
            assert outcome_of(client.call("notes_echo", text="before")) == "ok"
            requests = [
                *[lambda: client.post("tools/call", ECHO)] * 3,
                *(lambda path=path: fetch(server, path, token) for path in ("/readyz", "/metrics", "/api/v1/calls/")),
                lambda: fetch(server, "/", headers={"accept": "text/html", "cookie": f"toolweir_session={'a' * 32}"}),
            ]
            hurry()
            flowing.clear()
            answers = at_once(len(requests), lambda number: requests[number]())
            flowing.set()

            assert [it.status_code for it in answers] == [503] * len(requests)
            assert "Try again shortly" in answers[-1].text
            wait_until(lambda: fetch(server, "/readyz").status_code == 200)
            assert outcome_of(client.call("notes_echo", text="after")) == "ok"
    assert [arguments["text"] for _, arguments in published.calls] == ["before", "after"]


@pytest.mark.postgres
@pytest.mark.parametrize("value", ["\0", "\ud800", Random(1).randbytes(9000).hex()], ids=["nul", "surrogate", "long"])
def test_a_bad_value_that_would_go_with_the_commit_fails_only_its_own_job(transactional_db, value):
    writes = [
        lambda sql: sql.queue("INSERT INTO registry_counter (key) VALUES ('sample')"),
        lambda sql: sql.queue("INSERT INTO registry_counter (key) VALUES (%s)", value),
    ]
    (good, bad), _ = database._write_together([database._Write(job, (), None, True) for job in writes])
    assert (good, isinstance(bad, Exception), Counter.objects.count()) == (None, True, 1)


@pytest.mark.both_databases
@pytest.mark.parametrize("value", ["it's", "\\'; SELECT 1; --", "%s %b 100%", "é\U0001f600", "", -1, 1.5, None])
def test_a_value_reaches_the_database_as_it_is(db, value):
    assert Sql().row("SELECT %s, 1 -%s", value, -1) == (value, 2)


@pytest.mark.both_databases
@pytest.mark.parametrize("part", ["it's \\", "%s", "$", "$$", "$toolweir", "$toolweir$; SELECT 1; --", "é"])
def test_a_long_text_reaches_the_database_as_it_is(db, part):
    text = f"{part}{'a' * 5000}{part}"
    assert Sql().row("SELECT %s, %s", text, text) == (text, text)


@pytest.mark.postgres
def test_a_job_does_not_wait_for_ever(transactional_db, monkeypatch):
    monkeypatch.setattr(jobs, "BACKGROUND_SECONDS", 0.2)
    monkeypatch.setitem(jobs.JOBS, "stuck", jobs.Job(timedelta(), lambda: Sql().run("SELECT pg_sleep(600)")))
    with pytest.raises(OperationalError, match="did not answer"):
        jobs.run_if_due("stuck", lambda _: True)
    connection.close()

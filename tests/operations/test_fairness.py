"""A busy agent waits behind itself, and nobody waits behind it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from registry.gateway import outbound
from registry.gateway.protocol import concurrency
from registry.gateway.runtime import fairness, live
from registry.gateway.steps import ending
from registry.upstreams.net import shares
from tests.operations.test_limits import agent
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.upstreams.fake import wait_until
from tests.support.wire import post_without_reading


def test_an_agent_begins_few_requests_at_a_time_only_while_others_are_calling(server, published, monkeypatch):
    monkeypatch.setattr(fairness, "TURN_SECONDS", 600)
    monkeypatch.setattr(fairness, "COMPANY_SECONDS", 600)
    busy, other, endpoint = agent(server, "busy"), agent(server, "other"), server.application.endpoint

    def stall():
        held = [post_without_reading(busy.url, **busy.envelope("tools/list"), length=5000) for _ in range(4)]
        wait_until(lambda: endpoint._open_requests._open == 4)
        return held

    alone = stall()
    assert outcome_of(busy.call("notes_echo", text="alone")) == "ok"
    for connection in alone:
        connection.close()
    wait_until(lambda: endpoint._open_requests._open == 0)

    other.names()
    wait_until(lambda: endpoint._open_requests._open == 0)
    held = stall()
    with ThreadPoolExecutor(1) as thread:
        fifth = thread.submit(busy.call, "notes_echo", text="fifth")
        wait_until(lambda: endpoint._open_requests._open == 5)
        other.call("notes_echo", text="other")
        for connection in held:
            connection.close()
        assert outcome_of(fifth.result()) == "ok"
    assert [arguments["text"] for _, arguments in published.calls] == ["alone", "other", "fifth"]


def test_calls_that_wait_for_an_upstream_take_no_turn(server, published, monkeypatch):
    monkeypatch.setattr(fairness, "TURN_SECONDS", 600)
    monkeypatch.setattr(fairness, "COMPANY_SECONDS", 600)
    together = threading.Barrier(10)
    published.handlers["echo"] = lambda call: str(together.wait(120))
    busy = agent(server, "busy")
    agent(server, "other").names()
    with ThreadPoolExecutor(10) as threads:
        assert len(set(threads.map(lambda n: text_of(busy.call("notes_echo", text=str(n))), range(10)))) == 10


def test_an_agents_large_bodies_are_bounded_together(server, published, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_BODY_BYTES_FOR_ONE_AGENT", 150_000)
    monkeypatch.setattr(concurrency, "MAX_BODY_BYTES", 250_000)
    release = threading.Event()
    published.handlers["echo"] = lambda call: release.wait(120) and "at last"
    busy, other, third = (agent(server, name) for name in ("busy", "other", "third"))
    large = {"name": "notes_echo", "arguments": {"text": "ab " * 33_000}}
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(busy.post, "tools/call", large)]
        wait_until(lambda: published.calls)
        answers = [busy.post("tools/call", large), busy.post("tools/list")]
        calls.append(threads.submit(other.post, "tools/call", large))
        wait_until(lambda: len(published.calls) == 2)
        answers.append(third.post("tools/call", large))
        release.set()

    assert [it.status_code for it in (*answers, *(call.result() for call in calls))] == [429, 200, 503, 200, 200]
    wait_until(lambda: busy.post("tools/call", large).status_code == 200)


def test_one_agents_large_results_cannot_fill_the_threads(server, published, monkeypatch):
    release, at_work, shape = threading.Event(), [], ending.ending_of

    def slow_for_one(attempt, *rest):
        if attempt.caller.name == "busy":
            at_work.append(attempt)
            release.wait(120)
        return shape(attempt, *rest)

    monkeypatch.setattr(ending, "ending_of", slow_for_one)
    busy, other, size = agent(server, "busy"), agent(server, "other"), outbound.INLINE_CHARACTERS * 20
    with ThreadPoolExecutor(20) as threads:
        calls = [threads.submit(busy.call, "notes_big", size=size + number) for number in range(20)]
        wait_until(lambda: len(published.calls) == 20 and len(at_work) >= 2)
        answer, running = other.call("notes_big", size=size), len(at_work)
        release.set()
    assert (running, {outcome_of(it) for it in (answer, *(call.result() for call in calls))}) == (2, {"ok"})


def test_a_long_relayed_message_is_filtered_off_the_loop(monkeypatch):
    where, clean = [], outbound.without_secrets
    monkeypatch.setattr(outbound, "without_secrets", lambda *a: where.append(threading.current_thread()) or clean(*a))
    said = asyncio.run(outbound.Outbound(("sample-secret",)).relayed({"data": "sample-secret " * 5000}))
    assert ("sample-secret" in said["data"], threading.current_thread() in where) == (False, False)


def test_an_agents_large_answers_are_spaced_only_while_others_are_calling(server, published, monkeypatch):
    monkeypatch.setattr(fairness, "COMPANY_SECONDS", 600)
    spent, size = [], 2 * shares.LARGE_BYTES
    server.application.endpoint._turns._paces.default_factory = lambda: Mock(spend=lambda it: spent.append(it) or 0)
    busy = agent(server, "busy")

    assert (outcome_of(busy.call("notes_big", size=size)), spent) == ("ok", [])
    assert (outcome_of(agent(server, "other").call("notes_big", size=1000)), spent) == ("ok", [])
    assert outcome_of(busy.call("notes_big", size=size)) == "ok"
    assert size < sum(spent) < 2 * size


def test_an_agents_many_requests_after_a_change_share_the_reading_of_its_key(server, published, monkeypatch):
    asked, find, endpoint = [], live.find_caller, server.application.endpoint

    def once_all_wait(key_hash):
        if not asked:
            wait_until(lambda: endpoint._open_requests._open == 12)
        asked.append(key_hash)
        return find(key_hash)

    busy = agent(server, "busy")
    monkeypatch.setattr(live, "find_caller", once_all_wait)
    assert len(set(at_once(12, lambda _: len(busy.names())))) == 1
    assert len(asked) < 6

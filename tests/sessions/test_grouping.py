import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db.models import F

from registry.models import Approval, Call, Session
from tests.support.clients import LEGACY, at_once
from tests.support.policy import key_for
from tests.support.upstreams.fake import wait_until

pytestmark = pytest.mark.both_databases
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def sessions():
    return list(Session.objects.order_by("id").values_list("source", "label", "call_count"))


def test_calls_are_grouped_by_the_first_sign_that_they_give(server, published):
    key = key_for("reader")
    shaken = server.client(key, era=LEGACY, headers={"traceparent": TRACE})
    shaken.initialize()
    labelled = server.client(key, era=LEGACY, headers={**shaken.headers, "X-Toolweir-Session": "周报".encode()})
    for client in (labelled, shaken, server.client(key, headers={"traceparent": TRACE}), server.client(key)):
        client.call("notes_echo", text="one")
        client.call("notes_fail")
    assert sessions() == [("label", "周报", 2), ("connection", "", 2), ("trace", "", 2), ("inferred", "", 2)]
    assert set(Session.objects.values_list("error_count", flat=True)) == {1}
    assert Session.objects.get(source="connection").client == "raw 1"


def test_an_idle_gap_ends_an_inferred_session_but_not_a_named_one(server, published):
    key = key_for("reader")
    clients = [server.client(key), server.client(key, headers={"X-Toolweir-Session": "named"})]
    for _ in range(2):
        for client in clients:
            client.call("notes_echo", text="x")
        Session.objects.update(last_at=F("last_at") - timedelta(hours=1))
    assert sessions() == [("inferred", "", 1), ("label", "named", 2), ("inferred", "", 1)]


def test_one_label_from_two_agents_makes_two_sessions(server, published):
    for _ in range(2):
        server.client(key_for("reader"), headers={"X-Toolweir-Session": "same"}).call("notes_echo", text="x")
    assert sessions() == [("label", "same", 1)] * 2


def connected(server, key, **headers):
    client = server.client(key, era=LEGACY, headers=headers)
    client.initialize()
    return client


def traced(server, key, number):
    return server.client(key, headers={"traceparent": f"00-{number:032x}-b7ad6b7169203331-01"})


def conversations():
    """The texts that each session echoed. Its totals must be those of its calls."""
    found = []
    for session in Session.objects.all():
        calls = list(session.calls.order_by("pk"))
        assert (session.call_count, session.error_count, session.result_tokens, session.started_at) == (
            len(calls),
            sum(call.outcome != "ok" for call in calls),
            sum(call.result_tokens for call in calls),
            calls[0].started_at,
        )
        found.append("".join(call.arguments[9:-2] for call in calls))
    return sorted(found)


@pytest.mark.parametrize("anew", [lambda server, key, n: connected(server, key), traced], ids=["connection", "trace"])
def test_a_client_that_starts_anew_for_every_call_is_one_conversation_until_it_is_idle(server, published, anew):
    key = key_for("reader")
    anew(server, key, 100).call("notes_echo", text="list")
    at_once(8, lambda n: anew(server, key, n + 1).call("notes_echo", text=f"detail {n}"))
    Session.objects.update(last_at=F("last_at") - timedelta(hours=1))
    anew(server, key, 101).call("notes_echo", text="later")
    assert [(source == "inferred", count) for source, _, count in sessions()] == [(True, 9), (False, 1)]


def test_connections_that_last_stay_apart_from_each_other_and_from_one_that_reconnects(server, published):
    key = key_for("reader")
    one, other = connected(server, key), connected(server, key)
    other.call("notes_fail")
    for _ in range(3):
        one.call("notes_echo", text="a")
        connected(server, key).call("notes_echo", text="r")
        other.call("notes_echo", text="b")
    assert conversations() == ["aaa", "bbb", "rrr"]
    assert sorted(source for source, _, _ in sessions()) == ["connection", "connection", "inferred"]


def test_two_clients_that_reconnect_are_told_apart_by_their_traces(server, published):
    key = key_for("reader")
    for _ in range(3):
        for letter in "ab":
            connected(server, key, traceparent=f"00-{letter * 32}-b7ad6b7169203331-01").call("notes_echo", text=letter)
    assert conversations() == ["aaa", "bbb"]


def test_a_first_call_that_still_runs_moves_with_its_connection(server, published):
    key, may_answer = key_for("reader"), threading.Event()
    published.handlers["echo"] = lambda call: (call.arguments["text"] != "s" or may_answer.wait(120)) and "an answer"
    connected(server, key).call("notes_echo", text="r")
    client = connected(server, key)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(client.call, "notes_echo", text="s")
        wait_until(lambda: Call.objects.count() == 2)
        client.call("notes_echo", text="t")
        may_answer.set()
    assert conversations() == ["r", "st"]


def test_a_request_for_approval_moves_with_the_first_call_that_made_it(server, published):
    key = key_for("lead")
    connected(server, key).call("notes_echo", text="r")
    client = connected(server, key)
    client.call("notes_delete_note", id=1)
    client.call("notes_echo", text="t")
    assert (Approval.objects.get().session.source, Approval.objects.get().session.call_count) == ("connection", 2)

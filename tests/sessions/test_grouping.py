from datetime import timedelta

from django.db.models import F

from registry.models import Session
from tests.support.clients import LEGACY
from tests.support.policy import key_for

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

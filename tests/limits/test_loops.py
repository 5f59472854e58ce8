import threading

import pytest
from django.db.models import QuerySet

from registry.models import Incident
from registry.selectors.limits.remedies import remedy_for_incident
from registry.selectors.releases.draft import draft_snapshot
from tests.support.clients import LEGACY, at_once, outcome_of, text_of
from tests.support.policy import key_for, publish, put


@pytest.fixture
def client(server, published):
    return server.client(key_for("lead"))


def rules(**loops):
    put("roles", "lead", loops=loops)
    publish()


def test_rules_only_observe_until_an_admin_says_more(client):
    assert {text_of(client.call("notes_echo", text="same")) for _ in range(8)} == {"same"}
    assert Incident.objects.values_list("rule", "response", "count").get() == ("loop.repeat", "observe", 4)


def test_a_warning_is_added_to_the_real_result(client):
    rules(repeat={"mode": "warn", "after": 2})
    texts = [text_of(client.call("notes_echo", text="same")) for _ in range(2)]
    assert texts[0] == "same"
    assert texts[1].startswith("same\n[Warning from the gateway: notes_echo was called 2 times")


@pytest.mark.both_databases
def test_an_enforced_rule_refuses_the_loop_and_lets_other_calls_through(client, published):
    rules(repeat={"mode": "enforce", "after": 3})
    assert [outcome_of(client.call("notes_echo", text="same")) for _ in range(5)] == ["ok"] * 3 + ["loop_detected"] * 2
    assert outcome_of(client.call("notes_echo", text="other")) == "ok"
    assert len(published.calls) == 4


def test_the_same_argument_error_is_a_loop_but_the_corrected_call_runs(client):
    rules(error={"mode": "enforce", "after": 2})
    outcomes = [outcome_of(client.call("notes_echo", text=text)) for text in (1, 1, 1, "one")]
    assert outcomes == ["invalid_arguments", "invalid_arguments", "loop_detected", "ok"]


FRESH_STARTS = {
    "connection": lambda n: {"Mcp-Session-Id": f"{n:024x}"},
    "connection for two calls": lambda n: {"Mcp-Session-Id": f"{n // 2:024x}"},
    "label": lambda n: {"X-Toolweir-Session": f"try {n}"},
    "trace": lambda n: {"traceparent": f"00-{n + 1:032x}-b7ad6b7169203331-01"},
}


@pytest.mark.parametrize("start", FRESH_STARTS)
def test_a_loop_is_not_shed_by_starting_another_session(server, client, start):
    rules(repeat={"mode": "enforce", "after": 3})
    clients = [server.client(client.key, era=LEGACY, headers=FRESH_STARTS[start](n)) for n in range(10)]
    assert [outcome_of(it.call("notes_echo", text="same")) for it in clients] == ["ok"] * 3 + ["loop_detected"] * 7
    assert outcome_of(server.client(key_for("lead")).call("notes_echo", text="same")) == "ok"


@pytest.mark.parametrize(("rule", "text"), [("repeat", "same"), ("error", 1)])
def test_a_loop_is_not_spread_over_sessions_that_take_turns(server, client, rule, text):
    rules(**{rule: {"mode": "enforce", "after": 4}})
    clients = [server.client(client.key, headers=FRESH_STARTS["label"](n)) for n in range(3)]
    for n, it in enumerate(clients):
        it.call("notes_echo", text=f"opening {n}")
    outcomes = [outcome_of(it.call("notes_echo", text=text)) for it in clients * 4]
    assert outcomes.index("loop_detected") == 6 and set(outcomes[6:]) == {"loop_detected"}
    assert outcome_of(clients[0].call("notes_echo", text="other")) == "ok"


@pytest.mark.both_databases
def test_a_loop_over_many_sessions_is_one_incident_with_a_remedy(server, client):
    for n in range(8):
        server.client(client.key, headers=FRESH_STARTS["label"](n)).call("notes_echo", text="same")
    incident = Incident.objects.get()
    assert incident.count == 4
    assert "after 5" in remedy_for_incident(draft_snapshot(), incident).summary


@pytest.mark.parametrize("start", ["connection", "label", "trace"])
@pytest.mark.both_databases
def test_conversations_that_open_with_the_same_call_are_no_loop(server, client, published, start):
    rules(repeat={"mode": "enforce", "after": 3})
    clients = [server.client(client.key, era=LEGACY, headers=FRESH_STARTS[start](n)) for n in range(14)]
    together = threading.Barrier(6, timeout=120)
    published.handlers["echo"] = lambda call: (together.wait(), "who am I")[1]
    results = at_once(6, lambda n: clients[n].call("notes_echo", text="who am I"))
    published.handlers["echo"] = lambda call: call.arguments["text"]
    results += [it.call("notes_echo", text="the next step") for it in clients[:6]]
    for n in range(6, 14):  # Each of these begins while the one before is under way.
        results += [clients[n].call("notes_echo", text="who am I"), clients[n - 1].call("notes_echo", text="x" * n)]
    assert {outcome_of(result) for result in results} == {"ok"}
    assert not Incident.objects.exclude(rule="loop.runaway").exists()


@pytest.mark.both_databases
def test_an_observed_loop_is_counted_exactly_and_without_the_orm(client, monkeypatch):
    for _ in range(5):
        client.call("notes_echo", text="same")
    updated, update = [], QuerySet.update
    monkeypatch.setattr(QuerySet, "update", lambda rows, **values: updated.append(rows.model) or update(rows, **values))
    at_once(30, lambda _: client.call("notes_echo", text="same"))
    assert Incident.objects.get().count == 31
    assert Incident not in updated

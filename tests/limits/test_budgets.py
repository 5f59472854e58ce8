from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from registry.models import Call, Incident, Usage
from registry.services.identity.agents import revoke_agent
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.policy import OPERATOR, key_for, publish, put

pytestmark = pytest.mark.both_databases


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Starts in the middle of an hour, so that no test meets the end of a window by chance."""
    real, offset = timezone.now, [datetime(2030, 1, 15, 10, 30, tzinfo=UTC) - timezone.now()]
    monkeypatch.setattr(timezone, "now", lambda: real() + offset[0])
    return offset


def budget(section, key, **limits):
    put(section, key, budget={"per": "hour", **limits})
    publish()


def outcomes(client, name, count):
    return [outcome_of(client.call(name, text=str(index))) for index in range(count)]


def test_a_limit_admits_exactly_its_number_and_resets_with_the_window(server, published, clock):
    budget("roles", "reader", calls=25)
    client = server.client(key_for("reader"))
    results = at_once(100, lambda index: client.call("notes_echo", text=str(index)))
    refused = [result for result in results if outcome_of(result) == "budget_exceeded"]
    assert (len(published.calls), len(refused)) == (25, 75)
    assert "hourly budget of role reader has used 25 of 25 calls. It resets at 2030-01-15 11:00" in text_of(refused[0])
    assert Incident.objects.get(rule="budget.calls").count == 75
    assert Call.objects.count() == 100
    assert outcomes(server.client(key_for("reader")), "notes_echo", 1) == ["ok"]
    clock[0] += timedelta(minutes=30)
    assert outcomes(client, "notes_echo", 1) == ["ok"]


def test_a_warning_comes_once_before_the_limit(server, published):
    budget("roles", "reader", calls=5)
    client = server.client(key_for("reader"))
    texts = [text_of(client.call("notes_echo", text=str(index))) for index in range(5)]
    assert ["has used 4 of 5 calls" in text for text in texts] == [False, False, False, True, False]


def test_a_limit_on_writes_leaves_reads_and_a_refusal_spends_from_no_other_budget(server, published):
    put("roles", "lead", budget={"calls": 4, "per": "day"})
    budget("agents", "bot", writes=1)
    client = server.client(key_for("lead", "bot"))
    assert outcomes(client, "notes_write_note", 3) == ["ok", "budget_exceeded", "budget_exceeded"]
    assert outcome_of(client.call("notes_echo", text=5)) == "invalid_arguments"
    assert outcomes(client, "notes_echo", 4) == ["ok", "ok", "ok", "budget_exceeded"]


def test_a_new_key_of_the_same_name_or_a_new_session_resets_nothing(server, published):
    budget("roles", "reader", calls=1)
    assert outcomes(server.client(key_for("reader", "bot")), "notes_echo", 1) == ["ok"]
    revoke_agent(actor=OPERATOR, name="bot")
    again = server.client(key_for("reader", "bot"), headers={"X-Toolweir-Session": "fresh"})
    assert outcomes(again, "notes_echo", 1) == ["budget_exceeded"]


def test_a_shared_budget_on_a_tool_holds_for_all_agents_together(server, published):
    budget("tools", "notes/echo", calls=10, shared=True)
    clients = [server.client(key_for("reader")) for _ in range(4)]
    at_once(40, lambda index: clients[index % 4].call("notes_echo", text=str(index)))
    assert len(published.calls) == 10


def test_money_is_decimal_and_comes_back_when_nothing_was_sent(server, published):
    put("tools", "notes/write_note", cost=0.1)
    budget("roles", "lead", cost=0.3)
    client = server.client(key_for("lead"))
    published.stop()
    assert outcomes(client, "notes_echo", 1) == outcomes(client, "notes_write_note", 1) == ["upstream_unavailable"]
    published.start()
    while outcomes(client, "notes_echo", 1) != ["ok"]:
        pass
    assert outcomes(client, "notes_write_note", 4) == ["ok", "ok", "ok", "budget_exceeded"]
    assert "0.3 of 0.3 in cost" in text_of(client.call("notes_write_note", text="x"))
    assert outcomes(client, "notes_echo", 1) == ["ok"]
    assert sum(Usage.objects.values_list("cost", flat=True)) == 300_000_000


def test_a_call_is_external_unless_its_tool_is_closed_world(server, published):
    put("tools", "notes/echo", open_world=False)
    budget("roles", "lead", external_calls=1)
    client = server.client(key_for("lead"))
    assert outcomes(client, "notes_write_note", 2) + outcomes(client, "notes_echo", 1) == [
        "ok",
        "budget_exceeded",
        "ok",
    ]


def test_result_tokens_overshoot_by_no_more_than_the_call_in_flight(server, published):
    budget("roles", "reader", result_tokens=100)
    client = server.client(key_for("reader"))
    assert outcome_of(client.call("notes_big", size=5000)) == "ok"
    assert outcomes(client, "notes_echo", 1) == ["budget_exceeded"]

import random
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from registry.models import Call
from registry.policy.limits.budgets import Budget
from registry.policy.limits.rehearsal import Spending, rehearse
from registry.selectors.limits import rehearsals
from tests.support import records
from tests.support.clients import outcome_of
from tests.support.pages import fields, signed_in, words
from tests.support.policy import key_for, publish, put
from tests.support.runs import Caller

CASES = {
    "a role's two periods": (
        "roles",
        "lead",
        [{"calls": 4, "per": "hour"}, {"writes": 5, "per": "day", "shared": True}],
    ),
    "a tool's money": ("tools", "notes/write_note", {"cost": "0.3", "per": "day", "shared": True}),
    "an agent's tokens": ("agents", "ann", {"result_tokens": 60, "per": "hour"}),
}


def play(server, keys, clock, day):
    """The same traffic on any day. Gives each stopped session's label with how many of its calls were refused."""
    dice, refused = random.Random(4), {}
    for index in range(6):
        clock.set(2030, 1, day, 9 + index // 4, 10 + index)
        client = server.client(keys[index % 2], headers={"X-Toolweir-Session": f"{day}/{index}"})
        for step in range(4):
            tool = dice.choice(["notes_echo", "notes_write_note"])
            text = 5 if step == index else f"{step} " + "word " * dice.randrange(60)
            if outcome_of(client.call(tool, text=text)) == "budget_exceeded":
                refused[index] = refused.get(index, 0) + 1
    return refused


@pytest.mark.parametrize("case", CASES)
def test_a_rehearsal_names_the_sessions_that_enforcement_then_stops(server, published, api, clock, case):
    section, key, budget = CASES[case]
    put("tools", "notes/write_note", cost="0.1")
    publish()
    keys = [key_for("lead", name) for name in ("ann", "bob")]
    assert play(server, keys, clock, 1) == {}

    def rehearsed(budget):
        answer = api.post("budgets/rehearse/", {"section": section, "key": key, "budget": budget})
        labels = dict(Call.objects.values_list("session", "session__label"))
        return {int(labels[it["session"]].partition("/")[2]): it["refused"] for it in answer["latest"]}

    foretold = rehearsed(budget)
    put(section, key, budget=budget)
    publish()
    assert play(server, keys, clock, 10) == foretold != {}
    # The first day has left the week, and the calls that were really refused are played back too.
    assert rehearsed(budget) == foretold
    assert rehearsed({"calls": 1000, "per": "day"}) == {}


def test_reported_spend_fills_a_rehearsed_budget(server, published, api, clock):
    run = Caller(server.url, key_for("lead", orchestrator=True)).start()
    run.echo(1)
    run.use(model_tokens=500, cost="2.5")
    run.echo(2)
    for limit, refused in [({"model_tokens": 500}, 1), ({"model_tokens": 501}, 0), ({"cost": 2}, 1)]:
        trial = {"section": "roles", "key": "lead", "budget": {"per": "day", **limit}}
        assert api.post("budgets/rehearse/", trial)["refused"] == refused


def test_the_editor_shows_what_an_unsaved_budget_would_have_stopped(catalog, clock, monkeypatch):
    session = records.session("Nightly digest", agent=records.agent())
    # The month's window is filled by calls from before the week, which are not reported themselves.
    for days_ago in (10, 10, 10, 1, 1, 1):
        records.call(session, "echo", started_at=clock.now() - timedelta(days=days_ago, seconds=-Call.objects.count()))
    client = signed_in("viewer")

    def shown(**typed):
        form = fields(client.get("/roles/reader/")) | typed
        return words(client.post("/budgets/rehearsal/?section=roles&key=reader", form))

    text = shown(**{"budget-month-calls": "4"})
    assert "would have stopped 1 session, refusing 2 of 3 calls" in text
    assert "6 calls in one month" in text
    assert "Nightly digest" in text
    assert "stopped no session" in shown(**{"budget-month-calls": "6"})
    assert "Give a whole number" in shown(**{"budget-month-calls": "-1"})
    monkeypatch.setattr(rehearsals, "MOST_CALLS", 2)
    text = shown(**{"budget-month-calls": "1"})
    assert "refusing 1 of 2 calls" in text
    assert "Only the latest" in text


def test_memory_does_not_grow_with_the_windows_that_have_passed():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    traffic = (Spending(start + timedelta(minutes=n), "ann", {"calls": 1}, {}, 1, n) for n in range(3000))
    budgets = [Budget(calls=1, per="minute")]
    tracemalloc.start()
    played = rehearse(("roles", "lead"), budgets, traffic, since=start)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (played.calls, played.refused) == (3000, 0)
    assert peak < 500_000

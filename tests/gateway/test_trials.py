import pytest

from registry.gateway.trial import try_tool
from registry.policy.errors import Forbidden
from registry.selectors.releases.draft import live_snapshot
from registry.services.access import Actor
from tests.support.clients import outcome_of
from tests.support.policy import key_for, person, publish, put


@pytest.fixture
def attempt(published):
    editor = Actor.of(person("editor"))
    return lambda name, role, draft=None: try_tool(
        actor=editor, key=f"notes/{name}", role=role, arguments={"text": "x"}, draft=draft
    )


def test_a_trial_runs_nothing_that_its_editor_could_not_publish_alone(published, attempt):
    put("tools", "notes/write_note", hidden=True)
    put("tools", "notes/big", select=["id"])
    put("safeguards", "publishing", second_person=True)
    publish()
    put("safeguards", "publishing", second_person=False)
    put("tools", "notes/write_note", hidden=None)
    put("tools", "notes/big", select=None)
    put("tools", "notes/echo", description="Says it back.")
    put("roles", "reader", allow=["*"])
    put("roles", "another", allow=["*"])
    for name, role in [("write_note", "reader"), ("write_note", "lead"), ("big", "reader"), ("echo", "another")]:
        with pytest.raises(Forbidden, match="second person"):
            attempt(name, role)
    assert published.calls == []
    assert attempt("echo", "reader").outcome == "ok"


def test_a_trial_cannot_make_a_write_a_read_or_reach_a_gated_tool_through_another(published, attempt):
    put("tools", "notes/slow", confirm=True)
    put("roles", "runner", allow=["*"], require_run=True)
    publish()
    with pytest.raises(Forbidden, match="only inside a run"):
        attempt("write_note", "runner")
    put("tools", "notes/write_note", effect="read")
    put("tools", "notes/slow", confirm=False)
    put("tools", "notes/echo", expand=[{"tool": "notes/slow", "join": {"seconds": "id"}, "fields": {"it": "@"}}])
    with pytest.raises(Forbidden, match="is not a read in the live release"):
        attempt("write_note", "reader")
    with pytest.raises(Forbidden, match="notes_slow needs approval"):
        attempt("echo", "reader")
    assert published.calls == []


def test_a_trial_spends_from_the_live_budgets_at_the_live_price(server, published, attempt):
    put("tools", "notes/write_note", cost=1, budget={"cost": 2, "per": "month", "shared": True})
    put("roles", "reader", budget={"calls": 1, "per": "month"})
    release = publish()
    assert attempt("echo", "reader", live_snapshot()).release == release.number
    put("tools", "notes/write_note", cost=None, budget=None)
    put("roles", "reader", budget=None)
    assert attempt("echo", "reader").outcome == "budget_exceeded"
    calls = [attempt("write_note", "lead") for _ in range(3)]
    assert [(call.outcome, bool(call.cost), call.release) for call in calls] == [
        ("ok", True, None),
        ("ok", True, None),
        ("budget_exceeded", False, None),
    ]
    assert outcome_of(server.client(key_for("lead")).call("notes_write_note", text="x")) == "budget_exceeded"
    assert len(published.calls) == 3

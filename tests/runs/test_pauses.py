import pytest

from tests.support.clients import outcome_of
from tests.support.pages import signed_in, words
from tests.support.policy import put

pytestmark = pytest.mark.both_databases


def test_the_children_of_a_paused_run_show_that_they_wait(under, reviewer):
    root = under(limits={"calls": 1}, on_trip="escalate")
    child, done = root.fork(), root.fork()
    done.post(f"{done.path}finish/")
    assert [outcome_of(root.echo(n)) for n in range(2)] == ["ok", "budget_exceeded"]
    assert [run.now()["status"] for run in (root, child, done)] == ["paused", "paused", "finished"]
    assert [it["id"] for it in reviewer.get("runs/?status=paused")["results"]] == [child.id, root.id]
    assert reviewer.get("runs/?status=running")["results"] == []
    assert "paused with its parent" in words(signed_in("viewer").get(f"/runs/{root.id}/"))


def test_a_grant_too_small_for_the_refused_call_is_refused_with_what_it_takes(under, reviewer):
    put("tools", "notes/echo", cost="0.03")
    run = under(limits={"cost": "0.1"}, on_trip="escalate")
    assert [outcome_of(run.echo(n)) for n in range(4)][-2:] == ["ok", "budget_exceeded"]
    [asked] = reviewer.get("escalations/")["results"]
    assert ("This call costs 0.03" in asked["reason"], asked["needed"]) == (True, "0.02")
    assert "needs at least 0.02" in words(signed_in("reviewer").get(f"/escalations/{asked['id']}/"))
    answer = f"escalations/{asked['id']}/answer/"
    assert "at least 0.02" in reviewer.post(answer, {"grant": {"cost": "0.01"}}, expect=400)["fields"]["grant.cost"]
    reviewer.post(answer, {"grant": {"cost": "0.02"}})
    assert outcome_of(run.echo(3)) == "ok"

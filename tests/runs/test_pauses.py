from tests.support.clients import outcome_of
from tests.support.pages import signed_in, words


def test_the_children_of_a_paused_run_show_that_they_wait(under, reviewer):
    root = under(limits={"calls": 1}, on_trip="escalate")
    child, done = root.fork(), root.fork()
    done.post(f"{done.path}finish/")
    assert [outcome_of(root.echo(n)) for n in range(2)] == ["ok", "budget_exceeded"]
    assert [run.now()["status"] for run in (root, child, done)] == ["paused", "paused", "finished"]
    assert [it["id"] for it in reviewer.get("runs/?status=paused")["results"]] == [child.id, root.id]
    assert reviewer.get("runs/?status=running")["results"] == []
    assert "paused with its parent" in words(signed_in("viewer").get(f"/runs/{root.id}/"))

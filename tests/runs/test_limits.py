from concurrent.futures import ThreadPoolExecutor

import pytest

from registry.models import Counter, Run, RunEvent, Session
from registry.services.identity.agents import block, revoke_agent
from registry.services.runs.escalations import sweep_runs
from tests.support.clients import outcome_of, text_of
from tests.support.policy import OPERATOR, key_for, publish, put
from tests.support.runs import Caller
from tests.support.upstreams.fake import wait_until

pytestmark = pytest.mark.both_databases


def outcomes(run, count):
    return [outcome_of(run.echo(index)) for index in range(count)]


def test_children_spend_from_every_ancestor_and_can_only_narrow(boss):
    put("scenes", "echoes", tools=["notes/echo", "notes/big"])
    put("scenes", "others", tools=["notes/echo", "notes/write_note"])
    publish()
    root = boss.start(limits={"calls": 5})
    greedy, modest = root.fork(limits={"calls": 1000}, scene="echoes"), root.fork(limits={"calls": 1})
    grandchild = greedy.fork(scene="others")
    assert (greedy.started["limits"], modest.started["limits"]) == ({"calls": 5}, {"calls": 1})
    assert greedy.fork().mcp.names() == greedy.mcp.names() != grandchild.mcp.names() == ["notes_echo"]

    assert outcomes(modest, 2) == ["ok", "budget_exceeded"]
    assert (modest.now()["status"], root.now()["status"]) == ("stopped", "running")
    assert outcomes(grandchild, 5) == ["ok"] * 4 + ["budget_exceeded"]
    assert "has used 5 of 5 calls" in text_of(root.echo())
    assert [run.now()["used"]["calls"] for run in (root, greedy, modest)] == [5, 4, 1]
    assert root.now()["children"] == [greedy.id, modest.id]
    assert set(Run.objects.values_list("status", flat=True)) == {"stopped"}
    assert Session.objects.count() == 3


def test_a_credential_reaches_only_what_is_below_it(server, boss, reviewer):
    root = boss.start()
    child, sibling = root.fork(), root.fork()
    assert "Fork a child" in child.post("runs/", {"name": "fresh"}, expect=403)["detail"]
    stranger = Caller(server.url, key_for("lead", orchestrator=True))
    for caller, run in ((child, root), (child, sibling), (stranger, root)):
        caller.get(run.path, expect=404)
        caller.get(f"{run.path}events/", expect=404)
        for action in ("children", "usage", "finish"):
            caller.post(f"{run.path}{action}/", {}, expect=404)
    stranger.post("runs/", {"resumes": root.id}, expect=404)
    Caller(server.url, key_for("lead")).post("runs/", {}, expect=403)
    root.get("runs/", expect=401)
    root.get("escalations/", expect=401)
    assert root.get(child.path)["id"] == boss.get(child.path)["id"] == reviewer.get(child.path)["id"]
    assert [run["id"] for run in reviewer.get(f"runs/?parent={root.id}")["results"]] == [sibling.id, child.id]

    block(actor=OPERATOR, kind="agent", target="boss", reason="")
    assert child.use(model_tokens=1)["decision"] == "stop"
    boss.post("runs/", {}, expect=403)
    revoke_agent(actor=OPERATOR, name="boss")
    child.get(child.path, expect=401)
    assert child.mcp.post("tools/list").status_code == 401


def test_depth_and_forks_refuse_a_child_and_leave_the_run_going(boss):
    root = boss.start(limits={"depth": 2, "forks": 3})
    deepest = root.fork(limits={"depth": 9}).fork()
    assert "2 levels deep" in deepest.post(f"{deepest.path}children/", {}, expect=409)["detail"]
    root.fork()
    refusal = root.post(f"{root.path}children/", {}, expect=409)
    assert (refusal["decision"], refusal["remaining"]) == ("reject", {"depth": 2, "forks": 0})
    assert outcomes(deepest, 1) == ["ok"]


def test_a_deadline_ends_a_call_in_flight_and_then_the_run(boss, published, later):
    root = boss.start(limits={"seconds": 60})
    child = root.fork(limits={"seconds": 600})
    assert outcomes(child, 1) == ["ok"]
    # Each try leaves more time for the call to reach the upstream, in case the machine is busy.
    for left in (0.5, 2, 10):
        run = boss.start(limits={"seconds": 60})
        later(60 - left)
        result = run.mcp.call("notes_slow", seconds=600)
        if ("slow", {"seconds": 600}) in published.calls:
            break
    assert (outcome_of(result), "deadline passed" in text_of(result)) == ("budget_exceeded", True)
    wait_until(lambda: published.cancelled == ["slow"])
    later(1)
    assert outcomes(child, 1) == ["budget_exceeded"]
    assert (root.now()["stopped_by"], root.now()["remaining"]) == ("budget.seconds", {"seconds": 0})
    sweep_runs()
    assert Run.objects.get(pk=run.id).status == "stopped"


def test_an_ended_run_finishes_its_admitted_calls(boss, reviewer, published):
    root = boss.start()
    child = root.fork()
    published.handlers["echo"] = lambda call: wait_until(lambda: published.tools[0].get("go")) and "done"
    with ThreadPoolExecutor(1) as thread:
        admitted = thread.submit(child.echo)
        wait_until(lambda: published.calls)
        assert "Wrong task." in reviewer.post(f"{root.path}finish/", {"reason": "Wrong task."})["reason"]
        published.tools[0]["go"] = True
        assert text_of(admitted.result()) == "done"
    assert outcomes(child, 1) == ["blocked"]
    assert root.post(f"{root.path}finish/")["decision"] == "stop"
    assert (child.now()["status"], child.now()["stopped_by"]) == ("stopped", "person")


def test_reported_usage_is_decimal_and_counts_against_the_run_and_the_role(boss):
    put("roles", "lead", budget={"model_tokens": 1000, "per": "month"})
    publish()
    root = boss.start(limits={"cost": 0.3})
    child = root.fork()
    assert [child.use(cost=cost)["remaining"]["cost"] for cost in (0.1, "0.1")] == ["0.2", "0.1"]
    last = child.use(cost=0.1)
    assert (last["decision"], last["budget"]["used"]) == ("stop", "0.3")
    assert outcomes(root, 1) == ["budget_exceeded"]
    other = boss.start()
    assert "monthly budget of role lead" in other.use(model_tokens=1000)["reason"]
    assert outcomes(boss.start(), 1) == ["budget_exceeded"]


def test_a_role_can_require_a_run_and_fix_its_profile(server, boss):
    put("profiles", "tight", limits={"calls": 2}, ceilings={"calls": 3, "forks": 1})
    put("profiles", "loose")
    put("roles", "lead", require_run=True, run_profile="tight")
    publish()
    assert outcome_of(server.client(boss.token).call("notes_echo", text="x")) == "blocked"
    assert boss.start().started["limits"] == {"calls": 2, "forks": 1}
    assert outcomes(boss.start(limits={"calls": 3}), 4) == ["ok"] * 3 + ["budget_exceeded"]
    assert "at most 3" in boss.post("runs/", {"limits": {"calls": 4}}, expect=400)["fields"]["limits.calls"]
    assert "profile" in boss.post("runs/", {"profile": "loose"}, expect=400)["fields"]


def test_bad_usage_and_limits_are_a_400_and_change_nothing(boss):
    run = boss.start(limits={"model_tokens": 100, "cost": 1})
    run.use(model_tokens=1, cost=0.5)
    before = (list(Counter.objects.values()), Run.objects.count(), RunEvent.objects.count())
    never = ["-1", "1e30", "9" * 40, "9" * 5000, "NaN", "Infinity", "1e999", '"NaN"', '"ten"', "true", "[1]", "{}"]
    for name in ("calls", "seconds", "depth", "model_tokens", "cost"):
        for text in never + (["-0.01", '"1e999999"', '"Infinity"'] if name == "cost" else ["1.5", '"5"']):
            for caller, path in ((boss, "runs/"), (run, f"{run.path}children/")):
                caller.post(path, f'{{"limits": {{"{name}": {text}}}}}', expect=400)
            if name in ("model_tokens", "cost"):
                other = '"cost": 0.1' if name == "model_tokens" else '"model_tokens": 5'
                run.post(f"{run.path}usage/", f'{{{other}, "{name}": {text}}}', expect=400)
    assert "Did you mean 'calls'" in boss.post("runs/", {"limits": {"call": 5}}, expect=400)["fields"]["limits.call"]
    for body in ({"limits": [1]}, {"limits": 5}, {"name": "a\0b"}, {"name": "\ud800"}, {"name": []}, {"scene": "no"}):
        boss.post("runs/", body, expect=400)
    run.post(f"{run.path}usage/", {"cost": 10**7}, expect=400)
    run.post(f"{run.path}checkpoints/", {"name": "big", "state": "x" * 300_000}, expect=400)
    assert before == (list(Counter.objects.values()), Run.objects.count(), RunEvent.objects.count())

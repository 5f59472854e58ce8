from concurrent.futures import ThreadPoolExecutor

import pytest

from registry.models import AuditEntry, Escalation, Run
from registry.services.identity.accounts import create_api_token
from registry.services.runs import escalations
from registry.services.runs.escalations import sweep_runs
from tests.support.clients import at_once, outcome_of
from tests.support.policy import OPERATOR, key_for, person, publish, put
from tests.support.runs import Caller
from tests.support.upstreams.fake import wait_until


def decisions(run, count, parameter="region"):
    return [run.clarify(parameter, f"Try {turn}?")["decision"] for turn in range(count)]


def test_clarifications_are_counted_for_each_parameter_over_the_whole_tree(boss):
    root = boss.start(limits={"clarifications": 2})
    assert decisions(root, 2, "date") + decisions(root.fork(), 2) == ["continue"] * 4
    assert decisions(root.fork(), 1, " REGION ") == ["stop"]
    assert outcome_of(root.echo()) == "budget_exceeded"


def test_a_fallback_gives_the_parameters_default_or_the_predefined_value(under):
    run = under(
        limits={"clarifications": 1, "calls": 1}, on_trip="fallback", defaults={"region": "eu"}, fallback={"sorry": 1}
    )
    assert decisions(run, 2) == decisions(run, 2, "date") == ["continue", "fallback"]
    assert (run.clarify("Region")["value"], run.clarify("date")["value"]) == ("eu", {"sorry": 1})
    assert outcome_of(run.echo()) == "ok"
    meta = run.echo()["_meta"]
    assert (meta["toolweir/outcome"], meta["toolweir/value"]) == ("budget_exceeded", {"sorry": 1})


@pytest.mark.both_databases
def test_an_escalation_pauses_the_tree_until_a_person_answers(under, reviewer, later):
    root = under(limits={"clarifications": 2, "seconds": 60}, on_trip="escalate")
    child, done = root.fork(), root.fork()
    done.post(f"{done.path}finish/")
    assert decisions(child, 4) == ["continue", "continue", "escalate", "escalate"]
    assert root.echo()["_meta"]["toolweir/decision"] == "escalate"
    assert done.now()["decision"] == "stop"
    [asked] = reviewer.get("escalations/?status=pending")["results"]
    assert (asked["run"], asked["parameter"], asked["question"]) == (root.id, "region", "Try 2?")
    address = f"escalations/{asked['id']}/"
    assert "answer" in reviewer.post(f"{address}answer/", {}, expect=400)["fields"]
    child.post(f"{address}answer/", {"answer": "anywhere"}, expect=401)

    later(600)
    assert child.now()["remaining"]["seconds"] > 0
    seats = escalations._SEATS._value
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(child.now, "?wait=30")
        wait_until(lambda: escalations._SEATS._value < seats)
        answers = at_once(4, lambda _: reviewer.send("POST", f"{address}answer/", {"answer": "eu"}).status_code)
        now = waiting.result()
    assert sorted(answers) == [200, 409, 409, 409]
    assert (now["decision"], now["answers"], now["escalation"]["status"]) == ("continue", {"region": "eu"}, "answered")
    assert outcome_of(child.echo()) == "ok"
    assert child.clarify()["value"] == "eu"
    assert AuditEntry.objects.get(action="escalation.answered").actor == "sample-reviewer"
    reviewer.post(f"{address}end/", expect=409)


@pytest.mark.both_databases
def test_a_person_grants_exactly_more_or_ends_the_run(under, reviewer, published):
    run = under(limits={"calls": 1}, on_trip="escalate")
    at_once(6, run.echo)
    address = f"escalations/{Escalation.objects.get().pk}/answer/"
    for grant in ({}, {"calls": 0}, {"calls": -1}, {"calls": 1, "forks": 1}):
        reviewer.post(address, {"grant": grant}, expect=400)
    reviewer.post(address, {"grant": {"calls": 2}})
    at_once(6, run.echo)
    assert len(published.calls) == 3
    ended = reviewer.post(f"escalations/{run.now()['escalation']['id']}/end/", {"reason": "Enough."})
    assert (ended["status"], ended["decided_by"]) == ("ended", "sample-reviewer")
    assert "Enough." in run.now()["reason"]


def test_seconds_that_are_granted_count_from_the_grant(under, reviewer, later):
    run = under(limits={"seconds": 60}, on_trip="escalate")
    later(1000)
    asked = run.now()["escalation"]["id"]
    later(1000)
    reviewer.post(f"escalations/{asked}/answer/", {"grant": {"seconds": 300}})
    assert outcome_of(run.echo()) == "ok"
    later(301)
    assert run.now()["decision"] == "escalate"


def test_a_person_lets_a_run_past_a_loop_rule_with_advice(under, reviewer):
    run = under(loops={"repeat": {"mode": "enforce", "after": 2}}, on_trip="escalate")
    assert [outcome_of(run.echo()) for _ in range(3)] == ["ok", "ok", "loop_detected"]
    reviewer.post(f"escalations/{run.now()['escalation']['id']}/answer/", {"answer": "Once more, then stop."})
    assert run.now()["escalation"]["answer"] == "Once more, then stop."
    assert outcome_of(run.echo()) == "ok"


def test_an_unanswered_question_stops_or_falls_back_with_or_without_the_sweep(under, reviewer, later):
    stops = under(limits={"clarifications": 0}, on_trip="escalate", answer_within=600)
    falls = under(on_unanswered="fallback", defaults={"region": "eu"})
    assert decisions(stops, 1) == decisions(falls, 1) == ["escalate"]
    asked = falls.now()["escalation"]["id"]
    later(601)
    reviewer.post(f"escalations/{asked}/answer/", {"answer": "late"}, expect=409)
    assert reviewer.get("escalations/?status=pending")["results"] == []
    assert (falls.now()["decision"], falls.now()["answers"]) == ("continue", {"region": "eu"})
    sweep_runs()
    assert "Nobody answered" in Run.objects.get(pk=stops.id, status="stopped").stop_reason


def test_nobody_grants_more_to_their_own_agent(server, published, reviewer):
    owner = person("reviewer", "sample-owner")
    put("profiles", "careful", limits={"calls": 0}, on_trip="escalate")
    publish()
    run = Caller(server.url, key_for("lead", orchestrator=True, username=owner.username)).start(profile="careful")
    address = f"escalations/{run.echo()['_meta']['toolweir/escalation']}/answer/"
    own = Caller(server.url, create_api_token(actor=OPERATOR, user=owner))
    own.post(address, {"grant": {"calls": 1}}, expect=403)
    reviewer.post(address, {"grant": {"calls": 1}})

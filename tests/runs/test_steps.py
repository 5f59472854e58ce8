import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core import serializers

from registry.models import RememberedReply, Run, RunEvent
from registry.outside import validator as asking
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.policy import publish, put
from tests.support.upstreams.fake import FakeUpstream, wait_until

REFUND = {
    "type": "object",
    "properties": {"order": {"type": "object", "properties": {"id": {"type": "integer"}}}, "why": {"type": "string"}},
    "required": ["order"],
}
GOOD = {"order": {"id": 7}}


@pytest.fixture
def validator(boss):
    """A webhook for the action `refund`. It gives `answer`, and keeps what it was `asked`."""
    with FakeUpstream() as fake:
        fake.asked, fake.answer = [], lambda: (200, {}, b'{"valid": true}')
        fake.intercept = lambda request: fake.asked.append(request.message) or fake.answer()
        put("actions", "refund", params=REFUND, validator=f"{fake.url}?secret=hush")
        publish()
        yield fake


@pytest.mark.both_databases
def test_a_hand_off_is_checked_against_its_schema_and_every_one_is_logged(boss):
    put("actions", "refund", params=REFUND)
    publish()
    run = boss.start(limits={"handoffs": 7})
    assert run.hand_off("refund", GOOD) == {"decision": "continue", "reason": "", "remaining": {"handoffs": 6}}
    for action, params, words in (
        ("refund", {"order": {"id": "seven"}}, "order.id"),
        ("refund", {}, "order"),
        ("refund", [1], "object"),
        ("refnud", GOOD, "Did you mean 'refund'"),
        ("clarify", {"parameter": " "}, "parameter"),
        ("refund", {**GOOD, "why": "\0\ud800"}, "surrogate"),
    ):
        answer = run.hand_off(action, params)
        assert (answer["decision"], words in answer["reason"]) == ("reject", True), answer
    assert run.hand_off("refund", GOOD)["decision"] == "stop"
    events = run.get(f"{run.path}events/?kind=handoff")["results"]
    assert [event["decision"] for event in events] == ["stop", *["reject"] * 6, "continue"]
    assert events[0]["details"] == {"from": "a", "to": "b", "params": GOOD}


def test_only_a_clear_yes_from_the_validator_lets_a_hand_off_through(boss, validator, settings):
    run = boss.start()
    assert run.hand_off("refund", GOOD, key="k") == run.hand_off("refund", GOOD, key="k")
    assert run.hand_off("refund", {})["decision"] == "reject"
    about = {"run": run.id, "root": run.id, "agent": "boss"}
    assert validator.asked == [about | {"from": "a", "to": "b", "action": "refund", "params": GOOD}]
    assert RunEvent.objects.filter(kind="handoff", decision="continue").count() == 1

    def reason():
        answer = run.hand_off("refund", GOOD)
        assert (answer["decision"], "hush" in answer["reason"]) == ("reject", False)
        return answer["reason"]

    for status, body, words in (
        (200, json.dumps({"valid": False, "fields": {"order.id": "Already paid."}}), "order.id: Already paid."),
        (200, '{"valid": "true"}', "did not answer"),
        (200, "OK", "did not answer"),
        (200, " " * 70_000, "more than 64,000 bytes"),
        (500, '{"valid": true}', "HTTP 500"),
    ):
        validator.answer = lambda status=status, body=body: (status, {}, body.encode())
        assert words in reason()
    validator.asked.clear()
    settings.LISTENS_ON_LOOPBACK = False
    assert "may not connect" in reason()
    settings.LISTENS_ON_LOOPBACK = True
    assert validator.asked == []
    validator.stop()
    assert "could not be reached" in reason()


def test_a_silent_validator_rejects_and_holds_nothing_up(boss, validator, monkeypatch):
    run, release = boss.start(), threading.Event()
    validator.answer = lambda: release.wait(60) and (200, {}, b'{"valid": true}')
    monkeypatch.setattr(asking, "TIMEOUT_SECONDS", 0.05)
    assert "did not answer within" in run.hand_off("refund", GOOD)["reason"]
    monkeypatch.setattr(asking, "TIMEOUT_SECONDS", 60)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(run.hand_off, "refund", GOOD, "slow")
        wait_until(lambda: any(asked["from"] == "slow" for asked in validator.asked))
        assert outcome_of(run.echo()) == "ok"
        run.post(f"{run.path}finish/")
        release.set()
        assert waiting.result()["decision"] == "stop"


@pytest.mark.both_databases
def test_concurrent_retries_count_once_and_no_token_is_stored_in_the_clear(boss):
    [started] = {json.dumps(it) for it in at_once(8, lambda _: boss.post("runs/", {"name": "n"}, key="k", expect=201))}
    run = boss.start(limits={"model_tokens": 100})
    children = at_once(8, lambda _: run.post(f"{run.path}children/", {}, key="k", expect=201))
    answers = at_once(8, lambda _: run.post(f"{run.path}usage/", {"model_tokens": 10}, key="k"))
    assert {answer["remaining"]["model_tokens"] for answer in answers} == {90}
    assert (Run.objects.count(), len({child["token"] for child in children})) == (3, 1)
    assert "another body" in run.post(f"{run.path}usage/", {"model_tokens": 11}, key="k", expect=409)["detail"]
    run.post(f"{run.path}usage/", {"model_tokens": 1}, key="k" * 256, expect=400)
    assert run.now()["used"]["model_tokens"] == 10

    run.post("runs/", {"name": "n"}, key="k", expect=403)
    stored = serializers.serialize(
        "json", [*RememberedReply.objects.all(), *Run.objects.all(), *RunEvent.objects.all()]
    )
    assert json.loads(started)["token"] not in stored
    assert children[0]["token"] not in stored


@pytest.mark.both_databases
def test_checkpoints_are_read_back_exactly_by_a_resumed_run_and_redacted_by_people(boss, reviewer):
    run = boss.start(limits={"calls": 0})
    state = {"z": [2**70, "\0\ud800é"], "password": "hunter2-hunter2"}
    run.checkpoint("plan", {"step": 1})
    run.fork().checkpoint("notes", None)
    run.echo()
    assert run.checkpoint("plan", state)["decision"] == "stop"
    resumed = boss.start(resumes=boss.start(resumes=run.id).id)
    saved = {it["name"]: it["state"] for it in resumed.now()["checkpoints"]}
    assert json.dumps(saved) == json.dumps({"notes": None, "plan": state})
    assert boss.start().now()["checkpoints"] == []
    assert "hunter2" not in json.dumps([reviewer.get(resumed.path), reviewer.get(f"{run.path}events/")])
    assert "hunter2" not in serializers.serialize("json", RunEvent.objects.all())


def test_a_profile_can_require_a_checkpoint_every_few_steps(under):
    run = under(checkpoint_every=2)
    assert (outcome_of(run.echo()), run.clarify()["decision"]) == ("ok", "continue")
    assert "checkpoint every 2 steps" in text_of(run.echo())
    assert run.clarify()["decision"] == "reject"
    assert run.post(f"{run.path}children/", {}, expect=409)["decision"] == "reject"
    run.checkpoint("so far", {})
    assert [outcome_of(run.echo(index)) for index in range(3)] == ["ok", "ok", "blocked"]


def test_a_b_a_b_trips_only_without_progress(under):
    put("actions", "review")
    run = under(loops={"ping_pong": {"mode": "enforce", "after": 4}})

    def bounce(count, params=lambda turn: {}):
        pairs = [("a", "b"), ("b", "a")]
        return [run.hand_off("review", params(turn), *pairs[turn % 2])["decision"] for turn in range(count)]

    assert set(bounce(8, lambda turn: {"draft": turn})) == {"continue"}
    for version in (1, 2):
        run.checkpoint("draft", version)
        assert bounce(2) == ["continue"] * 2
    run.checkpoint("draft", 2)
    assert bounce(2) == ["continue", "stop"]
    assert run.now()["stopped_by"] == "loop.ping_pong"


def test_a_loop_rule_only_observes_or_warns_until_it_is_enforced(boss, under):
    watched = boss.start()
    assert [(it["decision"], it["reason"]) for it in (watched.clarify() for _ in range(5))] == [("continue", "")] * 5
    assert Run.objects.get().incidents.get().rule == "loop.reclarify"
    warned = under(loops={"reclarify": {"mode": "warn", "after": 2}})
    assert [warned.clarify()["reason"] for _ in range(3)] == ["", "", "region has been asked about 3 times."]

"""The Python client, against a real server."""

import asyncio
import subprocess
import sys
from decimal import Decimal

import httpx2
import pytest

import toolweir_client
from registry.models import Call, Run, RunEvent
from registry.policy.limits.budgets import RunLimits
from tests.support.clients import sdk_client
from tests.support.policy import publish, put
from tests.support.processes import ROOT
from toolweir_client import Fallback, Limits, Rejected, RequestFailed, Stopped, ToolweirError, start_run


@pytest.fixture
def within(boss, monkeypatch):
    """`within(work)` gives what `work(run)` returns. `under` is the run's profile."""
    monkeypatch.setenv("TOOLWEIR_URL", boss.url)
    monkeypatch.setenv("TOOLWEIR_KEY", boss.token)
    monkeypatch.setattr(toolweir_client, "_RETRY_PAUSES", (0, 0))

    def play(work, under=None, **options):
        if under:
            put("profiles", "careful", **under)
            publish()

        async def main():
            async with start_run("chain", profile=under and "careful", **options) as run:
                return await work(run)

        return asyncio.run(main())

    return play


def answering(reviewer, **body):
    return lambda asked: reviewer.post(f"escalations/{asked.id}/answer/", body)


async def echo(run):
    async with sdk_client(run.mcp["url"], run.token) as client:
        result = await client.call_tool("notes_echo", {"text": "x"})
    return await run.check_result(result)


def test_a_child_spends_from_its_run_and_each_ends_with_its_block(within):
    async def work(run):
        async with run.child("analyst") as analyst:
            await echo(analyst)
            await analyst.report_usage(model_tokens=7, cost=Decimal("0.1"))
            await analyst.report_usage(cost=2e-05)
        assert (await analyst.status())["status"] == "finished"
        assert run.token not in repr(run)
        return await run.status()

    now = within(work, limits={"calls": 5, "cost": Decimal(1)})
    assert (now["status"], now["remaining"], now["used"]["model_tokens"]) == (
        "running",
        {"calls": 4, "cost": "0.89998"},
        7,
    )
    assert set(Run.objects.values_list("status", flat=True)) == {"finished"}


def test_a_run_is_finished_when_its_work_fails_or_is_cancelled(within):
    async def fail(run):
        raise KeyError("private")

    async def time_out(run):
        async with asyncio.timeout(None) as limit, run.child("slow"):
            limit.reschedule(0)
            await asyncio.sleep(60)

    for work, error in ((fail, KeyError), (time_out, TimeoutError)):
        with pytest.raises(error):
            within(work)
    reasons = list(Run.objects.order_by("pk").values_list("stop_reason", flat=True))
    assert reasons == ["Ended by KeyError.", "Ended by TimeoutError.", "Ended by CancelledError."]


def test_a_rejected_step_raises_and_the_run_goes_on(within):
    async def work(run):
        with pytest.raises(Rejected, match="no action 'refund'"):
            await run.hand_off("clerk", "refund")
        with pytest.raises(Rejected, match="fork"):
            async with run.child("one too many"):
                pass
        return await run.clarify("clerk", "region")

    assert within(work, limits={"forks": 0}) is None


def test_a_stopped_run_raises_and_can_still_save_its_work_for_the_next(within):
    async def work(run):
        await echo(run)
        for step in (lambda: echo(run), run.report_usage, run.wait):
            with pytest.raises(Stopped, match="call"):
                await step()
        await run.save_checkpoint("draft", {"page": 2})
        return run.id

    first = within(work, limits={"calls": 1})
    assert within(lambda run: run.checkpoints(), resumes=first) == {"draft": {"page": 2}}


def test_a_fallback_carries_its_value(within):
    with pytest.raises(Fallback) as raised:
        profile = {"limits": {"model_tokens": 5}, "on_trip": "fallback", "fallback": {"status": "gave_up"}}
        within(lambda run: run.report_usage(model_tokens=9), under=profile)
    assert raised.value.value == {"status": "gave_up"}


def test_agents_that_wait_together_are_announced_once_and_all_get_the_answer(within, reviewer):
    asked = []

    async def work(run):
        async def ask(name):
            async with run.child(name) as child:
                return await child.clarify(run, "region", "Which one?")

        asking = asyncio.gather(*map(ask, "abc"))
        while not asked:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await asyncio.to_thread(answering(reviewer, answer=0), asked[0])
        return await asking

    profile = {"limits": {"clarifications": 0}, "on_trip": "escalate"}
    assert within(work, under=profile, on_escalation=asked.append) == [0, 0, 0]
    assert len(asked) == 1 and asked[0].url in asked[0].reason


def test_an_asynchronous_function_is_told_of_an_escalation(within, reviewer):
    async def tell(asked):
        await asyncio.to_thread(answering(reviewer, answer="eu"), asked)

    profile = {"limits": {"clarifications": 0}, "on_trip": "escalate"}
    assert within(lambda run: run.clarify("clerk", "region"), under=profile, on_escalation=tell) == "eu"


def test_usage_that_pauses_the_run_counts_once(within, reviewer):
    async def work(run):
        await run.report_usage(model_tokens=9)
        return (await run.status())["remaining"]

    profile = {"limits": {"model_tokens": 5}, "on_trip": "escalate"}
    granting = answering(reviewer, grant={"model_tokens": 100})
    assert within(work, under=profile, on_escalation=granting) == {"model_tokens": 96}


def test_usage_falls_back_when_nobody_answers_its_pause(within, later):
    profile = {"limits": {"model_tokens": 5}, "on_trip": "escalate", "on_unanswered": "fallback", "fallback": "less"}
    with pytest.raises(Fallback) as raised:
        within(lambda run: run.report_usage(model_tokens=9), under=profile, on_escalation=lambda _: later(3601))
    assert raised.value.value == "less"


def test_a_call_that_met_a_pause_is_not_sent_again_and_the_model_is_told(within, reviewer):
    profile = {"limits": {"calls": 0}, "on_trip": "escalate"}
    result = within(echo, under=profile, on_escalation=answering(reviewer, grant={"calls": 1}))
    assert result.is_error and result.content[0].text.endswith("You may make the call again.]")
    assert Call.objects.count() == 1


def test_a_person_who_ends_the_run_stops_the_wait(within, reviewer):
    def end(asked):
        reviewer.post(f"escalations/{asked.id}/end/", {"reason": "Enough."})

    with pytest.raises(Stopped, match="Enough"):
        profile = {"limits": {"clarifications": 0}, "on_trip": "escalate"}
        within(lambda run: run.clarify("clerk", "region"), under=profile, on_escalation=end)


def test_a_request_whose_answer_was_lost_counts_once(within):
    seen = set()

    async def lose_each_first_answer(response):
        if (key := response.request.headers["Idempotency-Key"]) not in seen:
            seen.add(key)
            await response.aread()
            raise httpx2.ReadError("lost")

    headers = {"Connection": "close"}
    http = httpx2.AsyncClient(
        event_hooks={"response": [lose_each_first_answer]}, headers=headers, timeout=60, trust_env=False
    )
    within(lambda run: run.report_usage(model_tokens=9), http=http)
    assert (len(seen), Run.objects.count(), RunEvent.objects.filter(kind="usage").count()) == (3, 1, 1)


def test_a_mistake_is_named(within, boss):
    def unreachable(request):
        raise httpx2.ConnectError("refused")

    for options, error, message in [
        ({"limits": {"calls": -1}}, RequestFailed, "limits.calls"),
        ({"key": "twk_wrong"}, RequestFailed, "key|token|credential"),
        ({"key": " "}, ToolweirError, "Set TOOLWEIR_KEY"),
        ({"url": "localhost:8000"}, ToolweirError, "must start with http"),
        ({"url": "http://127.0.0.1:80o0"}, ToolweirError, "cannot be read. Invalid port"),
        ({"url": f"{boss.url}/elsewhere"}, RequestFailed, "Check the address"),
        ({"http": httpx2.AsyncClient(transport=httpx2.MockTransport(unreachable))}, RequestFailed, "Nothing answers"),
    ]:
        with pytest.raises(error, match=message):
            within(lambda run: run.wait(), **options)
    within(lambda run: run.wait(), url=f"{boss.url}/mcp/", key=f"{boss.token}\n")


def test_the_client_knows_every_limit():
    assert Limits.__annotations__.keys() == RunLimits.model_fields.keys()


def test_its_wheel_is_typed_and_imports_nothing_of_the_server(tmp_path):
    subprocess.run([ROOT / "scripts/uv", "build", "--quiet", "--wheel", "-o", tmp_path, ROOT / "client"], check=True)
    script = (
        "import sys, importlib.resources as files; sys.path.insert(0, sys.argv[1]); import toolweir_client as it;"
        "assert '.whl' in it.__file__ and (files.files(it) / 'py.typed').is_file();"
        "assert not {'django', 'console', 'registry', 'mcp'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, next(tmp_path.glob("*.whl"))], check=True)

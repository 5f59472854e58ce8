"""The clarification loop three times: with no run, with a question that was answered, and with one left for you."""

from contextlib import suppress

from console.sample import chain, setup
from console.sample.stage import Stage
from console.sample.tracker.sample_data import ADA
from registry.services.runs.escalations import answer_escalation

_PROFILE = {
    "description": "Asks a person once anything has been clarified three times.",
    "limits": {"calls": 40, "handoffs": 30, "forks": 10, "clarifications": 3, "cost": 0.5},
    "on_trip": "escalate",
    "answer_within": 7 * 86_400,
}
_MESSAGE = {"params": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}}


async def play(stage: Stage) -> None:
    note = "Have looping chains ask a person"
    await stage.edit(by=ADA, profiles={"ask-a-person": _PROFILE}, actions={"message": _MESSAGE}, note=note)
    key = await stage.add_agent("sample-orchestrator", "reader", "sample-dev", orchestrator=True)

    async def answer(question: chain.Json) -> bool:
        reviewer = await stage.run(setup.person, "sample-cleo")
        await stage.run(answer_escalation, actor=reviewer, escalation_id=question["id"], answer="WEB")
        return True

    async def leave(question: chain.Json) -> bool:
        return False

    async with stage.http(key, **{"X-Toolweir-Session": "A clarification loop with no run"}) as http:
        with suppress(chain.Stopped):
            await chain.work(http, key, run=None, on_question=leave, cap=8)
    async with stage.http(key) as http:
        run = {"name": "Report on open tasks", "profile": "ask-a-person"}
        await chain.work(http, key, run=run, on_question=answer)
        with suppress(chain.Stopped):
            await chain.work(http, key, run=run | {"name": "Report for the board"}, on_question=leave)

"""Gated calls: one approved, one rejected, and some left waiting. Their agents come back when a visitor approves."""

import asyncio
import json
import threading
from contextlib import suppress

from mcp_types import CallToolResult

from console.sample import setup
from console.sample.stage import Stage
from console.sample.tracker.sample_data import ADA
from registry.models import Approval, Call
from registry.selectors.approvals.context import obstacle
from registry.selectors.approvals.requests import pending_count, standing_as
from registry.services.approvals.decisions import approve_request, reject_request
from registry.services.identity.accounts import update_user

_AGENT = "sample-dev-cleaner"
_LOOK_EVERY_SECONDS = 1


async def play(stage: Stage) -> None:
    ada, cleo = await stage.run(setup.person, ADA), await stage.run(setup.person, "sample-cleo")
    await stage.run(update_user, actor=ada, username=ADA, groups=["admin", "finance"])
    await stage.run(update_user, actor=ada, username="sample-cleo", groups=["reviewer", "finance"])
    await stage.add_agent(_AGENT, "lead", "sample-dev")

    async with stage.session(_AGENT, "Clear out old drafts") as agent:
        drafts = (await agent.call("list_tasks", status="draft", limit=5))["tasks"]
        request = _request_of(await agent.result("tracker_delete_task", id=drafts[0]["id"]))
        await stage.run(approve_request, actor=cleo, approval_id=request, reason="Sample reason: a duplicate.")
        for _ in range(2):  # The second is a replay.
            await agent.call("delete_task", id=drafts[0]["id"])
        request = _request_of(await agent.result("tracker_delete_task", id=drafts[1]["id"]))
        await stage.run(reject_request, actor=cleo, approval_id=request, reason="Sample reason: Ben still needs it.")
        await agent.call("delete_task", id=drafts[1]["id"])

    async with stage.session(_AGENT, "Book the new build server") as agent:
        await agent.call("list_projects")
        note = "Sample expense: build server, see invoice \u202efdp.1042\u202c"
        request = _request_of(await agent.result("tracker_log_expense", project="OPS", amount=4200, note=note))
        await stage.run(approve_request, actor=cleo, approval_id=request, reason="Sample reason: it is in the plan.")
    await _ask_to_delete(stage)


def attend(stage: Stage) -> None:
    """For as long as the demo runs, the sample agents do what a real one is told to: call again once approved."""
    threading.Thread(target=_attend, args=[stage], name="sample-agents", daemon=True).start()


def _attend(stage: Stage) -> None:
    try:
        asyncio.run(_watch(stage))
    except Exception:
        if threading.main_thread().is_alive():  # Otherwise the demo is exiting, and takes no more work.
            raise


async def _watch(stage: Stage) -> None:
    retried: set[int] = set()
    async with asyncio.TaskGroup() as group:
        # Requests expire, so a demo that is started again on another day needs a new one.
        if not await stage.run(pending_count):
            group.create_task(_ask_if_still_able(stage))
        while True:
            for call in await stage.run(_approved_calls, stage, retried):
                retried.add(call.approval_id or 0)
                await _call_again(stage, call)
            await asyncio.sleep(_LOOK_EVERY_SECONDS)


def _approved_calls(stage: Stage, retried: set[int]) -> list[Call]:
    approved = Approval.objects.filter(standing_as(Approval.Status.APPROVED)).exclude(pk__in=retried)
    scripted = Call.objects.filter(kind=Call.Kind.CALL, run=None, session__client__startswith="sample-script")
    calls = scripted.filter(approval__in=approved, agent__name__in=setup.sample_keys(stage.folder))
    by_request = {call.approval: call for call in calls.select_related("agent", "session", "approval")}
    return [call for request, call in by_request.items() if request and not obstacle(request)]


async def _call_again(stage: Stage, call: Call) -> None:
    assert call.agent is not None
    with suppress(Exception):  # A visitor may have revoked the key this moment, or be stopping the demo.
        async with stage.session(call.agent.name, call.session.label) as agent:
            await agent.result(call.tool, **json.loads(call.arguments))


async def _ask_if_still_able(stage: Stage) -> None:
    with suppress(Exception):  # A visitor may have revoked the key, or changed the tools.
        await _ask_to_delete(stage)


async def _ask_to_delete(stage: Stage) -> None:
    async with stage.session(_AGENT, "Delete a task that was filed twice") as agent:
        task = (await agent.call("list_tasks", project="APP", status="open", limit=5))["tasks"][-1]
        await agent.call("get_task", id=task["id"])
        await agent.call("delete_task", id=task["id"])


def _request_of(result: CallToolResult) -> int:
    return int((result.meta or {})["toolweir/approval"])

"""Questions that cost many calls, the findings that say why, and the same questions after their fixes."""

import json
from datetime import UTC, datetime, timedelta

from mcp_types import TextContent

from console.sample.setup import person
from console.sample.stage import Conversation, Stage
from console.sample.tracker.sample_data import ADA, stamp, start_of_week
from registry.policy.text.jsontext import Json
from registry.selectors.findings.findings import diagnoses, findings
from registry.services.findings.analysis import analyze_now
from registry.services.findings.decisions import draft_fix
from registry.services.identity.identities import set_identity

_AGENT = "sample-ada-assistant"


async def play(stage: Stage) -> None:
    end = start_of_week(datetime.now(UTC))
    since, before = stamp(end - timedelta(weeks=1)), stamp(end)
    async with stage.session(_AGENT, "What did I finish last week?") as agent:
        slow = await _the_long_way(agent, since, before)
    async with stage.session("sample-cleo-planner", "Who is working on what?") as agent:
        busy = await _person_by_person(agent)
    composite = await stage.run(_fix)
    await stage.edit(by=ADA, note="Let the task list say who closed a task, and list each person's tasks in one call")
    async with stage.session(_AGENT, "What did I finish last week? (after the fix)") as agent:
        found = await agent.call(
            "list_tasks", status="closed", closed_by="me", closed_since=since, closed_before=before
        )
    if {task["id"] for task in found["rows"]} != slow:
        raise ValueError("The fixed list gave another answer than the long way.")

    async with stage.session("sample-cleo-planner", "Who is working on what? (after the fix)") as agent:
        narrowed = composite["arguments"] | {"fields": ["username", "tasks.tasks.title"]}
        rows = (await agent.result(composite["name"], **narrowed)).structured_content["rows"]
    if {row["username"]: [task["title"] for task in row["tasks"]["tasks"]] for row in rows} != busy:
        raise ValueError("The composite tool gave another answer than the long way.")

    # This one is left for the visitor to fix.
    async with stage.session("sample-cleo-planner", "Summarise the work in progress") as agent:
        for task in (await agent.call("search_tasks", query="timeout"))["tasks"]:
            await agent.call("get_task", id=task["id"])
    await stage.run(lambda: analyze_now(actor=person(ADA)))


async def _the_long_way(agent: Conversation, since: str, before: str) -> set[int]:
    """The list cannot say who closed a task or when, so every candidate costs a call."""
    finished, offset = set(), 0
    while offset is not None:
        page = await agent.call("list_tasks", status="closed", limit=50, offset=offset)
        offset = page["nextOffset"]
        for task in (task for task in page["tasks"] if task["updatedAt"] >= since):
            events = (await agent.call("get_task_history", id=task["id"]))["events"]
            if any(it["action"] == "closed" and it["actor"] == ADA and since <= it["at"] < before for it in events):
                finished.add(task["id"])
    return finished


async def _person_by_person(agent: Conversation) -> dict[str, list[str]]:
    (listing,) = (await agent.result("tracker_list_users")).content
    assert isinstance(listing, TextContent)
    busy = {}
    for user in json.loads(listing.text):
        page = await agent.call("list_tasks", assignee=user["username"], status="in_progress")
        busy[user["username"]] = [task["title"] for task in page["tasks"]]
    return busy


def _fix() -> Json:
    """Adopts both proposed fixes, an expansion and a composite tool, and returns the call of the composite."""
    ada = person(ADA)
    assert ada.user
    analyze_now(actor=ada)
    found = {it.keys[1]: it for it in diagnoses(findings(kind="n_plus_one"))}
    for key in ("tracker/get_task_history", "tracker/list_tasks"):
        draft_fix(actor=ada, finding_id=found[key].finding.pk)
    set_identity(actor=ada, user=ada.user, upstream="tracker", handle=ADA, name="Sample Ada")
    return found["tracker/list_tasks"].call or {}

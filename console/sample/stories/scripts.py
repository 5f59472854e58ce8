"""A composite for a question that the tracker has no tool for, and an agent that writes its own script for another."""

from console.sample.stage import Stage

_AGENT = "sample-analyst-bot"
_WORKLOAD = {
    "description": "Counts each member's open tasks in one call, busiest first. Use it to see who has time.",
    "parameters": {"project": {"type": "string", "description": "A project's key, for that alone.", "default": None}},
    "uses": ["tracker/list_users", "tracker/list_tasks"],
    "script": """\
import asyncio

async def load_of(member):
    asked = {"assignee": member["username"], "status": "open", "project": project}
    page = await call("tracker/list_tasks", given(asked) | {"limit": 100})
    return {"member": member["username"], "open": page["total"]}

members = read_rows(await call("tracker/list_users"), ["username"])
loads = await asyncio.gather(*[load_of(member) for member in members])
{"members": sorted(loads, key=lambda load: -load["open"])}
""",
}
_OWN_SCRIPT = """\
page = await call("tracker_list_tasks", {"status": "open", "limit": 100})
{"unassigned": [task["id"] for task in page["tasks"] if not task["assignee"]]}
"""


async def play(stage: Stage) -> None:
    await stage.edit(
        by="sample-ada",
        note="Answer who has time in one call, and let analysts run scripts",
        composites={"team_workload": _WORKLOAD},
        roles={"analyst": {"description": "Reads, by script too.", "allow": ["*:read"], "scripts": True}},
    )
    await stage.add_agent(_AGENT, "analyst", "sample-dev")
    async with stage.session(_AGENT, "Who has time for the tasks that nobody has?") as agent:
        results = [await agent.result("team_workload"), await agent.result("toolweir_run_script", code=_OWN_SCRIPT)]
    if failed := next((result for result in results if result.is_error), None):
        raise ValueError(f"A script failed: {failed.content}")

"""An agent reads a task's comments and the expenses, and its next comment then waits for a person."""

from console.sample.stage import Stage

_AGENT = "sample-support-bot"
_RULE = {
    "tools": ["tracker/add_comment"],
    "roles": ["support"],
    "after": ["tracker/get_task | tracker/get_task_history", "tracker/list_expenses*"],
    "action": "confirm",
    "message": "Anyone can write in a task, and anyone can read the comments.",
}
_ROLE = {"description": "Answers in tasks, and may see expenses.", "allow": ["*:read", "*:write", "expenses:view"]}


async def play(stage: Stage) -> None:
    await stage.edit(
        by="sample-ada",
        note="Hold comments of an agent that has read both tasks and expenses",
        roles={"support": _ROLE},
        rules={"no-comments-after-expenses": _RULE},
    )
    await stage.add_agent(_AGENT, "support", "sample-dev")
    async with stage.session(_AGENT, "Answer the newest task") as agent:
        task = (await agent.call("list_tasks", limit=1))["tasks"][0]
        await agent.call("get_task_history", id=task["id"])
        await agent.call("list_expenses", project=task["project"])
    async with stage.session(_AGENT, "Post what the project has cost") as agent:
        result = await agent.result("tracker_add_comment", id=task["id"], text="Sample: the project's expenses so far.")
    if (result.meta or {}).get("toolweir/rule") != "no-comments-after-expenses":
        raise ValueError(f"The comment was not held: {result.content}")

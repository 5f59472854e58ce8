"""A budget that holds, and a loop that nothing stops yet."""

from console.sample.stage import Stage

_AGENT = "sample-digest-bot"


async def play(stage: Stage) -> None:
    await stage.add_agent(_AGENT, "reader", "sample-dev")
    await stage.edit(
        by="sample-ada",
        note="Put budgets on agents",
        roles={
            "contributor": {
                "budget": [{"calls": 1000, "per": "hour"}, {"writes": 500, "cost": 25, "per": "day", "shared": True}],
                "loops": {"error": "warn"},
            }
        },
        agents={_AGENT: {"budget": {"cost": "0.10", "per": "day"}}},
    )
    async with stage.session(_AGENT, "Wait for a new project") as agent:
        for _ in range(7):
            await agent.call("list_projects")
    async with stage.session(_AGENT, "Gather the daily digest") as agent:
        for query in ("checkout", "login", "invoice", "backup", "search", "export", "mobile"):
            await agent.call("search_tasks", query=query, limit=3)

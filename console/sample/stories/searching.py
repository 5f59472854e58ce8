"""An agent that searches for its tools, so that the log has examples and a selection case to suggest."""

from console.sample.stage import Stage
from registry.models import Session
from registry.policy.text.jsontext import Json
from registry.services.quality.tallies import count_sessions

_AGENT = "sample-search-bot"
_SEARCHES: dict[str, dict[str, Json]] = {
    "who are the members of the team": {"list_users": {}},
    "кто менял задачу": {"get_task_history": {"id": 12}},
    "find the task about vouchers": {"get_task": {"id": "voucher"}, "search_tasks": {"query": "voucher"}},
}


async def play(stage: Stage) -> None:
    role = {"description": "Reads, and searches for its tools.", "allow": ["tracker:read"]}
    await stage.edit(
        by="sample-ada",
        note="Let a broad reader search for its tools, and serve it compact definitions",
        roles={"seeker": role | {"discovery": "search", "compact": True}},
    )
    await stage.add_agent(_AGENT, "seeker", "sample-dev")
    async with stage.session(_AGENT, "Who is there, and who touched task 12?") as agent:
        for query, calls in _SEARCHES.items():
            await agent.result("toolweir_search_tools", query=query)
            for tool, arguments in calls.items():
                await agent.result("toolweir_call_read", name=f"tracker_{tool}", arguments=arguments)
    await stage.run(lambda: count_sessions(Session.objects.filter(role="seeker")))

"""Delivery has run the tracker from the start. Support is handed the office, and asks delivery for two of its tools."""

from console.sample.setup import person
from console.sample.stage import Stage
from console.sample.tracker.sample_data import ADA
from registry.selectors.teams.owners import team_names
from registry.services.identity.accounts import create_user
from registry.services.teams.requests import ask_for_access, decide_access

_ROLE = "office-assistant"
_PEOPLE = {
    "sample-eva": "delivery:admin",
    "sample-finn": "delivery:editor",
    "sample-gus": "support:admin",
    "sample-hana": "support:editor",
}
_SUPPORT = {
    "description": "Sample team. Answers customers, and runs the office.",
    "upstreams": ["office"],
    "roles": [_ROLE, "researcher"],
    "budget": {"cost": 20, "per": "month"},
}


async def play(stage: Stage) -> None:
    if "delivery" not in await stage.run(team_names):
        return  # This demo is from before teams, and its visitor's roles must keep their tools.
    prices = {"office/query": {"cost": "0.25"}}
    await stage.edit(by=ADA, note="Hand the office to support", teams={"support": _SUPPORT}, tools=prices)
    await stage.run(_add_people_and_ask)
    async with stage.session("sample-office-bot", "File what a customer reported") as agent:
        await agent.result("office_query", sql="select count(*) from orders")
        await agent.call("search_tasks", query="refund", limit=5)
        if not await agent.call("create_task", project="WEB", title="Sample bug: a refund is shown twice"):
            raise ValueError("The tool that was granted did not work.")


def _add_people_and_ask() -> None:
    ada = person(ADA)
    for name, membership in _PEOPLE.items():
        create_user(actor=ada, username=name, groups=[], teams=[membership], email=f"{name}@example.com")
    hana, reason = person("sample-hana"), "Sample reason: to file what customers report, during the sale."
    request = ask_for_access(actor=hana, role=_ROLE, tool="tracker/submit_task", reason=reason, seconds=30 * 86_400)
    decide_access(actor=person("sample-eva"), pk=request.pk, approves=True, seconds=7 * 86_400)
    reason = "Sample reason: to add what the customer says next."
    ask_for_access(actor=hana, role=_ROLE, tool="tracker/add_comment", reason=reason, seconds=7 * 86_400)

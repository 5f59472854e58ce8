"""The tracker's handbook and prompts are turned on. Readers are kept from one page, and another is masked."""

from contextlib import suppress

from mcp import MCPError

from console.sample.stage import Stage
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Actor
from registry.services.upstreams.editing import save_upstream

_AGENT = "sample-handbook-bot"
_HANDBOOK = "toolweir://tracker/handbook://pages"


async def play(stage: Stage) -> None:
    await stage.add_agent(_AGENT, "reader", "sample-dev")
    await stage.run(_turn_on)
    denied = await stage.run(lambda: draft_snapshot().roles["reader"].deny)
    await stage.edit(
        by="sample-ada",
        note="Serve the tracker's prompts and handbook, with its contacts masked",
        roles={"reader": {"deny": [*denied, "tracker/resources/handbook://pages/expenses"]}},
        rules={"mask-the-handbook": {"tools": ["tracker/resources"], "mask": ["secret", "email", "phone"]}},
    )
    async with stage.session(_AGENT, "Read the handbook") as agent:
        await agent.client.get_prompt("tracker_triage", {"project": "web"})
        await agent.client.read_resource(f"{_HANDBOOK}/workflow")
        await agent.client.read_resource(f"{_HANDBOOK}/on-call")
        with suppress(MCPError):
            await agent.client.read_resource(f"{_HANDBOOK}/expenses")


def _turn_on() -> None:
    body = {**draft_snapshot().require("upstreams", "tracker"), "resources": True, "prompts": True}
    save_upstream(actor=Actor.operator(), name="tracker", body=body)

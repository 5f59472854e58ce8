"""An agent reads a stranger's page and a private file, and in its next session its mail waits for a person."""

from console.sample.stage import Stage

_AGENT, _NAME = "sample-research-bot", "no-mail-after-the-web"
_RULE = {
    "tools": ["office/send_mail"],
    "roles": ["researcher"],
    "after": ["office/fetch_page", "office/read_file | office/query"],
    "action": "confirm",
}


async def play(stage: Stage) -> None:
    await stage.edit(
        by="sample-ada",
        note="Hold the mail of an agent that has read both the web and our files",
        roles={"researcher": {"description": "Reads the web and our files, and reports.", "allow": ["office:use"]}},
        rules={_NAME: _RULE},
    )
    await stage.add_agent(_AGENT, "researcher", "sample-dev")
    async with stage.session(_AGENT, "Compare our forecast with the market") as agent:
        await agent.result("office_send_mail", to=["sample-dev@example.com"], text="Sample: I have started.")
        await agent.result("office_fetch_page", url="https://example.org/market")
        await agent.result("office_read_file", path="/srv/finance/forecast.md")
    async with stage.session(_AGENT, "Send the comparison") as agent:
        result = await agent.result("office_send_mail", to=["sample-analyst@example.org"], text="Sample: our forecast.")
    if (result.meta or {}).get("toolweir/rule") != _NAME:
        raise ValueError(f"The mail was not held: {result.content}")

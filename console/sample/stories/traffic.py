"""A day of ordinary work by the sample agents, mistakes included."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from mcp import MCPError

from console.sample.setup import block_agent
from console.sample.stage import Stage


async def play(stage: Stage) -> None:
    for conversation in (_weekly_report, _stuck_script, _file_a_bug, _tidy_up):
        await conversation(stage)


async def _file_a_bug(stage: Stage) -> None:
    title = "Sample bug: the checkout forgets the voucher"
    async with stage.session("sample-ben-editor", "File a bug about the checkout", mode="legacy") as agent:
        await agent.call("search_tasks", query="checkout", limit=5)
        await agent.call("create_task", project="WEB", summary=title)
        await agent.call("create_task", project="website", title=title)
        await agent.call("list_projects")
        task = await agent.call("create_task", project="WEB", title=title)
        await agent.call("update_task", id=task["id"], priority="high", assignee="sample-ben")
        await agent.call("add_comment", id=task["id"], text="Sample comment: it happens only after signing in.")


async def _weekly_report(stage: Stage) -> None:
    async with stage.session("sample-report-bot", "Write the weekly report") as agent:
        await agent.call("list_projects")
        for project in ("WEB", "APP", "OPS"):
            page = await agent.call("list_tasks", project=project, status="in_progress")
        # For a reader, this tool does not exist.
        with suppress(MCPError):
            await agent.call("close_task", id=page["tasks"][0]["id"])


async def _tidy_up(stage: Stage) -> None:
    cutoff = str((datetime.now(UTC) - timedelta(weeks=2)).date())
    async with stage.session("sample-cleo-planner", "Tidy up the operations board") as agent:
        page = await agent.call("list_tasks", project="OPS", status="open", limit=10)
        await agent.call("close_task", id=page["tasks"][0]["id"])
        await agent.call("preview_bulk_delete", project="OPS", updated_before=cutoff)
        await agent.call("bulk_delete_tasks", project="OPS", updated_before=cutoff)
        await agent.call("log_expense", project="OPS", amount=49.9, note="Sample expense: archive storage")


async def _stuck_script(stage: Stage) -> None:
    async with stage.session("sample-dev-script", "Watch task 404") as agent:
        await agent.call("list_tasks", limit=100)
        for _ in range(5):
            await agent.call("get_task", id=404)
        await stage.run(block_agent, "sample-dev-script", "It keeps asking for a task that does not exist.")
        await agent.call("get_task", id=404)

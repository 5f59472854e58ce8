"""Scripted agents for the demo. Their calls go through /mcp on the SDK's client, like anyone's."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

from console.sample.setup import block_agent
from console.sample.tracker.sample_data import ADA, stamp, start_of_week


class Conversation:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def call(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """The structured result; empty when there is none, as after an error or a refusal."""
        result = await self._client.call_tool(f"tracker_{tool}", arguments)
        return dict(result.structured_content or {})


class Script:
    def __init__(self, url: str, keys: Mapping[str, str]) -> None:
        self._url, self._keys = url, keys

    async def play(self) -> None:
        await self._weekly_report()
        await self._stuck_script()
        await self._file_a_bug()
        await self._tidy_up()
        await self._what_did_i_finish()

    @asynccontextmanager
    async def _session(self, agent: str, label: str, mode: str = "auto") -> AsyncIterator[Conversation]:
        headers = {"Authorization": f"Bearer {self._keys[agent]}", "X-Toolweir-Session": label}
        # The address is this machine's, so no proxy from the environment may stand in between.
        async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
            transport = streamable_http_client(self._url, http_client=http)
            info = Implementation(name="sample-script", version="1")
            async with Client(transport, client_info=info, mode=mode) as client:
                yield Conversation(client)

    async def _what_did_i_finish(self) -> None:
        """The list cannot say who closed a task or when, so one question costs a call for every candidate."""
        since = stamp(start_of_week(datetime.now(UTC)) - timedelta(weeks=1))
        async with self._session("sample-ada-assistant", "What did I finish last week?") as agent:
            await agent.call("list_users")
            page = await agent.call("list_tasks", status="closed", assignee=ADA, limit=50)
            for task in page["tasks"]:
                if task["updatedAt"] >= since:
                    await agent.call("get_task_history", id=task["id"])

    async def _file_a_bug(self) -> None:
        title = "Sample bug: the checkout forgets the voucher"
        async with self._session("sample-ben-editor", "File a bug about the checkout", mode="legacy") as agent:
            await agent.call("search_tasks", query="checkout", limit=5)
            await agent.call("create_task", project="WEB", summary=title)
            await agent.call("create_task", project="website", title=title)
            await agent.call("list_projects")
            task = await agent.call("create_task", project="WEB", title=title)
            await agent.call("update_task", id=task["id"], priority="high", assignee="sample-ben")
            await agent.call("add_comment", id=task["id"], text="Sample comment: it happens only after signing in.")

    async def _weekly_report(self) -> None:
        async with self._session("sample-report-bot", "Write the weekly report") as agent:
            await agent.call("list_projects")
            for project in ("WEB", "APP", "OPS"):
                page = await agent.call("list_tasks", project=project, status="in_progress")
            # For a reader, this tool does not exist.
            with suppress(MCPError):
                await agent.call("close_task", id=page["tasks"][0]["id"])

    async def _tidy_up(self) -> None:
        cutoff = str((datetime.now(UTC) - timedelta(weeks=2)).date())
        async with self._session("sample-cleo-planner", "Tidy up the operations board") as agent:
            page = await agent.call("list_tasks", project="OPS", status="open", limit=10)
            await agent.call("close_task", id=page["tasks"][0]["id"])
            await agent.call("preview_bulk_delete", project="OPS", updated_before=cutoff)
            await agent.call("bulk_delete_tasks", project="OPS", updated_before=cutoff)
            await agent.call("log_expense", project="OPS", amount=49.9, note="Sample expense: archive storage")

    async def _stuck_script(self) -> None:
        async with self._session("sample-dev-script", "Watch task 404") as agent:
            await agent.call("list_tasks", limit=100)
            for _ in range(5):
                await agent.call("get_task", id=404)
            await asyncio.to_thread(block_agent, "sample-dev-script", "It keeps asking for a task that does not exist.")
            await agent.call("get_task", id=404)

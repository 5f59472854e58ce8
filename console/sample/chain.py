"""Three scripted agents in a clarification loop. They use only /mcp and the run routes; no model is involved.

The analyst must report on "the project" and asks the planner which. The planner passes that to the researcher, who
forks a helper and answers vaguely. So the analyst asks again.
"""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

Json = dict[str, Any]
OnQuestion = Callable[[Json], Awaitable[bool]]
"""Given the escalation, says whether to wait for its answer."""

CAP = 12
_QUESTIONS = ("Which project is the report about?", "Do you mean WEB, APP or OPS?", "I still need the project's key.")
_REPLIES = ("The usual one.", "The one from last time.", "Whichever matters most.")


class Stopped(Exception):
    """The chain may not go on."""


@dataclass(frozen=True)
class Member:
    """One agent. Outside a run it has only a key, and nothing watches what it passes to the others."""

    http: httpx2.AsyncClient
    name: str
    token: str
    run_id: int | None = None

    async def call(self, tool: str, **arguments: Any) -> Json:
        self.http.headers["Authorization"] = f"Bearer {self.token}"  # The agents take turns on one client.
        async with Client(streamable_http_client(str(self.http.base_url.join("mcp")), http_client=self.http)) as mcp:
            result = await mcp.call_tool(f"tracker_{tool}", arguments)
        if result.is_error:
            raise Stopped(" ".join(getattr(block, "text", "") for block in result.content))
        return dict(result.structured_content or {})

    async def request(self, method: str, path: str, body: Json | None = None) -> Json:
        headers = {"Authorization": f"Bearer {self.token}", "Idempotency-Key": str(uuid.uuid4())}
        response = await self.http.request(method, f"api/v1/runs/{path}", json=body, headers=headers)
        if response.is_error:
            raise Stopped(response.json()["detail"])
        return dict(response.json())

    async def tell(self, route: str, **body: Any) -> Json:
        return await self.request("POST", f"{self.run_id}/{route}/", body) if self.run_id else {"decision": "continue"}

    async def fork(self, name: str) -> "Member":
        child = await self.tell("children", name=name)
        return replace(self, name=name, token=child.get("token", self.token), run_id=child.get("id"))

    async def hand_off(self, to: "Member", action: str, **params: Any) -> Json:
        await self.tell("usage", model_tokens=1200, cost="0.012")  # Made up: what a model's turn might cost.
        decision = await self.tell("handoffs", **{"from": self.name, "to": to.name, "action": action, "params": params})
        if decision["decision"] in ("reject", "stop"):
            raise Stopped(decision["reason"])
        return decision


async def work(
    http: httpx2.AsyncClient,
    key: str,
    *,
    run: Json | None,
    on_question: OnQuestion,
    cap: int = CAP,
) -> None:
    """`run` is the body that starts a run; with None, the chain works without one."""
    planner = Member(http, "planner", key)
    if run is not None:
        started = await planner.request("POST", "", run)
        planner = replace(planner, token=started["token"], run_id=started["id"])
    analyst, researcher = await planner.fork("analyst"), await planner.fork("researcher")
    await planner.tell("checkpoints", name="plan", state={"task": "Report on the project's open tasks"})

    for turn in range(cap):
        await analyst.call("list_projects")
        question = _QUESTIONS[turn % len(_QUESTIONS)]
        decision = await analyst.hand_off(planner, "clarify", parameter="project", question=question)
        if decision["decision"] == "escalate":
            return await _report(planner, analyst, await _answer(analyst, on_question))
        if decision["decision"] == "fallback":
            return await _report(planner, analyst, decision["value"])
        await planner.hand_off(researcher, "message", text="Find out which project is meant.")
        helper = await researcher.fork(f"helper {turn + 1}")
        await helper.call("search_tasks", query="report", limit=5)
        await helper.tell("finish")
        reply = _REPLIES[turn % len(_REPLIES)]
        await researcher.hand_off(analyst, "message", text=reply)
    await planner.tell("finish")
    raise Stopped(f"Gave up at the script's own cap of {cap} rounds, with no report.")


async def _answer(analyst: Member, on_question: OnQuestion) -> Any:
    now = await analyst.request("GET", f"{analyst.run_id}/")
    if not await on_question(now["escalation"]):
        raise Stopped("The question is left waiting.")
    while now["decision"] == "escalate":
        now = await analyst.request("GET", f"{analyst.run_id}/?wait=30")
    if "project" not in now["answers"]:
        raise Stopped(now["reason"] or "The run may go on, but nobody said which project.")
    return now["answers"]["project"]


async def _report(planner: Member, analyst: Member, project: Any) -> None:
    tasks = (await analyst.call("list_tasks", project=project, status="open", limit=100))["tasks"]
    await analyst.tell("checkpoints", name="report", state={"project": project, "open_tasks": len(tasks)})
    await planner.tell("finish")

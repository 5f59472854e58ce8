"""Three LangGraph agents under one budget. The model is scripted, so no API key is needed.

Set up as docs/runs.md says. In an environment of its own: pip install ./client langchain langchain-mcp-adapters
"""

import asyncio
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import after_model
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.graph import END, START, MessagesState, StateGraph

from toolweir_client import Run, ToolweirError, start_run

AGENTS = ["planner", "researcher", "writer"]
SCRIPTS = {
    "planner": ("tracker_list_projects", {}, "Report on WEB."),
    "researcher": ("tracker_list_tasks", {"project": "WEB", "status": "open", "limit": 3}, "I have WEB's tasks."),
    "writer": ("tracker_search_tasks", {"query": "report", "limit": 3}, "The report is written."),
}


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def model_for(name: str):
    """Return your real model here. This one calls a tool and answers, with made-up usage."""
    tool, arguments, answer = SCRIPTS[name]
    usage = {"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}
    call = AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": name}], usage_metadata=usage)
    return ScriptedModel(responses=[call, AIMessage(answer, usage_metadata=usage)])


def node(run: Run, name: str, following: str):
    async def work(state: MessagesState):
        async with run.child(name, limits={"calls": 5}) as me:

            @after_model
            async def report_usage(state, runtime):
                await me.report_usage(model_tokens=state["messages"][-1].usage_metadata["total_tokens"])

            async def check_result(request, handler):
                return await me.check_result(await handler(request))

            mcp = MultiServerMCPClient({"toolweir": {"transport": "http", **me.mcp}}, tool_interceptors=[check_result])
            agent = create_agent(model_for(name), await mcp.get_tools(), middleware=[report_usage])
            state = await agent.ainvoke(state)
            if following != END:
                await me.hand_off(following, "message", {"text": state["messages"][-1].text})
            return state

    return work


async def main() -> None:
    async with start_run("LangGraph report", profile="ask-a-person", limits={"model_tokens": 20_000}) as run:
        graph = StateGraph(MessagesState).add_edge(START, AGENTS[0])
        for name, following in zip(AGENTS, [*AGENTS[1:], END], strict=True):
            graph.add_node(name, node(run, name, following)).add_edge(name, following)
        state = await graph.compile().ainvoke({"messages": [("user", "Report on the open tasks.")]})
        for message in state["messages"]:
            print(f"{message.type}: {message.text[:300]}")
        print("Used:", (await run.status())["used"])


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except ToolweirError as why:
        sys.exit(str(why))

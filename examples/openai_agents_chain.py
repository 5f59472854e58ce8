"""Two agents of the OpenAI Agents SDK under one budget. The model is scripted, so no API key is needed.

Set up as docs/runs.md says. In an environment of its own: pip install ./client openai-agents
"""

import asyncio
import sys

from agents import Agent, AgentHooks, AgentsException, RunConfig, Runner, Usage
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ScriptedModel, assistant_message, function_call

from toolweir_client import Run, ToolweirError, start_run

SCRIPTS = {
    "planner": [
        function_call("tracker_list_projects", {}, call_id="1"),
        function_call("transfer_to_writer", {}, call_id="2"),
    ],
    "writer": [
        function_call("tracker_list_tasks", {"project": "WEB", "status": "open", "limit": 3}, call_id="3"),
        assistant_message("The report is written."),
    ],
}


def model_for(name: str):
    """Return your real model here. This one follows its script, with made-up usage."""
    usage = Usage(requests=1, input_tokens=900, output_tokens=100, total_tokens=1000)
    return ScriptedModel([[step] for step in SCRIPTS[name]], default_usage=usage)


class Tools(MCPServerStreamableHttp):
    def __init__(self, run: Run):
        # The SDK's 5 seconds would end a call that waits for approval, and by default it hands errors to the model.
        super().__init__(run.mcp, client_session_timeout_seconds=120, failure_error_function=None)
        self.run = run

    async def call_tool(self, *arguments, **options):
        return await self.run.check_result(await super().call_tool(*arguments, **options))


class Reporting(AgentHooks):
    def __init__(self, run: Run):
        self.run = run

    async def on_llm_end(self, context, agent, response):
        await self.run.report_usage(model_tokens=response.usage.total_tokens)

    async def on_handoff(self, context, agent, source):
        await self.run.hand_off(agent.name, "message", {"text": f"{source.name} hands over."})


def agent_for(tools: Tools, **options) -> Agent:
    run = tools.run
    return Agent(run.name, model=model_for(run.name), mcp_servers=[tools], hooks=Reporting(run), **options)


async def main() -> None:
    async with (
        start_run("Agents SDK report", profile="ask-a-person", limits={"model_tokens": 20_000}) as run,
        run.child("planner", limits={"calls": 5}) as planner,
        run.child("writer", limits={"calls": 5}) as writer,
        Tools(planner) as planners_tools,
        Tools(writer) as writers_tools,
    ):
        first = agent_for(planners_tools, handoffs=[agent_for(writers_tools)])
        result = await Runner.run(first, "Report on the open tasks.", run_config=RunConfig(tracing_disabled=True))
        for item in result.new_items:
            if item.type == "tool_call_output_item":
                print(f"tool: {str(item.output)[:300]}")
        print(f"{result.last_agent.name}: {result.final_output}")
        print("Used:", (await run.status())["used"])


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except (ToolweirError, AgentsException) as why:  # The SDK wraps what a tool call raises.
        sys.exit(str(why))

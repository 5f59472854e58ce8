"""Three scripted agents caught in a clarification loop. No model is involved.

The analyst must report on "the project" and asks the planner which. The planner passes that to the researcher, who
answers vaguely. So the analyst asks again.

Set up as docs/runs.md says, with an orchestrator's key in TOOLWEIR_KEY. Then:

    python examples/clarification_loop.py --no-run      goes on to the script's own cap
    python examples/clarification_loop.py               asks a person after three rounds, and finishes
"""

import argparse
import asyncio
import itertools
import os
import sys
from functools import partial

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from toolweir_client import Escalation, ToolweirError, start_run

CAP = 12
GAVE_UP = f"Gave up at the script's own cap of {CAP} rounds, with no report."
QUESTIONS = ("Which project is the report about?", "Do you mean WEB, APP or OPS?", "I still need the project's key.")
REPLIES = ("The usual one.", "The one from last time.", "Whichever matters most.")

say = partial(print, flush=True)


async def call(mcp, tool: str, **arguments):
    async with (
        httpx2.AsyncClient(headers=mcp["headers"], timeout=60, trust_env=False) as http,
        Client(streamable_http_client(mcp["url"], http_client=http)) as client,
    ):
        result = await client.call_tool(f"tracker_{tool}", arguments)
    if result.is_error:
        raise ToolweirError(result.content[0].text)
    return result.structured_content


def rounds():
    for turn, (question, reply) in zip(range(CAP), itertools.cycle(zip(QUESTIONS, REPLIES, strict=True))):
        say(f"{turn + 1:>2}. analyst: {question}")
        yield question, reply
        say(f"    researcher: {reply}")


async def unwatched(url: str, key: str) -> None:
    async with httpx2.AsyncClient(trust_env=False) as http:
        await http.get(f"{url}/healthz")
    mcp = {"url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {key}"}}
    for _ in rounds():
        await call(mcp, "list_projects")
        await call(mcp, "search_tasks", query="report", limit=5)
    raise ToolweirError(GAVE_UP)


def announce(escalation: Escalation) -> None:
    say(f"    Toolweir: {escalation.reason}\n    Waiting. Answer WEB, APP or OPS there.")


async def in_a_run(url: str, key: str) -> None:
    async with (
        start_run("Report on open tasks", profile="ask-a-person", url=url, key=key, on_escalation=announce) as run,
        run.child("analyst") as analyst,
        run.child("researcher") as researcher,
    ):
        for question, reply in rounds():
            await call(analyst.mcp, "list_projects")
            await analyst.report_usage(model_tokens=1200, cost="0.012")  # Made up: what a model's turn might cost.
            if (project := await analyst.clarify("planner", "project", question)) is not None:
                found = await call(analyst.mcp, "list_tasks", project=project, status="open", limit=100)
                await analyst.save_checkpoint("report", {"project": project, "open_tasks": len(found["tasks"])})
                return say(f"Finished: {project} has {len(found['tasks'])} open tasks.")
            await run.hand_off(researcher, "message", {"text": "Find out which project is meant."})
            await call(researcher.mcp, "search_tasks", query="report", limit=5)
            await researcher.hand_off(analyst, "message", {"text": reply})
    raise ToolweirError(GAVE_UP)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--no-run", action="store_true", help="let nothing watch the chain")
    options = parser.parse_args()
    if not os.environ.get("TOOLWEIR_KEY"):
        parser.error("set TOOLWEIR_KEY to the output of `toolweir key create chain --role reporter --orchestrator`")
    try:
        asyncio.run((unwatched if options.no_run else in_a_run)(options.url.rstrip("/"), os.environ["TOOLWEIR_KEY"]))
    except ToolweirError as why:
        sys.exit(str(why))
    except httpx2.TransportError:
        sys.exit(f"Nothing answers at {options.url}. Start `toolweir serve`, or give --url.")

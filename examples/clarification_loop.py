"""Three scripted agents caught in a clarification loop. The agents are in console/sample/chain.py.

Set up as docs/runs.md says, with an orchestrator's key in TOOLWEIR_KEY. Then:

    python examples/clarification_loop.py --no-run      goes on to the script's own cap
    python examples/clarification_loop.py               asks a person after three rounds, and finishes
"""

import argparse
import asyncio
import os
import sys
from functools import partial

import httpx2

from console.sample import chain

say = partial(print, flush=True)


async def wait_for_a_person(question: chain.Json) -> bool:
    say("    Waiting. Answer WEB, APP or OPS there.")
    return True


async def main(url: str, key: str, *, in_a_run: bool) -> None:
    run = {"name": "Report on open tasks", "profile": "ask-a-person"} if in_a_run else None
    async with httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
        await http.get("healthz")
        await chain.work(http, key, run=run, on_question=wait_for_a_person, say=say)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--no-run", action="store_true", help="let nothing watch the chain")
    options = parser.parse_args()
    if not os.environ.get("TOOLWEIR_KEY"):
        parser.error("set TOOLWEIR_KEY to the output of `toolweir key create chain --role reporter --orchestrator`")
    try:
        asyncio.run(main(options.url, os.environ["TOOLWEIR_KEY"], in_a_run=not options.no_run))
    except chain.Stopped as why:
        sys.exit(str(why))
    except httpx2.TransportError:
        sys.exit(f"Nothing answers at {options.url}. Start `toolweir serve`, or give --url.")

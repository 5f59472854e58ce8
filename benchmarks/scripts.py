"""A script of 300 inner calls beside `expand` over the same rows: python -m benchmarks.scripts

It uses SQLite, or a scratch database on DATABASE_URL's server. Exits 1 if a script is slower than `expand`.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import uvloop

from benchmarks.rig import load, servers

ROWS = 300
ROUNDS = 9
RUNAWAYS = 4
RUN_SCRIPT = "toolweir_run_script"
SCRIPT = f"""\
import asyncio
rows = await call("PREFIXfind_records_1", {{"query": "first {ROWS}"}})
details = await asyncio.gather(*[call("PREFIXfind_records_2", {{"query": row["id"]}}) for row in rows])
[row | {{"owner": detail["owner"]}} for row, detail in zip(rows, details)]
"""
WAYS: dict[str, tuple[str, dict[str, Any]]] = {
    "expand": ("find_records_0", {"query": f"first {ROWS}"}),
    "composite": ("owners", {}),
    "agent's script": (RUN_SCRIPT, {"code": SCRIPT.replace("PREFIX", "")}),
}
EXPECTED = [{"id": f"record {number}", "owner": f"owner of record {number}"} for number in range(ROWS)]


def config(upstream_url: str) -> dict[str, Any]:
    detail = "records/find_records_2"
    expansion = {"tool": detail, "join": {"query": "id"}, "fields": {"owner": "owner"}, "max_rows": ROWS}
    uses = ["records/find_records_1", detail]
    return {
        "upstreams": {"records": {"url": upstream_url, "prefix": ""}},
        "tools": {"records/find_records_0": {"expand": [expansion]}},
        "composites": {"owners": {"uses": uses, "script": SCRIPT.replace("PREFIX", "records/")}},
        "roles": {"reader": {"allow": ["*:read"], "scripts": True, "budget": {"calls": 10**9, "per": "day"}}},
    }


async def seconds_of(endpoint: load.Endpoint, way: str) -> float:
    async with load.connect(endpoint) as connection:
        result, seconds = await connection.call_tool(*WAYS[way])
    text = result["content"][0]["text"]
    if result.get("isError") or json.loads(text) != EXPECTED:
        raise load.BenchmarkError(f"{way} gave a wrong result: {text[:500]}")
    return seconds


async def compare(endpoint: load.Endpoint) -> dict[str, list[float]]:
    """Each round starts with another way. The first warms the caches, and is not counted."""
    ways, times = list(WAYS), {way: list[float]() for way in WAYS}
    for number in range(ROUNDS + 1):
        for way in ways[number % len(ways) :] + ways[: number % len(ways)]:
            times[way].append(await seconds_of(endpoint, way))
    return {way: seconds[1:] for way, seconds in times.items()}


async def beside_runaways(endpoint: load.Endpoint, rogue: load.Endpoint) -> tuple[float, float]:
    """The time of a plain call, alone and while another agent's scripts loop without end."""

    async def run_away() -> None:
        async with load.connect(rogue) as connection:
            await connection.call_tool(RUN_SCRIPT, {"code": "while True: pass"})

    async def plain_ms() -> float:
        async with load.connect(endpoint) as connection:
            calls, until = [], time.perf_counter() + 2
            while time.perf_counter() < until:
                calls.append(await connection.call_tool("find_records_3", {"query": f"query {len(calls)}"}))
        if any(result.get("isError") for result, _ in calls):
            raise load.BenchmarkError("A plain call failed.")
        return 1000 * median(seconds for _, seconds in calls)

    alone = await plain_ms()
    runaways = asyncio.gather(*(run_away() for _ in range(RUNAWAYS)))
    await asyncio.sleep(1.5)
    beside = await plain_ms()
    if runaways.done():
        raise load.BenchmarkError("The runaways ended before the calls beside them did.")
    await runaways
    return alone, beside


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolweir-scripts-")))
        server_url = os.environ.get("DATABASE_URL", "")
        database_url = server_url and stack.enter_context(servers.scratch_database(server_url))
        environment = {"TOOLWEIR_DATA_DIR": str(folder), "DATABASE_URL": database_url}
        (folder / "toolweir.json").write_text(json.dumps(config(stack.enter_context(servers.upstream()).url)))
        servers.output([servers.TOOLWEIR, "apply", str(folder / "toolweir.json")], environment)
        key, other = (
            servers.output([servers.TOOLWEIR, "key", "create", name, "--role", "reader"], environment)
            for name in ("benchmark", "rogue")
        )
        endpoint = stack.enter_context(servers.serve("Toolweir", environment, key)).endpoint
        times = uvloop.run(compare(endpoint))
        alone, beside = uvloop.run(beside_runaways(endpoint, load.Endpoint(endpoint.port, other)))

    print(f"{ROWS} inner calls on {'PostgreSQL' if server_url else 'SQLite'}, medians of {ROUNDS} rounds")
    ratios = {way: median(a / b for a, b in zip(its, times["expand"], strict=True)) for way, its in times.items()}
    for way, seconds in times.items():
        print(f"{way:15} {1000 * median(seconds):6.0f} ms   {ratios[way]:.2f} × expand")
    print(f"A plain call takes {alone:.2f} ms alone, and {beside:.2f} ms beside {RUNAWAYS} runaway scripts.")
    sys.exit(max(ratios.values()) > 1)


if __name__ == "__main__":
    main()

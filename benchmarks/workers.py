"""Whether two gateway processes on one PostgreSQL hold each other up: python -m benchmarks.workers"""

import os
import sys
from contextlib import ExitStack
from statistics import median, quantiles

import uvloop

from benchmarks.rig import cases, load, servers

ROUNDS, SECONDS = 5, 2


def measure(server: servers.Server, case: cases.Case) -> tuple[float, float]:
    """Calls per second, and the p99 in ms."""
    times = uvloop.run(load.call_for(server.endpoint, SECONDS, case.connections, case))
    return len(times) / SECONDS, 1000 * quantiles(times, n=100)[-1]


def main(server_url: str) -> None:
    chosen = cases.chosen(("echo", "agents"))
    with ExitStack() as stack:
        upstream, agents = stack.enter_context(servers.upstream()).url, max(case.agents for case in chosen)
        pair = []
        for workers in (1, 2):
            url = stack.enter_context(servers.scratch_database(server_url))
            pair.append(stack.enter_context(servers.toolweir(f"{workers} workers", upstream, url, agents, workers)))
        print("| Case | One process, calls/s | p99, ms | Two, calls/s | p99, ms | Two against one |")
        print("|---|--:|--:|--:|--:|--:|")
        for case in chosen:
            _, *rounds = ([*measure(pair[0], case), *measure(pair[1], case)] for _ in range(1 + ROUNDS))
            figures = " | ".join(f"{median(column):.0f}" for column in zip(*rounds, strict=True))
            print(f"| {case.name} | {figures} | {median(it[2] / it[0] for it in rounds):.2f} |")


if __name__ == "__main__":
    main(os.environ.get("DATABASE_URL") or sys.exit("Set DATABASE_URL, as `scripts/with-services --durable` does."))

"""Pages and calls with 50 teams, 5,000 tools and a million calls: python -m benchmarks.scale

It runs on SQLite, and on PostgreSQL beside DATABASE_URL.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx2
import uvloop

from benchmarks.rig import large_site, load, servers

PAGE_MS = 300
PEOPLE = {"admin": ["--group", "admin"], "member": ["--team", "team2:admin"]}
DETAILS = """/tools/?q=search /tools/api2/{tool} /roles/role0/ /roles/role2/ /upstreams/api2/ /preview/?role=role0
/preview/?role=role2 /releases/2/ /agents/4/ /sessions/3/ /sessions/?outcome=error /sessions/?text=absent
/sessions/?upstream=api2 /search/?q=e /search/?q=absent""".format(tool=large_site.definitions(2)[0]["name"])
Environment = dict[str, str]


class Timing(NamedTuple):
    usual: float
    first: float
    path: str


def build(environment: Environment, upstream_url: str, options: argparse.Namespace) -> str:
    """Returns an agent's key."""
    key, folder = servers.set_up(environment, upstream_url), Path(environment["TOOLWEIR_DATA_DIR"])
    config = large_site.policy(folder, options.teams, options.tools)
    for section, entries in servers.config_for(upstream_url).items():
        config[section] |= entries
    (folder / "large.json").write_text(json.dumps(config))
    servers.output([servers.TOOLWEIR, "apply", str(folder / "large.json")], environment)
    servers.output([sys.executable, "-m", "benchmarks.rig.large_site", str(options.calls)], environment)
    for name, rights in PEOPLE.items():
        servers.output([servers.TOOLWEIR, "user", "create", f"sample-{name}", *rights], environment)
    return key


def pages(server: servers.Server, link: str, rounds: int) -> tuple[list[Timing], list[str]]:
    """Every page that the sidebar and its tabs lead to, and one of each kind below. Also those that were closed."""
    with httpx2.Client(base_url=server.url.removesuffix("/mcp"), trust_env=False, timeout=120) as browser:
        path = httpx2.URL(link).path
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(path).text)
        browser.post(path, data={"csrfmiddlewaretoken": token and token[1]})
        paths, timings, closed = ["/", *DETAILS.split()], [], []
        for path in paths:
            page = browser.get(path, follow_redirects=True)
            if page.status_code in (403, 404):
                closed.append(path)
                continue
            if "next" in page.raise_for_status().url.params:
                raise load.BenchmarkError("The sample person could not sign in.")
            later = [browser.get(page.url).raise_for_status() for _ in range(rounds)]
            first, *times = (1000 * it.elapsed.total_seconds() for it in (page, *later))
            timings.append(Timing(median(times), first, path))
            navigation = "".join(re.findall(r"<nav.*?</nav>", page.text, re.S))
            paths += sorted(set(re.findall(r'href="(/[a-z/-]*)"', navigation)) - set(paths))
        return timings, closed


def report_pages(environment: Environment, key: str, person: str, rounds: int) -> int:
    """On a new server, so that first requests find no cache filled. Returns how many pages are usually too slow."""
    link = servers.output([servers.TOOLWEIR, "user", "link", f"sample-{person}"], environment)
    with servers.serve("large", environment, key) as server:
        timings, closed = pages(server, link, rounds)
        memory = server.memory_mb()
    print(f"\nAs {person}:{'median ms':>38}{'first ms':>10}")
    for it in sorted(timings, reverse=True):
        if max(it.usual, it.first) >= PAGE_MS / 2:
            print(f"  {it.path:36}{it.usual:9.0f}{it.first:10.0f}")
    usual, first = sum(it.usual < PAGE_MS for it in timings), sum(it.first < PAGE_MS for it in timings)
    print(
        f"Of {len(timings)} pages, {usual} are under {PAGE_MS} ms, and {first} at once. The server has {memory:.0f} MB."
    )
    if closed:
        print(f"Closed to them: {' '.join(closed)}")
    return len(timings) - usual


async def call_ratio(full: load.Endpoint, empty: load.Endpoint, rounds: int) -> float:
    rates = [[await load.calls_per_second(it, 1, 16) for it in (full, empty)] for _ in range(1 + rounds)]
    return median(ours / theirs for ours, theirs in rates[1:])


def memory_over_calls(server: servers.Server) -> tuple[float, float]:
    before, until = server.memory_mb(), server.endpoint.calls + 100_000
    while server.endpoint.calls < until:
        uvloop.run(load.calls_per_second(server.endpoint, 2, 16))
    return before, server.memory_mb()


def measure(server_url: str, upstream_url: str, options: argparse.Namespace) -> int:
    with (
        tempfile.TemporaryDirectory(prefix="toolweir-scale-") as folder,
        servers.scratch_database(server_url) if server_url else nullcontext("") as full_url,
        servers.scratch_database(server_url) if server_url else nullcontext("") as empty_url,
    ):
        full = {"TOOLWEIR_DATA_DIR": f"{folder}/full", "DATABASE_URL": full_url}
        empty = {"TOOLWEIR_DATA_DIR": f"{folder}/empty", "DATABASE_URL": empty_url}
        start, slow = time.perf_counter(), 0
        key = build(full, upstream_url, options)
        print(f"\n{'PostgreSQL' if server_url else 'SQLite'}: built in {time.perf_counter() - start:.0f} s.")
        for person in PEOPLE:
            slow += report_pages(full, key, person, options.rounds) if person in options.only else 0
        if {"calls", "memory"} & set(options.only):
            other_key = servers.set_up(empty, upstream_url)
            with servers.serve("full", full, key) as large, servers.serve("empty", empty, other_key) as small:
                if "calls" in options.only:
                    ratio = uvloop.run(call_ratio(large.endpoint, small.endpoint, options.rounds))
                    print(f"\nCalls: {ratio:.2f} times an empty database's rate.")
                if "memory" in options.only:
                    print("Memory over 100,000 calls: {:.0f} MB, then {:.0f} MB.".format(*memory_over_calls(small)))
        print(f"It took {time.perf_counter() - start:.0f} s in all.")
        return slow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--teams", type=int, default=50, help="at least 3")
    parser.add_argument("--tools", type=int, default=5000, help=f"at most {large_site.TOOLS_IN_EACH} for each team")
    parser.add_argument("--calls", type=int, default=1_000_000, help="in the log")
    parser.add_argument("--rounds", type=int, default=3, help="requests for each page after its first")
    parts = [*PEOPLE, "calls", "memory"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts[:-1], help="what to measure")
    parser.add_argument("--no-sqlite", action="store_true")
    parser.add_argument("--no-postgres", action="store_true")
    options = parser.parse_args()
    if options.teams < 3 or not 1 <= options.tools // options.teams <= large_site.TOOLS_IN_EACH:
        parser.error(f"Give at least 3 teams, and 1 to {large_site.TOOLS_IN_EACH} tools for each.")
    urls = [] if options.no_sqlite else [""]
    if not options.no_postgres:
        if not (url := os.environ.get("DATABASE_URL")):
            parser.error("Set DATABASE_URL, as `scripts/with-services --durable` does, or pass --no-postgres.")
        urls.append(url)
    with servers.upstream() as upstream:
        return int(sum(measure(url, upstream.url, options) for url in urls) > 0)


if __name__ == "__main__":
    sys.exit(main())

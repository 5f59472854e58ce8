"""Pages, calls and memory with 5,000 tools, 50 roles and a million calls, on SQLite: python -m benchmarks.scale"""

import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx2
import uvloop

from benchmarks import load, servers

PAGE_MS, ROUNDS = 300, 5
DETAILS = """/tools/?q=search /tools/records/find_records_0 /roles/role0/ /roles/role2/ /upstreams/api0/
/preview/?role=role0 /preview/?role=role2 /releases/2/ /agents/2/
/sessions/25000/ /sessions/?outcome=error /sessions/?text=absent /search/?q=e /search/?q=absent"""


def pages(server: servers.Server, link: str) -> list[tuple[str, float, float]]:
    """Every page that the sidebar and its tabs lead to, and one of each kind below: the first time and the median."""
    with httpx2.Client(base_url=server.url.removesuffix("/mcp"), trust_env=False, timeout=120) as browser:
        path = httpx2.URL(link).path
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(path).text)
        browser.post(path, data={"csrfmiddlewaretoken": token and token[1]})
        paths, timings = ["/", *DETAILS.split()], []
        for path in paths:
            times = []
            for _ in range(1 + ROUNDS):
                start = time.perf_counter()
                page = browser.get(path).raise_for_status()
                times.append(1000 * (time.perf_counter() - start))
            timings.append((path, times[0], median(times[1:])))
            navigation = "".join(re.findall(r"<nav.*?</nav>", page.text, re.S))
            paths += sorted(set(re.findall(r'href="(/[a-z/-]*)"', navigation)) - set(paths))
        return timings


async def call_ratio(full: load.Endpoint, empty: load.Endpoint) -> float:
    rates = [[await load.calls_per_second(it, 2, 16) for it in (full, empty)] for _ in range(1 + ROUNDS)]
    return median(ours / theirs for ours, theirs in rates[1:])


def memory_over_calls(server: servers.Server) -> tuple[float, float]:
    before, until = server.memory_mb(), server.endpoint.calls + 100_000
    while server.endpoint.calls < until:
        uvloop.run(load.calls_per_second(server.endpoint, 2, 16))
    return before, server.memory_mb()


def main(folder: Path) -> None:
    with servers.upstream() as upstream:
        full, empty = ({"TOOLWEIR_DATA_DIR": str(folder / name), "DATABASE_URL": ""} for name in ("full", "empty"))
        key = servers.set_up(full, upstream.url)
        shutil.copytree(folder / "full", folder / "empty")
        for part in ("policy", "log"):
            servers.output([sys.executable, "-m", "benchmarks.large_site", part], full)
        servers.output([servers.TOOLWEIR, "user", "create", "sample-admin", "--group", "admin"], full)
        link = servers.output([servers.TOOLWEIR, "user", "link", "sample-admin"], full)

        with servers.serve("full", full, key) as large, servers.serve("empty", empty, key) as small:
            timings = pages(large, link)
            for path, first, usual in sorted(timings, key=lambda it: -it[2]):
                print(f"{path:40} {usual:6.0f} ms, the first time {first:6.0f}")
            print(f"{sum(it[2] < PAGE_MS for it in timings)} of {len(timings)} pages are under {PAGE_MS} ms.")
            print(
                f"Calls: {uvloop.run(call_ratio(large.endpoint, small.endpoint)):.2f} times an empty database's rate."
            )
            print("Memory over 100,000 more calls: {:.0f} MB, then {:.0f} MB.".format(*memory_over_calls(small)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="toolweir-scale-") as name:
        main(Path(name))

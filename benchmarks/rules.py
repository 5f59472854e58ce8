"""What ten argument rules cost in calls per second: python -m benchmarks.rules"""

import json
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvloop

from benchmarks.rig import load, servers, upstream
from benchmarks.rig.cases import ECHO
from benchmarks.rig.processes import cpu_seconds

ROUNDS, SECONDS, TARGET = 15, 0.7, 0.05
CONDITIONS: list[dict[str, Any]] = [
    {"argument": ["path", "paths"], "within": ["/srv/a", "/srv/shared"]},
    {"argument": "path", "matches": ["*.txt", "*.md"]},
    {"argument": "url", "hosts": ["example.com", "*.example.com"]},
    {"argument": "query", "matches": ["query *"]},
    {"argument": "query", "not_one_of": ["salaries", "passwords"]},
    {"argument": "owner", "one_of": ["team-a", "shared"]},
    {"argument": "limit", "at_least": 1, "at_most": 50},
    {"argument": "user", "is_caller": "role"},
    {"argument": "url", "not_one_of": ["https://docs.example.com/private"]},
    {"argument": "owner", "matches": ["team-*"]},
    {"argument": "sql", "sql": "read_only", "dialect": "postgres", "tables": ["orders"]},
    {"cel": 'args.limit <= 50 && tool.effect == "read"'},
]
RULED = {"simple": CONDITIONS[:10], "parsing": CONDITIONS[:8] + CONDITIONS[10:]}
CASES = [
    ("Folders, hosts, globs, lists, a range and the caller", "simple", 20),
    ("Eight of those, CEL, and SQL that repeats", "parsing", 20),
    ("The same, with a new statement in every call", "parsing", sys.maxsize),
]
"""Each with its role, and the number of different statements."""
_SENT = {"path": "/srv/a/notes.txt", "url": "https://docs.example.com/a", "owner": "team-a"}
_STATEMENT = "select id, total from orders where customer = {} order by id limit 10"
_COUNT_JUDGED = (
    "from registry.models import Call; judged = Call.objects.exclude(role='plain');"
    "print(sum(it.count('passed') == 10 for it in judged.values_list('rules', flat=True)))"
)


def _with_more_parameters(listing: str) -> str:
    listed = json.loads(listing)
    for tool in listed["tools"]:
        tool["inputSchema"]["properties"] |= {name: {"type": "string"} for name in (*_SENT, "user", "sql")}
    return json.dumps(listed)


upstream.RESULTS["tools/list"] = _with_more_parameters(upstream.RESULTS["tools/list"])
app = upstream.app


def config(upstream_url: str) -> dict[str, Any]:
    """One process serves every role, so that nothing but the rules differs."""
    rules = {
        f"{role}-{number}": {"tools": ["records/*"], "roles": [role], "require": [condition]}
        for role, conditions in RULED.items()
        for number, condition in enumerate(conditions)
    }
    roles = {role: {"allow": ["records:read"]} for role in ("plain", *RULED)}
    return {"upstreams": {"records": {"url": upstream_url, "prefix": ""}}, "roles": roles, "rules": rules}


def compare(pid: int, endpoints: dict[str, load.Endpoint]) -> tuple[float, float]:
    """The share of calls per second that is lost: by the clock, and by the server's CPU time."""
    rates: dict[str, list[tuple[float, float]]] = {role: [] for role in endpoints}
    for number in range(ROUNDS + 1):
        for role in sorted(endpoints, reverse=bool(number % 2)):
            endpoint, spent = endpoints[role], cpu_seconds(pid)
            before = endpoint.calls
            rate = uvloop.run(load.calls_per_second(endpoint, SECONDS, ECHO.connections))
            rates[role].append((rate, (endpoint.calls - before) / (cpu_seconds(pid) - spent)))
    pairs = list(zip(rates["ruled"], rates["plain"], strict=True))[1:]  # The first round warms caches.
    clock, cpu = (1 - statistics.median(ruled[at] / plain[at] for ruled, plain in pairs) for at in (0, 1))
    return clock, cpu


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolweir-rules-")))
        environment = {"TOOLWEIR_DATA_DIR": str(folder), "DATABASE_URL": ""}
        (folder / "toolweir.json").write_text(
            json.dumps(config(stack.enter_context(servers.upstream("benchmarks.rules:app")).url))
        )
        servers.output([servers.TOOLWEIR, "apply", str(folder / "toolweir.json")], environment)
        keys = {
            role: servers.output([servers.TOOLWEIR, "key", "create", role, "--role", role], environment)
            for role in ("plain", *RULED)
        }
        server = stack.enter_context(servers.serve("Toolweir", environment, keys["plain"]))
        endpoints = {role: load.Endpoint(server.endpoint.port, key) for role, key in keys.items()}
        lost = {}
        for case, ruled, distinct in CASES:
            for role, endpoint in endpoints.items():
                endpoint.more = lambda n, role=role, of=distinct: (
                    _SENT | {"user": role, "sql": _STATEMENT.format(n % of)}
                )
            lost[case] = compare(server.pid, {"plain": endpoints["plain"], "ruled": endpoints[ruled]})
            print(f"{case}: {lost[case][0]:.1%} fewer calls per second, {lost[case][1]:.1%} per CPU second")
        judged = servers.shell(_COUNT_JUDGED, environment)
        if int(judged) != (made := sum(endpoints[role].calls for role in RULED)):
            raise load.BenchmarkError(f"Of {made} calls, the log has ten verdicts for {judged}.")
    if any(clock >= TARGET for clock, _ in lost.values()):
        sys.exit(f"The target is under {TARGET:.0%}.")


if __name__ == "__main__":
    main()

"""What one agent, upstream or admin can do to a server. Each function is one round, and checks that it took place."""

import asyncio
import json
import secrets
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import psycopg

from benchmarks.rig import load, payloads, servers
from benchmarks.rig.large_site import ROLES, TOOLS_IN_EACH, definitions
from benchmarks.rig.load import BenchmarkError, Endpoint
from benchmarks.rig.noisy_upstream import OVERSIZED, SLOW_TOKENS, TALK, TOKEN_SECONDS
from benchmarks.rig.upstream import TOOLS

TOKEN_ENDPOINTS = 6
_PATIENCE = 300
_TOOL, _EDITED = TOOLS[0]["name"], f"api0/{definitions(0)[0]['name']}"


@dataclass
class Site:
    """A large installation with two agents: the bystander, and the one that disturbs."""

    folder: Path
    environment: dict[str, str]
    quiet_url: str
    noisy_url: str
    tools: int
    noisy: Endpoint
    token: str = ""

    def apply(self) -> None:
        """Each time with another word in one description."""
        catalogs = range(max(self.tools // TOOLS_IN_EACH, 1))
        for number in catalogs:
            if not (path := self.folder / f"api{number}.json").exists():
                path.write_text(json.dumps({"tools": definitions(number)}))
        token_url = self.noisy_url.replace("/mcp", "/token")
        oauth = {"token_url": token_url, "client_id": "sample", "client_secret": "${SAMPLE_SECRET}"}
        with_tokens = {"url": self.noisy_url, "credential": "client_credentials", "oauth": oauth}
        loud = {
            "noisy": {"url": self.noisy_url, "timeout": _PATIENCE},
            "talker": {"url": self.noisy_url, "timeout": 3},
            "child": {
                "command": ["nice", sys.executable, "-m", "benchmarks.rig.noisy_upstream"],
                "cwd": str(servers.ROOT),
            },
            **{f"token{number}": with_tokens for number in range(TOKEN_ENDPOINTS)},
        }
        budget = {"calls": 10**9, "result_tokens": 10**12, "per": "day"}
        roles: dict[str, Any] = {
            f"role{number}": {"allow": sorted({f"api{(number + step) % len(catalogs)}:*" for step in (0, 3, 7)})}
            for number in range(ROLES)
        }
        roles["reader"] = {"allow": ["records:read"], "budget": budget}
        roles["noisy"] = {"allow": [f"{name}:read" for name in loud], "budget": budget}
        upstreams = {"records": {"url": self.quiet_url, "prefix": ""}, **loud}
        upstreams |= {f"api{number}": {"catalog": f"api{number}.json"} for number in catalogs}
        config = {"upstreams": upstreams, "roles": roles, "tools": {_EDITED: _new_wording()}}
        (path := self.folder / "toolweir.json").write_text(json.dumps(config))
        servers.output([servers.TOOLWEIR, "apply", str(path)], self.environment | {"SAMPLE_SECRET": "sample-secret"})

    async def call(self, upstream: str, query: str = "", *, expect: str = "found nothing", **more: str) -> None:
        async with load.connect(self.noisy, _PATIENCE) as connection:
            arguments = {"query": query or secrets.token_hex(4), **more}
            result, _ = await connection.call_tool(f"{upstream}_{_TOOL}", arguments)
        if expect not in json.dumps(result["content"]):
            raise BenchmarkError(f"{upstream} did not answer {expect!r}: {str(result)[:300]}")

    async def rest(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}"}
        async with httpx2.AsyncClient(headers=headers, timeout=_PATIENCE, trust_env=False, verify=False) as http:
            response = await http.request(method, f"http://127.0.0.1:{self.noisy.port}/api/v1/{path}", json=body)
        if not response.is_success:
            raise BenchmarkError(
                f"{method} {path} was answered with HTTP {response.status_code}: {response.text[:300]}"
            )
        return response.json()


def _new_wording() -> dict[str, str]:
    return {"description": f"Gives the record {secrets.randbelow(10**6)}."}


async def _at_once(count: int, work: Callable[[], Awaitable[None]]) -> None:
    await asyncio.gather(*(work() for _ in range(count)))


async def talkative_http(site: Site) -> None:
    await site.call("talker", TALK, expect="cancelled")


async def talkative_stdio(site: Site) -> None:
    await site.call("child", TALK)


async def oversized_answers(site: Site) -> None:
    await _at_once(16, lambda: site.call("noisy", OVERSIZED, expect="larger than the limit"))


async def slow_tokens(site: Site) -> None:
    await site.call("noisy", SLOW_TOKENS)
    await asyncio.gather(*(site.call(f"token{number}") for number in range(TOKEN_ENDPOINTS)))


async def large_results(site: Site) -> None:
    await _at_once(4, lambda: site.call("noisy", result="prose 2000000"))


async def large_arguments(site: Site) -> None:
    await _at_once(2, lambda: site.call("noisy", body=payloads.prose(3_900_000)))


async def one_call_repeated(site: Site) -> None:
    for _ in range(20):
        await site.call("noisy", "the same")


async def flood(site: Site) -> None:
    async def keep_calling() -> None:
        async with load.connect(site.noisy, _PATIENCE) as connection:
            for _ in range(5):
                result, _ = await connection.call_tool(f"noisy_{_TOOL}", {"query": secrets.token_hex(4)})
                if result.get("isError"):
                    raise BenchmarkError(f"A call of the flood failed: {str(result)[:300]}")

    await _at_once(200, keep_calling)


async def held_lock(site: Site) -> None:
    """As a stalled peer would, it holds the other agent's counters while that agent calls."""
    await site.call("noisy")
    with psycopg.connect(site.environment["DATABASE_URL"]) as peer:
        if not peer.execute("SELECT 1 FROM registry_counter WHERE key LIKE '%noisy%' FOR UPDATE").fetchall():
            raise BenchmarkError("There is no counter to hold.")
        waiting = asyncio.gather(site.call("noisy", expect=""), return_exceptions=True)  # It may be turned away.
        await asyncio.sleep(TOKEN_SECONDS)
    await waiting


async def apply(site: Site) -> None:
    await asyncio.to_thread(site.apply)


async def quality(site: Site) -> None:
    await site.rest("PATCH", f"tools/{_EDITED}/", _new_wording())
    await site.rest("GET", "lint/")


async def analysis(site: Site) -> None:
    for _ in range(20):
        await site.call("noisy")
    await site.rest("POST", "findings/analyze/", {})


async def publishing(site: Site) -> None:
    await site.rest("PATCH", f"tools/{_EDITED}/", _new_wording())
    await site.rest("POST", "releases/", {"digest": (await site.rest("GET", "draft/"))["digest"]})


DISTURBANCES = {
    it.__name__.replace("_", "-"): it
    for it in (
        *(talkative_http, talkative_stdio, oversized_answers, slow_tokens),
        *(large_results, large_arguments, one_call_repeated, flood, held_lock),
        *(apply, quality, analysis, publishing),
    )
}

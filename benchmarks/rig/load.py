"""A keep-alive MCP load generator on bare sockets. It checks every reply, so that no failure counts as speed."""

import asyncio
import itertools
import json
import statistics
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httptools

from benchmarks.rig import payloads
from benchmarks.rig.cases import ECHO, Case
from benchmarks.rig.upstream import PROTOCOL, TOOL_COUNT, TOOLS, answer

MAX_CALLS = 100_000  # in one measurement
REPLY_TIMEOUT = 30
_META = {
    "io.modelcontextprotocol/protocolVersion": PROTOCOL,
    "io.modelcontextprotocol/clientInfo": {"name": "benchmark", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}
_ids = itertools.count(1)


class BenchmarkError(Exception):
    """The run cannot give figures that can be trusted."""


@dataclass
class Endpoint:
    """An MCP endpoint on loopback, and how many calls it has answered."""

    port: int
    key: str = ""
    calls: int = 0
    more: Callable[[int], dict[str, Any]] | None = None
    """Further arguments for the call of this number."""
    other_keys: Sequence[str] = ()
    """For a case with several agents."""


class Connection:
    def __init__(
        self, endpoint: Endpoint, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, agent: int = 0
    ) -> None:
        key = endpoint.key and (endpoint.key, *endpoint.other_keys)[agent]
        self._endpoint, self._reader, self._writer = endpoint, reader, writer
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._complete = False
        self._head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{endpoint.port}\r\nContent-Type: application/json\r\n"
            f"Accept: application/json, text/event-stream\r\nMcp-Protocol-Version: {PROTOCOL}\r\n"
        ) + (f"Authorization: Bearer {key}\r\n" if key else "")

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._complete = True

    async def call(self, case: Case = ECHO) -> float:
        """Calls the next tool, and returns the seconds that it took."""
        number = next(_ids)
        tool, query = str(TOOLS[0 if case.one_tool else number % TOOL_COUNT]["name"]), f"query {number}"
        more = self._endpoint.more(number) if self._endpoint.more else {}
        if case.result:
            more["result"] = case.result
        if case.argument_bytes:
            more["body"] = payloads.prose(case.argument_bytes)
        result, seconds = await self.call_tool(tool, {"query": query, "limit": 10, **more})
        if case.result:
            is_right = payloads.is_whole(result, case.result, answer(tool, query))
        else:
            is_right = [part.get("text") for part in result.get("content", ())] == [answer(tool, query)]
        if result.get("isError") or not is_right:
            raise BenchmarkError(f"{tool} gave a wrong result: {str(result)[:500]}")
        self._endpoint.calls += 1
        return seconds

    async def call_tool(self, tool: str, arguments: dict[str, Any]) -> tuple[dict[str, Any], float]:
        params = {"name": tool, "arguments": arguments}
        return await self._request(next(_ids), "tools/call", params, f"Mcp-Name: {tool}\r\n")

    async def list_tools(self) -> float:
        result, seconds = await self._request(next(_ids), "tools/list", {})
        if sorted(tool["name"] for tool in result["tools"]) != sorted(str(tool["name"]) for tool in TOOLS):
            raise BenchmarkError(f"tools/list gave {len(result['tools'])} tools, not the upstream's {TOOL_COUNT}.")
        return seconds

    async def _request(
        self, number: int, method: str, params: dict[str, Any], headers: str = ""
    ) -> tuple[dict[str, Any], float]:
        body = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": {**params, "_meta": _META}})
        self._chunks, self._complete = [], False
        start = time.perf_counter()
        self._writer.write(
            f"{self._head}{headers}Mcp-Method: {method}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        while not self._complete:
            if not (data := await self._reader.read(1 << 20)):
                raise BenchmarkError(f"The server closed the connection during {method}.")
            self._parser.feed_data(data)
        seconds = time.perf_counter() - start

        reply = b"".join(self._chunks)
        events = [] if reply.startswith(b"{") else [line[5:] for line in reply.splitlines() if line[:5] == b"data:"]
        status = self._parser.get_status_code()
        message = json.loads(events[-1] if events else reply) if status == 200 else {}
        if message.get("id") != number or "result" not in message:
            raise BenchmarkError(f"{method} was answered with HTTP {status}: {reply[:300]!r}")
        return message["result"], seconds


@asynccontextmanager
async def connect(endpoint: Endpoint, seconds: float = 0, agent: int = 0) -> AsyncIterator[Connection]:
    async with asyncio.timeout(seconds + REPLY_TIMEOUT):
        reader, writer = await asyncio.open_connection("127.0.0.1", endpoint.port, limit=1 << 20)
        try:
            yield Connection(endpoint, reader, writer, agent)
        finally:
            writer.close()


async def call_for(endpoint: Endpoint, seconds: float, connections: int, case: Case = ECHO) -> list[float]:
    durations: list[float] = []
    deadline = time.perf_counter() + seconds

    async def keep_calling(agent: int) -> None:
        async with connect(endpoint, seconds, agent) as connection:
            while not durations or (time.perf_counter() < deadline and len(durations) < MAX_CALLS):
                durations.append(await connection.call(case))

    await asyncio.gather(*(keep_calling(number % case.agents) for number in range(connections)))
    return durations


async def calls_per_second(endpoint: Endpoint, seconds: float, connections: int, case: Case = ECHO) -> float:
    start = time.perf_counter()
    durations = await call_for(endpoint, seconds, connections, case)
    return len(durations) / (time.perf_counter() - start)


async def median_call_ms(endpoint: Endpoint, seconds: float, case: Case = ECHO) -> float:
    return 1000 * statistics.median(await call_for(endpoint, seconds, 1, case))


async def median_list_ms(endpoint: Endpoint, times: int) -> float:
    async with connect(endpoint) as connection:
        return 1000 * statistics.median([await connection.list_tools() for _ in range(times)])

"""An MCP server that misbehaves on request, and a token endpoint that can be made slow. As a module, it is stdio."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.rig import upstream

TALK, OVERSIZED, SLOW_TOKENS = "talk", "oversized", "slow tokens"
TOKEN_SECONDS = 2
_LOG_LINE = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "x"}})
_ONE_TOOL = json.dumps(json.loads(upstream.RESULTS["tools/list"]) | {"tools": upstream.TOOLS[:1]})
_slow_until = [0.0]

Message = dict[str, Any]


def _reply(message: Message) -> str:
    if message["method"] == "tools/list":
        return f'{{"jsonrpc":"2.0","id":{message["id"]},"result":{_ONE_TOOL}}}'
    return upstream._reply(message)


def _query(message: Message) -> str:
    return str(message.get("params", {}).get("arguments", {}).get("query", ""))


async def app(
    scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
) -> None:
    async def start(kind: bytes, status: int = 200) -> None:
        await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", kind)]})

    async def write_for_ever(piece: bytes) -> None:
        gone = asyncio.ensure_future(receive())
        while not gone.done():
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            await asyncio.sleep(0)

    request, event = b"", {"more_body": True}
    while event.get("more_body"):
        event = await receive()
        request += event.get("body", b"")
    if scope["path"] == "/token":
        await asyncio.sleep(TOKEN_SECONDS * (time.monotonic() < _slow_until[0]))
        status, body = 200, '{"access_token": "sample-token", "token_type": "Bearer", "expires_in": 1}'
    elif "id" not in (message := json.loads(request or "{}")):
        status, body = 202 if request else 405, ""
    elif _query(message) == TALK:
        await start(b"text/event-stream")
        return await write_for_ever(f"data: {_LOG_LINE}\n\n".encode() * 500)
    elif _query(message) == OVERSIZED:
        await start(b"application/json")
        return await write_for_ever(b" " * 2**18)
    else:
        if _query(message) == SLOW_TOKENS:
            _slow_until[0] = time.monotonic() + TOKEN_SECONDS
        status, body = 200, _reply(message)
    await start(b"application/json", status)
    return await send({"type": "http.response.body", "body": body.encode()})


if __name__ == "__main__":
    for asked in map(json.loads, sys.stdin):
        if "id" in asked:
            print(f"{_LOG_LINE}\n" * 5000 * (_query(asked) == TALK) + _reply(asked), flush=True)

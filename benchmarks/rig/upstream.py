"""An MCP server of 250 tools in raw ASGI, cheap enough that what is measured is the proxy in front of it."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.rig import payloads

TOOL_COUNT = 250
PROTOCOL = "2026-07-28"
TOOLS = [
    {
        "name": f"find_records_{number}",
        "description": f"Finds the records of collection {number} that match a query, newest first. Returns the id, "
        "title, owner and time of last change of each, and a cursor when there are more than the limit.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Words to look for in the title and the body."},
                "limit": {"type": "integer", "minimum": 1, "maximum": 100, "description": "How many to return."},
                "cursor": {"type": "string", "description": "The cursor from the previous page."},
                "result": {"type": "string", "description": "The shape and size of the answer."},
                "body": {"type": "string", "description": "A text to compare the records with."},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": True},
    }
    for number in range(TOOL_COUNT)
]

_UNCACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_CAPABILITIES: dict[str, Any] = {"capabilities": {"tools": {}}}
RESULTS = {
    "server/discover": json.dumps({**_UNCACHED, **_CAPABILITIES, "supportedVersions": [PROTOCOL]}),
    "initialize": json.dumps(
        {**_CAPABILITIES, "protocolVersion": "2025-11-25", "serverInfo": {"name": "benchmark", "version": "1"}}
    ),
    "tools/list": json.dumps({**_UNCACHED, "tools": TOOLS}),
    "ping": "{}",
}


def answer(tool: str, query: str) -> str:
    """Names the tool and the query, so that a reply to some other call cannot pass for the right one."""
    if query.startswith("first "):
        return json.dumps([{"id": f"record {number}"} for number in range(int(query.split()[1]))])
    if query.startswith("record "):
        return json.dumps({"id": query, "owner": f"owner of {query}"})
    return f"{tool} found nothing for {query}"


def _reply(message: dict[str, Any]) -> str:
    if message["method"] == "tools/call":
        arguments = message["params"]["arguments"]
        text = answer(message["params"]["name"], arguments["query"])
        if kind := arguments.get("result"):
            member = '"result":' + payloads.template(kind).replace(payloads.STAMP, text)
        else:
            member = '"result":' + json.dumps({"resultType": "complete", "content": [{"type": "text", "text": text}]})
    elif message["method"] in RESULTS:
        member = '"result":' + RESULTS[message["method"]]
    else:
        member = '"error":{"code":-32601,"message":"Method not found"}'
    return f'{{"jsonrpc":"2.0","id":{json.dumps(message["id"])},{member}}}'


async def app(
    scope: dict[str, Any],
    receive: Callable[[], Awaitable[dict[str, Any]]],
    send: Callable[[dict[str, Any]], Awaitable[None]],
) -> None:
    status, body = 405, b""
    if scope["method"] == "POST":
        request, event = b"", {"more_body": True}
        while event.get("more_body"):
            event = await receive()
            request += event.get("body", b"")
        message = json.loads(request)
        status, body = (200, _reply(message).encode()) if "id" in message else (202, b"")
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})

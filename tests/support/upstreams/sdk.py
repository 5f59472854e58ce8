"""A server built on the official SDK, as a second witness beside the fake.

Run it with `stdio`, or use `serving()` for /mcp (both eras), /legacy (handshake era only) and /sse on a loopback port.
"""

import asyncio
import contextlib
import json
import socket
import threading
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field


def build(cancelled):
    server = MCPServer("witness", log_level="CRITICAL")

    @server.tool()
    def echo(text: str) -> str:
        return text

    @server.tool()
    def double(number: int) -> int:
        return number * 2

    @server.tool()
    def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    @server.tool()
    async def count(context: Context) -> str:
        for step in (1, 2):
            await context.report_progress(step, 2)
        return "counted"

    @server.tool()
    async def wait(context: Context) -> str:
        try:
            await context.report_progress(0)
            await asyncio.sleep(60)
        finally:
            cancelled.append("wait")
        return "waited"

    @server.tool()
    def cancellations() -> int:
        return len(cancelled)

    @server.tool()
    async def announce(context: Context) -> str:
        await context.notify_tools_changed()
        await context.session.send_tool_list_changed()
        return "announced"

    return server


@contextlib.contextmanager
def serving():
    server = build([])
    streamable, sse = server.streamable_http_app(), server.sse_app()

    async def app(scope, receive, send):
        path = scope.get("path", "/mcp")
        if path == "/legacy":
            if (b"mcp-method", b"server/discover") in scope["headers"]:
                await send({"type": "http.response.start", "status": 400, "headers": []})
                return await send({"type": "http.response.body", "body": json.dumps({"error": "no"}).encode()})
            scope = {**scope, "path": "/mcp", "raw_path": b"/mcp"}
        return await (streamable if path in ("/mcp", "/legacy") else sse)(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=1)
        runner = uvicorn.Server(config)
        thread = threading.Thread(target=lambda: asyncio.run(runner.serve([listener])), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            runner.should_exit = True
            thread.join(120)


if __name__ == "__main__":
    build([]).run()

"""FastMCP's proxy in its fastest set-up: one connected client shared by all calls, no authentication and no log.

It runs in an environment of its own: python fastmcp_proxy.py UPSTREAM_URL PORT
"""

import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def serve(upstream: str, port: int) -> None:
    async with Client(upstream) as client:
        app = create_proxy(client).http_app(path="/mcp", json_response=True, stateless_http=True)
        await uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=port, log_level="warning")).serve()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], int(sys.argv[2])))

"""The official SDK's server. It negotiates, serves modern subscriptions, and answers whatever is malformed."""

from importlib.metadata import version
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp_types import (
    ServerCapabilities,
    SubscriptionsListenRequestParams,
    SubscriptionsListenResult,
    ToolsCapability,
)

from registry.gateway.streams import Streams

SERVER_INFO = {"name": "toolweir", "version": version("toolweir")}
VISIT = "toolweir.visit"
"""Where the endpoint leaves the authenticated `Visit` in the ASGI scope."""


class _Server(Server[Any]):
    def get_capabilities(self, *args: Any, **kwargs: Any) -> ServerCapabilities:
        # The SDK would infer these from its handlers, but tools are answered before it is reached.
        return ServerCapabilities(tools=ToolsCapability(list_changed=True))


def session_manager(streams: Streams) -> StreamableHTTPSessionManager:
    async def listen(
        context: ServerRequestContext[Any, Any], params: SubscriptionsListenRequestParams
    ) -> SubscriptionsListenResult:
        assert context.request is not None
        bus = InMemorySubscriptionBus()
        handler = ListenHandler(bus)
        with streams.holding(context.request.scope[VISIT], bus, handler.close):
            return await handler(context, params)

    server = _Server(SERVER_INFO["name"], version=SERVER_INFO["version"], on_subscriptions_listen=listen)
    return StreamableHTTPSessionManager(server, stateless=True, json_response=True)

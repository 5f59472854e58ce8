"""The official SDK's server. It negotiates, serves modern subscriptions, and answers whatever is malformed."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import (
    CompletionsCapability,
    LoggingCapability,
    PromptsCapability,
    ResourcesCapability,
    ServerCapabilities,
    ServerTasksCapability,
    SubscriptionsListenRequestParams,
    SubscriptionsListenResult,
    ToolsCapability,
)

from registry.gateway.clients.rpc import SERVER_INFO
from registry.policy.upstreams.relays import APPS, TASKS

REQUEST_CONTEXT = "toolweir.request_context"
"""Where the endpoint leaves the authenticated `RequestContext` in the ASGI scope."""
INSTRUCTIONS: ContextVar[str] = ContextVar("instructions", default="")
"""The caller's, for the request that the SDK is about to answer."""


class _Server(Server[Any]):
    @property
    def instructions(self) -> str | None:
        return INSTRUCTIONS.get() or None

    @instructions.setter
    def instructions(self, _: str | None) -> None:
        """The SDK's constructor sets one text for all callers."""

    def get_capabilities(self, *args: Any, **kwargs: Any) -> ServerCapabilities:
        # The SDK would infer these from its handlers, but they are answered before it is reached.
        # They never vary: a client keeps them for a whole session, in which a release may give it more.
        return ServerCapabilities(
            tools=ToolsCapability(list_changed=True),
            resources=ResourcesCapability(list_changed=True, subscribe=True),
            prompts=PromptsCapability(list_changed=True),
            completions=CompletionsCapability(),
            logging=LoggingCapability(),
            extensions={APPS: {}, TASKS: {}},
            tasks=ServerTasksCapability.model_validate({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}),
        )


Listen = Callable[
    [ServerRequestContext[Any, Any], SubscriptionsListenRequestParams], Awaitable[SubscriptionsListenResult]
]


def session_manager(listen: Listen) -> StreamableHTTPSessionManager:
    server = _Server(SERVER_INFO["name"], version=SERVER_INFO["version"], on_subscriptions_listen=listen)
    return StreamableHTTPSessionManager(server, stateless=True, json_response=True)

"""Lets MCP clients that run in a browser read our answers. Pages and REST are never opened to another origin."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from registry.gateway.protocol.authentication import is_allowed_origin

_FOR_CLIENTS = ("/mcp/", "/oauth/token/", "/oauth/revoke/", "/oauth/register/")
_FOR_ANYONE = "/.well-known/"


class _ListedOrigins(CORSMiddleware):
    def is_allowed_origin(self, origin: str) -> bool:
        return is_allowed_origin(origin)


class CrossOrigin:
    """Cookies are never allowed: these endpoints take only what a client sends on purpose."""

    def __init__(self, application: ASGIApp) -> None:
        self._application = application
        self._metadata = CORSMiddleware(application, ["*"], ["GET"], ["*"], allow_private_network=True)
        self._clients = _ListedOrigins(
            application,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["*"],  # A tool chooses the names of its Mcp-Param headers.
            allow_private_network=True,
            expose_headers=["Mcp-Session-Id", "Mcp-Protocol-Version", "WWW-Authenticate", "Retry-After"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        application = self._application
        if b"origin" in dict(scope.get("headers", ())):
            if f"{scope['path']}/".startswith(_FOR_CLIENTS):
                application = self._clients
            elif scope["path"].startswith(_FOR_ANYONE) and scope.get("method") == "OPTIONS":
                application = self._metadata  # Only the preflight: the documents carry their own header.
        await application(scope, receive, send)

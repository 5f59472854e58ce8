"""What an upstream may send back to a client in the middle of a call."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from registry.policy.text.jsontext import Json

Relay = Literal["logging", "subscriptions", "elicitation", "sampling", "roots"]
_ISOLATIONS: dict[str, bool | str] = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "agent"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False),
    "session": "session",
}


def _isolation(value: Any) -> bool | str:
    if (word := str(value).strip().lower()) not in _ISOLATIONS:
        raise ValueError("Give true for a connection for each agent, session for one for each session, or false.")
    return _ISOLATIONS[word]


Isolation = Annotated[bool | Literal["session"], BeforeValidator(_isolation)]

ASKS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
"""Each request that a server can make of a client, and the capability that it needs."""
APPS = "io.modelcontextprotocol/ui"
SHOWS_APPS: Json = {APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}}
TASKS = "io.modelcontextprotocol/tasks"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
URL_REQUIRED = -32042
"""A legacy server's error for a call that can go on once the user has visited the addresses in its data."""
ELICITATION_COMPLETE = "notifications/elicitation/complete"
"""A legacy server says that the user has done what an address was for."""
_OF_ONE_HOP = ("io.modelcontextprotocol/", "toolweir/", "progresstoken", "traceparent", "tracestate", "baggage")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
ANSWER_SECONDS = 600
"""How long a client may take over a question."""


def shared_capabilities(declared: Json, relay: Collection[str]) -> Json:
    """Those that the client has and the admin allows."""
    return {name: declared[name] for name in ASKS.values() if name in relay and isinstance(declared.get(name), dict)}


def forwarded_meta(meta: Json, declared: Json) -> Json:
    """A request's `_meta` for its upstream, with the client's extensions. Tasks are between us and the upstream."""
    own = {name: value for name, value in meta.items() if not name.lower().startswith(_OF_ONE_HOP)}
    extensions = declared.get("extensions")
    if isinstance(extensions, dict) and (shared := {name: it for name, it in extensions.items() if name != TASKS}):
        own[CAPABILITIES_KEY] = {"extensions": shared}
    return own


def handshake_capabilities(relay: Collection[str]) -> Json:
    """A legacy connection declares once for all of its clients, so it declares what any of them may have."""
    parts: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": True}}
    return {name: it for name, it in parts.items() if name in relay} | {"extensions": SHOWS_APPS}


def can_ask(capabilities: Json, method: Any, params: Json) -> bool:
    capability = capabilities.get(ASKS.get(method, "")) if isinstance(method, str) else None
    if capability is None:
        return False
    if method == "elicitation/create":
        return params.get("mode", "form") in tuple(capability or ["form"])
    return "tools" in capability or not params.get("tools")


def as_relayed(params: Json) -> Json:
    """To a client we are one server, so the context of "this server" would be that of every upstream."""
    return {name: value for name, value in params.items() if name != "includeContext"}


def is_logged(level: Any, threshold: str | None) -> bool:
    return threshold is not None and level in LOG_LEVELS[LOG_LEVELS.index(threshold) :]


def is_question(result: Json) -> bool:
    """A modern result that asks the client for input, and to send the request again with it."""
    return result.get("resultType") == "input_required"

"""The headers that HTTP needs and stdio lacks, worked out from the messages that pass."""

import re
from collections.abc import Mapping
from typing import Any

from registry.policy.text.jsontext import Json, dumps

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN = re.compile(r"(?!=\?)[!-~]+")


def part(message: Any, *path: str) -> Any:
    for key in path:
        message = message.get(key) if isinstance(message, dict) else None
    return message


def modern_version(message: Json) -> str | None:
    """The modern era names its version in every request. The legacy era agrees on one, once."""
    version = part(message, "params", "_meta", _VERSION_KEY)
    return version if isinstance(version, str) else None


class Routing:
    """The SDK takes a second to import, so it is loaded only for the rare header that needs its encoding."""

    def __init__(self) -> None:
        self.session: dict[str, str] = {}
        """What the legacy handshake gave."""
        self._version: str | None = None
        self._mirrored: dict[str, Json] = {}

    def headers_for(self, message: Json) -> dict[str, str]:
        method = message.get("method")
        if method == "initialize":
            self.session, self._version = {}, None
        else:
            self._version = modern_version(message) or self._version
        if not self._version or (self.session and not modern_version(message)):
            return self.session
        headers = {"mcp-protocol-version": self._version}
        if isinstance(method, str):
            headers["mcp-method"] = method
            if isinstance(name := part(message, "params", _NAMED_BY.get(method, "")), str):
                headers["mcp-name"] = _encoded(name)
                headers |= (
                    self._parameters(name, part(message, "params", "arguments")) if method == "tools/call" else {}
                )
        return headers

    def learn(self, request: Json, reply: Json, headers: Mapping[str, str]) -> None:
        if request["method"] == "initialize" and isinstance(version := part(reply, "result", "protocolVersion"), str):
            self.session = {"mcp-protocol-version": version}
            if "mcp-session-id" in headers:
                self.session["mcp-session-id"] = headers["mcp-session-id"]
        if request["method"] == "tools/list" and isinstance(tools := part(reply, "result", "tools"), list):
            for tool in tools:
                self._mirrored.pop(name := str(part(tool, "name")), None)
                if '"x-mcp-header"' in dumps(schema := part(tool, "inputSchema")):
                    self._mirrored[name] = schema

    def _parameters(self, name: str, arguments: Any) -> dict[str, str]:
        if name not in self._mirrored or not isinstance(arguments, dict):
            return {}
        from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

        return mcp_param_headers(x_mcp_header_map(self._mirrored[name]), arguments)


def _encoded(value: str) -> str:
    if _PLAIN.fullmatch(value):
        return value
    from mcp.shared.inbound import encode_header_value

    return encode_header_value(value)

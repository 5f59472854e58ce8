"""A well-formed JSON-RPC request of either protocol era, and its answer in that era's form."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request, find_duplicated_routing_header
from mcp_types import INTERNAL_ERROR, MISSING_REQUIRED_CLIENT_CAPABILITY, SERVER_INFO_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.sessions import handshake_of
from registry.policy.results.repairs import for_revision, unstructured
from registry.policy.text.jsontext import Json, dumps, encoded
from registry.policy.upstreams.relays import is_question

SERVER_INFO = {"name": "toolweir", "version": version("toolweir")}
_MODERN_FIELDS = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_MODERN_LIST = dumps({**_MODERN_FIELDS, "_meta": {SERVER_INFO_META_KEY: SERVER_INFO}}).encode()[1:-1]


def error_body(request_id: Any, code: int, message: str, data: Json | None = None) -> bytes:
    error = {"code": code, "message": message, **({"data": data} if data else {})}
    return dumps({"jsonrpc": "2.0", "id": request_id, "error": error}).encode()


def is_id(value: Any) -> bool:
    return type(value) in (str, int)


def is_modern(exchange: Exchange) -> bool:
    revision = exchange.headers.get("mcp-protocol-version")
    return revision is not None and revision not in HANDSHAKE_PROTOCOL_VERSIONS


def revision_of(exchange: Exchange) -> str:
    """Clients before 2025-06-18 send no header, and the specification says which revision to assume for them."""
    named = exchange.headers.get("mcp-protocol-version")
    return named or handshake_of(exchange.headers.get("mcp-session-id", "")).revision or "2025-03-26"


@dataclass(slots=True)
class Request:
    exchange: Exchange
    id: str | int
    method: str
    params: Json
    meta: Json
    modern: bool

    @classmethod
    def read(cls, exchange: Exchange, message: Json) -> Self | None:
        """None for anything malformed, by the SDK's own rules for headers and envelopes."""
        method, params = message.get("method"), message.get("params")
        params = {} if params is None else params
        if not (message.get("jsonrpc") == "2.0" and is_id(message.get("id")) and isinstance(method, str)):
            return None
        if not isinstance(params, dict) or not isinstance(meta := params.get("_meta") or {}, dict):
            return None
        modern = is_modern(exchange)
        has_repeats = len(exchange.headers) < len(exchange.header_lines)
        if modern and (
            (has_repeats and find_duplicated_routing_header(exchange.header_lines))
            or isinstance(classify_inbound_request(message, headers=exchange.headers), InboundLadderRejection)
        ):
            return None
        return cls(exchange, message["id"], method, params, meta, modern)

    async def succeed(self, result: Json) -> None:
        if self.modern:
            meta = {**result.get("_meta", {}), SERVER_INFO_META_KEY: SERVER_INFO}
            result = {"resultType": "complete", **result, "_meta": meta}
        elif is_question(result):
            return await self.fail(INTERNAL_ERROR, "This call is waiting for input from the client that began it.")
        elif not isinstance(result.get("structuredContent", {}), dict):
            # Only the modern era allows structured content that is not an object.
            result = unstructured(result)
        return await self._answer(encoded(for_revision(result, revision_of(self.exchange))))

    async def succeed_with_list(self, name: bytes, items: bytes, meta: Json | None = None) -> None:
        rest = b"," + _MODERN_LIST if self.modern else b""
        if meta:
            fields = {**_MODERN_FIELDS, "_meta": meta | {SERVER_INFO_META_KEY: SERVER_INFO}}
            rest = b"," + dumps(fields if self.modern else {"_meta": meta}).encode()[1:-1]
        await self._answer(b'{"%b":%b%b}' % (name, items, rest))

    async def fail(self, code: int, message: str, *, status: int = 200, data: Json | None = None) -> None:
        status = 400 if code == MISSING_REQUIRED_CLIENT_CAPABILITY else status
        headers = {"retry-after": "2"} if status == 503 else None
        await self.exchange.answer(error_body(self.id, code, message, data), status=status, headers=headers)

    async def _answer(self, result: bytes) -> None:
        await self.exchange.answer(b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (encoded(self.id), result))

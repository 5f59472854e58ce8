"""Agreeing on a protocol version. The SDK's client does the talking, over one of our channels."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from typing import Any, cast

from mcp.client.session import ClientSession
from mcp.shared.dispatcher import CallOptions, Dispatcher
from mcp.shared.exceptions import MCPError
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    Implementation,
    ServerCapabilities,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from registry.policy.text.jsontext import Json
from registry.policy.upstreams.relays import handshake_capabilities
from registry.upstreams.faults import BadStatus, Dropped, Fault, RpcError
from registry.upstreams.mcp.transport import Headers, Transport

try:
    CLIENT_INFO = {"name": "toolweir", "version": version("toolweir")}
except PackageNotFoundError:
    CLIENT_INFO = {"name": "toolweir", "version": "0"}


@dataclass(frozen=True)
class Terms:
    version: str = ""
    envelope: Json | None = None
    """What the stateless era wants in the `_meta` of every request. None in the legacy era."""
    announces: Json = field(default_factory=dict)
    """The lists whose changes it announces, as the stateless era asks for them."""
    logs: bool = False
    instructions: str = ""


async def negotiate(
    channel: Transport, next_id: Callable[[], int], relay: Collection[str], *, modern_first: bool
) -> Terms:
    """Try one era, then the other.

    Only Streamable HTTP should start with the modern probe. Over stdio, some servers exit or fall silent on any first
    message but `initialize`, and a pipe gains nothing from being stateless.
    """
    client = ClientSession(
        dispatcher=cast(Dispatcher[Any], _Dispatcher(channel, next_id, relay)),
        client_info=Implementation(**CLIENT_INFO),
    )
    try:
        if modern_first:
            if failure := await _failure_to_discover(client):
                try:
                    await client.initialize()
                except (RpcError, BadStatus):
                    # A modern server refuses `initialize` too, but what it lacks is a token.
                    if isinstance(failure, BadStatus) and failure.challenge:
                        raise failure from None
                    raise
        else:
            try:
                await client.initialize()
            except RpcError:
                if await _failure_to_discover(client):
                    raise
    except (ValueError, RuntimeError) as error:
        raise Fault("answered the handshake in a way that we do not understand", detail=str(error)) from None
    agreed = client.protocol_version or ""
    envelope = {PROTOCOL_VERSION_META_KEY: agreed, CLIENT_INFO_META_KEY: CLIENT_INFO, CLIENT_CAPABILITIES_META_KEY: {}}
    offers = client.server_capabilities or ServerCapabilities()
    lists = {"tools": offers.tools, "prompts": offers.prompts, "resources": offers.resources}
    announces = {f"{name}ListChanged": True for name, offer in lists.items() if offer and offer.list_changed}
    return Terms(
        agreed,
        envelope if agreed in MODERN_PROTOCOL_VERSIONS else None,
        announces,
        offers.logging is not None,
        client.instructions or "",
    )


async def _failure_to_discover(client: ClientSession) -> Exception | None:
    try:
        await client.discover()
    except (MCPError, BadStatus, Dropped, ValueError, RuntimeError, TimeoutError) as error:
        if isinstance(error, Dropped) and not error.sent:
            raise
        return error
    return None


def result_of(reply: Json) -> Json:
    if reply.get("error") is not None:
        raise RpcError(reply["error"])
    if not isinstance(result := reply.get("result"), dict):
        raise Fault("sent an answer that holds no result", sent=True)
    return result


class _Dispatcher:
    """The sending half of the SDK's dispatcher, which is all that a handshake uses."""

    def __init__(self, channel: Transport, next_id: Callable[[], int], relay: Collection[str]) -> None:
        self._capabilities: Json = handshake_capabilities(relay)
        self._channel = channel
        self._next_id = next_id

    async def send_raw_request(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions) -> Json:
        sent = {**(params or {}), **({"capabilities": self._capabilities} if method == "initialize" else {})}
        request = {"jsonrpc": "2.0", "id": self._next_id(), "method": method, "params": sent}
        async with asyncio.timeout(opts.get("timeout")):
            try:
                return result_of(await self._channel.exchange(request, _headers(opts)))
            except RpcError as error:
                if method == "server/discover":  # In its own type, the SDK reads it for a version that both speak.
                    raise MCPError(error.code, error.cause, error.data) from None
                raise

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions) -> None:
        await self._channel.send({"jsonrpc": "2.0", "method": method}, _headers(opts))


def _headers(opts: CallOptions) -> Headers:
    return {name.lower(): value for name, value in opts.get("headers", {}).items()}

"""Sends a response's head with its body. Apart, they cost two system calls and wake the client twice."""

import asyncio
from typing import cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from registry.gateway.clients.exchange import HAS_ARRIVED


class HttpProtocol(HttpToolsProtocol):
    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.cycle and self.cycle.transport is self.transport:
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))

    def on_message_complete(self) -> None:
        super().on_message_complete()
        cast(Scope, self.scope)[HAS_ARRIVED] = True


class _HeadWithBody:
    """One response's transport. Only a head that states a length is held, so a stream still opens at once."""

    __slots__ = ("_head", "_is_first", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._is_first = transport, b"", True

    def write(self, data: bytes) -> None:
        is_first, self._is_first = self._is_first, False
        if is_first and b"\r\ncontent-length: " in data:
            self._head = data
        elif self._head:
            head, self._head = self._head, b""
            self._transport.writelines([head, data] if data else [head])
        else:
            self._transport.write(data)

    def close(self) -> None:
        if self._head and not self._transport.is_closing():
            self.write(b"")
        self._transport.close()

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)

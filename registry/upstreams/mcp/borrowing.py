"""The console and the jobs use the gateway's child processes, so that a sync or a trial starts no second one.

Messages are pickled: only the processes of one `toolweir serve` can reach a `PrivatePort`.
"""

import asyncio
import pickle
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar

from registry.policy.text.jsontext import Json
from registry.upstreams.mcp.backchannel import Listener, refusal
from registry.upstreams.mcp.connection import McpConnection
from registry.upstreams.net.ipc import BROKEN, PrivatePort, read_frame, write_frame
from registry.upstreams.protocol import CallerHeaders, Interrupted, Target, Unavailable, UpstreamError


class BorrowedConnection(McpConnection):
    """It connects by itself only if the gateway does not serve this target, as with a draft's."""

    gateway: ClassVar[PrivatePort | None] = None
    """Set in the processes that run beside a gateway."""
    borrows_all: ClassVar[bool] = False
    """Set where announced changes are synced, since a server may show one only to the session that it told."""

    @classmethod
    def suits(cls, target: Target) -> bool:
        """A second connection to a shared URL does no harm, and keeps the work out of the gateway."""
        return cls.gateway is not None and (cls.borrows_all or target.kind == "stdio" or bool(target.owner))

    async def request(self, method: str, params: Json, **options: Any) -> Json:
        listener, plain = options.get("listener"), options | {"on_progress": None, "listener": None}
        result: Json | None = await self._borrow(_request, method, params, plain, listener.owner if listener else "")
        return await super().request(method, params, **options) if result is None else result

    async def list_tools(self) -> list[Any]:
        tools: list[Any] | None = await self._borrow(McpConnection.list_tools)
        return await super().list_tools() if tools is None else tools

    async def _borrow(self, work: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        assert self.gateway
        target = self._target
        if target.caller_headers:  # The holder's name is enough to find its connection.
            target = replace(target, caller_headers=CallerHeaders(target.caller_headers.holder, {}))
        try:
            reader, writer = await self.gateway.connect()
        except OSError:
            raise Unavailable(f"Upstream {target.name!r} was not asked, because the gateway is too busy.") from None
        with closing(writer):
            write_frame(writer, {}, pickle.dumps((target, work, arguments)))
            try:
                head, body = await read_frame(reader)
            except BROKEN:
                raise Interrupted(f"The gateway process ended while it asked upstream {target.name!r}.") from None
        if not head["failed"]:
            return pickle.loads(body)
        kind, message, fields = pickle.loads(body)
        error = kind.__new__(kind, message)
        vars(error).update(fields)
        raise error


async def lend(
    find: Callable[[Target], McpConnection | None], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """The gateway's side. A borrower that hangs up cancels its request."""
    target, work, arguments = pickle.loads((await read_frame(reader))[1])

    async def answer() -> None:
        try:
            connection = find(target)
            result = await work(connection, *arguments) if connection else None
            write_frame(writer, {"failed": False}, pickle.dumps(result))
        except UpstreamError as error:
            write_frame(writer, {"failed": True}, pickle.dumps((type(error), str(error), vars(error))))

    async with asyncio.TaskGroup() as group:
        answering = group.create_task(answer())
        try:
            await reader.read()
        except OSError:
            writer.close()
        answering.cancel()


async def _request(connection: McpConnection, method: str, params: Json, options: Json, owner: str) -> Json:
    """There is no client to ask, but the connection must know whose request it carries."""

    async def ignore(params: Json) -> None:
        return None

    async def refuse(method: str, params: Json) -> Json:
        return refusal("The client does not support this request.")

    options["listener"] = Listener(owner, {}, None, ignore, refuse) if owner else None
    return await connection.request(method, params, **options)

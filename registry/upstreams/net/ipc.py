"""Connections and messages between Toolweir's own processes on one machine."""

import asyncio
import json
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress

from registry.policy.text.jsontext import Json
from registry.upstreams.net.background import Tasks

BROKEN = (OSError, asyncio.IncompleteReadError)
_SIZES = struct.Struct("!II")

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class PrivatePort:
    """A listening socket with no address: only processes that were forked after it was made can use it.

    A connection is one end of a new pair, sent through this one. It waits there until some process accepts it.
    """

    def __init__(self) -> None:
        self._connecting, self._listening = socket.socketpair()
        self._connecting.setblocking(False)
        self._listening.setblocking(False)

    def fileno(self) -> int:
        """Readable while a connection waits."""
        return self._listening.fileno()

    async def connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Raises OSError if too many wait already."""
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._connecting, [b"."], [theirs.fileno()])
            except OSError:
                ours.close()
                raise
        return await asyncio.open_unix_connection(sock=ours)

    @asynccontextmanager
    async def accepting(self, handler: Handler, *, grace: float | None) -> AsyncIterator[None]:
        """On the way out, those that were accepted get `grace` seconds to finish, or with None as long as it takes."""
        loop, tasks = asyncio.get_running_loop(), Tasks()

        async def handle(connection: socket.socket) -> None:
            reader, writer = await asyncio.open_unix_connection(sock=connection)
            with closing(writer), suppress(*BROKEN):
                await handler(reader, writer)

        def accept() -> None:
            with suppress(BlockingIOError):  # Another process was quicker.
                for number in socket.recv_fds(self._listening, 1, 1)[1]:
                    connection = socket.socket(fileno=number)
                    connection.set_inheritable(False)
                    tasks.start(handle(connection))

        loop.add_reader(self.fileno(), accept)
        try:
            yield
        finally:
            loop.remove_reader(self.fileno())
            await tasks.finish(grace)


def write_frame(writer: asyncio.StreamWriter, head: Json, body: bytes = b"") -> None:
    """`head` is JSON, but for an ASGI message's headers and other short bytes."""
    if not writer.is_closing():
        text = json.dumps(head, default=lambda raw: raw.decode("latin-1")).encode()
        writer.write(_SIZES.pack(len(text), len(body)) + text + body)


async def read_frame(reader: asyncio.StreamReader) -> tuple[Json, bytes]:
    head_size, body_size = _SIZES.unpack(await reader.readexactly(_SIZES.size))
    head = json.loads(await reader.readexactly(head_size))
    if "headers" in head:
        head["headers"] = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in head["headers"]]
    return head, await reader.readexactly(body_size)

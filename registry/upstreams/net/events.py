"""Reading a stream of server-sent events."""

import re

import aiohttp

from registry.upstreams.faults import Fault
from registry.upstreams.net import wire
from registry.upstreams.net.http import read_chunk

_LINE_END = re.compile(rb"\r\n|\n|\r")


class EventParser:
    def __init__(self) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0
        self._line = bytearray()
        self._after_return = False
        self._kind = b""
        self._id = ""
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """The kind and data of each event that this chunk completes."""
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        *complete, rest = _LINE_END.split(chunk) if b"\r" in chunk else chunk.split(b"\n")
        events = []
        for piece in complete:
            if line := bytes(self._line) + piece:
                self._line.clear()
                self._take(line)
                continue
            if data := b"\n".join(self._data):
                events.append((self._kind or b"message", data))
            self.last_id = self._id
            self._kind, self._data, self._size = b"", [], 0
        self._line += rest
        self._check_size()
        return events

    def _take(self, line: bytes) -> None:
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
            self._size += len(value) + 1
            self._check_size()
        elif field == b"event":
            self._kind = value
        elif field == b"id":
            self._id = value.decode(errors="replace")
        elif field == b"retry" and value.isdigit() and len(value) < 9:
            self.retry_seconds = int(value) / 1000

    def _check_size(self) -> None:
        if self._size + len(self._line) > wire.MAX_MESSAGE_BYTES:
            raise Fault(wire.TOO_LARGE, sent=True)


class Events:
    """The events of one response, as an asynchronous iterator."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.parser = EventParser()
        self._response = response
        self._ready: list[tuple[bytes, bytes]] = []

    def __aiter__(self) -> "Events":
        return self

    async def __anext__(self) -> tuple[bytes, bytes]:
        while not self._ready:
            if not (chunk := await read_chunk(self._response)):
                raise StopAsyncIteration
            self._ready = self.parser.feed(chunk)[::-1]
        return self._ready.pop()

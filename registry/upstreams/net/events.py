"""Reading a stream of server-sent events."""

import asyncio

from registry.upstreams.faults import Fault
from registry.upstreams.net import wire
from registry.upstreams.net.http import Response, read_chunk
from registry.upstreams.net.shares import BYTES_AS_A_MESSAGE, Pace, Reservation

_PIECE_BYTES, _FEW_LINES = 4096, 64
_LINES_AS_A_MESSAGE = 8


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
        self._overhead = 0.0

    @property
    def held_bytes(self) -> int:
        return self._size + len(self._line)

    def take_overhead(self) -> float:
        """What the lines without data have cost since the last time, counted in messages."""
        overhead, self._overhead = self._overhead, 0
        return overhead

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """The kind and data of each event that this chunk completes."""
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *complete, rest = chunk.split(b"\n")
        events = []
        for piece in complete:
            if line := bytes(self._line) + piece:
                self._line.clear()
                self._take(line)
                continue
            self._overhead += 1 / _LINES_AS_A_MESSAGE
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
        if field != b"data" or not value:
            self._overhead += 1 / _LINES_AS_A_MESSAGE + len(line) / BYTES_AS_A_MESSAGE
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
        if self.held_bytes > wire.MAX_MESSAGE_BYTES:
            self._data, self._line = [], bytearray()
            raise Fault(wire.TOO_LARGE, sent=True)


class Events:
    """The events of one response, as an asynchronous iterator. It never parses many lines without yielding."""

    def __init__(self, response: Response, pace: Pace | None = None, reservation: Reservation | None = None) -> None:
        self.parser = EventParser()
        self._response, self._pace, self._reservation = response, pace, reservation
        self._ready: list[tuple[bytes, bytes]] = []
        self._pieces: list[bytes] = []

    def __aiter__(self) -> "Events":
        return self

    async def __anext__(self) -> tuple[bytes, bytes]:
        while not self._ready:
            if self._pace:
                await self._pace.rest(self.parser.take_overhead())
            if self._reservation:
                await self._reservation.grow_to(self.parser.held_bytes)
            if self._pieces:
                await asyncio.sleep(0)
            elif chunk := await read_chunk(self._response):
                self._pieces = _in_pieces(chunk)[::-1]
            else:
                raise StopAsyncIteration
            self._ready = self.parser.feed(self._pieces.pop())[::-1]
        if self._reservation:
            await self._reservation.complete(len(self._ready[-1][1]))
        return self._ready.pop()


def _in_pieces(chunk: bytes) -> list[bytes]:
    if len(chunk) <= _PIECE_BYTES or chunk.count(b"\n") + chunk.count(b"\r") <= _FEW_LINES:
        return [chunk]
    return [chunk[start : start + _PIECE_BYTES] for start in range(0, len(chunk), _PIECE_BYTES)]

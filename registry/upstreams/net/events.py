"""Reading a stream of server-sent events."""

import aiohttp

from registry.upstreams.net.event_parser import EventParser
from registry.upstreams.net.web import read_chunk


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

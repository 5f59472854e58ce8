"""One request to an authorisation server, or for a metadata document, under the outbound rules."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass

from registry.policy.text.jsontext import Json, loads, storable
from registry.upstreams.faults import Fault, explain
from registry.upstreams.protocol import Target

TIMEOUT_SECONDS = 15
_MAX_BYTES = 256 * 1024


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: Json
    """Empty unless it was a JSON object."""

    def text(self, name: str) -> str:
        value = self.body.get(name)
        return value if isinstance(value, str) else ""

    def texts(self, name: str) -> tuple[str, ...]:
        values = self.body.get(name)
        return tuple(it for it in values if isinstance(it, str)) if isinstance(values, list) else ()

    @property
    def error(self) -> str:
        return storable(self.text("error") or f"HTTP {self.status}", 60)


def ask(
    url: str,
    *,
    from_operator: bool,
    headers: Mapping[str, str] | None = None,
    body: str | None = None,
    follows: bool = False,
    seconds: float = TIMEOUT_SECONDS,
) -> Answer:
    """A GET, or with `body` a POST. Raises Fault. Only what holds no secret may follow a redirect."""

    async def exchange() -> Answer:
        from registry.upstreams.net.http import read_chunk  # aiohttp is slow to load.
        from registry.upstreams.net.web import WebClient

        server = Target("", "url", url=url, from_operator=from_operator)
        sent = {"accept": "application/json", **(headers or {})}
        async with asyncio.timeout(seconds), aclosing(WebClient(server)) as web:
            # The operator's leave is for the one address, and not for wherever that points.
            send = web.request if follows and not from_operator else web.send
            data = b""
            async with await send("POST" if body else "GET", web.url, sent, body.encode() if body else None) as got:
                while chunk := await read_chunk(got):
                    if len(data := data + chunk) > _MAX_BYTES:
                        raise Fault(f"sent an answer of more than {_MAX_BYTES >> 10} KiB")
        document = None
        with suppress(ValueError):
            document = loads(data.removeprefix(b"\xef\xbb\xbf"))
        said = {name.lower(): value for name, value in got.headers.items()}
        return Answer(got.status, said, document if isinstance(document, dict) else {})

    try:
        with ThreadPoolExecutor(1) as thread:  # The caller's may be running a loop.
            return thread.submit(asyncio.run, exchange()).result()
    except TimeoutError:
        raise Fault("did not answer in time") from None


@contextmanager
def blaming(target: Target, what: str = "an authorisation server") -> Iterator[None]:
    """Words a Fault in the block as one of the upstream's `what`."""
    try:
        yield
    except Fault as fault:
        raise explain(Fault(f"has {what} that {fault.cause}", detail=fault.detail), target) from None

"""The one HTTP client. `toolweir connect` uses it too, so it must not import Django.

aiohttp connects, pools and parses. Its session is left out: that would cost a tenth of a small call, and would send
some requests twice by itself.
"""

import asyncio
import re
from typing import NamedTuple, Self

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage
from yarl import URL

from registry.upstreams.faults import Dropped, Fault
from registry.upstreams.net import tls, wire
from registry.upstreams.net.proxies import proxy_for
from registry.upstreams.net.shares import Reservation

CONNECT_SECONDS = 10
# Under the five seconds after which uvicorn and Node close an idle connection: a write that is sent just as
# its connection closes cannot be sent again.
KEEP_ALIVE_SECONDS = 4
_FROM_A_PROXY = (500, 502, 503, 504)
_WITH_A_BODY, _WITHOUT_ONE = ("POST", "PUT", "PATCH"), ("GET", "HEAD", "OPTIONS", "TRACE")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


class Response:
    """Its connection returns to the pool when the body has arrived, and is closed if this is closed before."""

    __slots__ = ("_connection", "content", "headers", "status", "url")

    def __init__(self, url: URL, head: RawResponseMessage, content: aiohttp.StreamReader, connection: Connection):
        self.url, self.status, self.headers, self.content = url, head.code, head.headers, content
        self._connection: Connection | None = connection
        content.on_eof(self._release)

    def _release(self) -> None:
        if connection := self._connection:
            self._connection = None
            if _is_still_sending(connection):  # The server answered early, and may never read the rest.
                _close(connection)
            else:
                connection.release()

    def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            self.content.set_exception(aiohttp.ClientConnectionError())
            _close(connection)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


def _is_still_sending(connection: Connection) -> bool:
    transport = connection.transport
    return transport is not None and not transport.is_closing() and transport.get_write_buffer_size() > 0


def _close(connection: Connection) -> None:
    """A transport that is merely closed goes on sending what it holds."""
    if connection.transport and _is_still_sending(connection):
        connection.transport.abort()
    connection.close()


class _Way(NamedTuple):
    """To one origin."""

    connector: aiohttp.TCPConnector
    request: aiohttp.ClientRequest
    """It is never sent. It tells the connector where to go, and holds the headers that every request has."""
    is_forwarded: bool
    """Whether a proxy reads the requests, and is no tunnel."""


class HttpClient:
    """Pooled requests that fail only with a Fault, which says whether the request may have arrived.

    It goes through the environment's proxy, follows no redirect, keeps no cookie, sends nothing twice, and sets no
    limit on the time that an answer takes.
    """

    def __init__(self, *, resolver: AbstractResolver | None = None) -> None:
        self._proxies: dict[tuple[str, str | None, int | None], URL | None] = {}
        self._ways: dict[tuple[str, str | None], _Way] = {}
        self._timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS)
        self._pooled = aiohttp.TCPConnector(limit=0, resolver=resolver, keepalive_timeout=KEEP_ALIVE_SECONDS)
        # Some proxies close after each plain request without saying so, which would leave the next one in doubt.
        self._unpooled = aiohttp.TCPConnector(limit=0, resolver=resolver, force_close=True)

    async def route(self, url: URL) -> URL | None:
        """The proxy to go through, if any."""
        origin = (url.scheme, url.raw_host, url.port)
        if origin not in self._proxies:
            self._proxies[origin] = proxy_for(url)
        return self._proxies[origin]

    def _way_to(self, url: URL, proxy: URL | None) -> _Way:
        if (way := self._ways.get(origin := (url.scheme, url.host_port_subcomponent))) is None:
            trust = tls.https_context() if "https" in (url.scheme, proxy and proxy.scheme) else True
            is_forwarded = proxy is not None and url.scheme == "http"
            request = aiohttp.ClientRequest(
                "GET",
                url.origin(),
                headers={"Connection": "close"} if is_forwarded else None,
                loop=asyncio.get_running_loop(),
                proxy=proxy,
                ssl=trust,
            )
            way = self._ways[origin] = _Way(self._unpooled if is_forwarded else self._pooled, request, is_forwarded)
        return way

    async def _connect(self, way: _Way) -> Connection:
        if way.connector.closed:
            raise Dropped("was disconnected")
        try:
            return await way.connector.connect(way.request, [], self._timeout)
        except TimeoutError:
            raise aiohttp.ConnectionTimeoutError from None

    async def send(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Response:
        proxy, connection = await self.route(url), None
        try:
            connection = await self._connect(way := self._way_to(url, proxy))
            protocol = connection.protocol
            assert protocol is not None
            protocol.set_response_params(skip_payload=method == "HEAD", read_until_eof=True)
            if protocol.transport and not protocol.transport.is_closing():
                protocol.transport.write(_head(way, method, url, headers, body) + (body or b""))
            head, content = await protocol.read()
            while 100 <= head.code < 200 and head.code != 101:
                head, content = await protocol.read()
            if proxy and head.code == 407:
                raise _refused_by(proxy, url, head.code)
        except BaseException as error:
            if connection:
                _close(connection)
            raise _as_fault(error, url, proxy) from None
        return Response(url, head, content, connection)

    async def reach(self, url: URL) -> None:
        """Opens a connection, TLS included, and sends no request."""
        proxy = await self.route(url)
        try:
            if proxy and url.scheme == "http":
                # Only the proxy would be reached, so it is asked for an answer that no API acts on.
                async with asyncio.timeout(CONNECT_SECONDS), await self.send("OPTIONS", url, {}, None) as response:
                    if response.status in _FROM_A_PROXY:
                        raise _refused_by(proxy, url, response.status)
            else:
                (await self._connect(self._way_to(url, proxy))).close()
        except Exception as error:
            raise _as_fault(error, url, proxy) from None

    async def aclose(self) -> None:
        await self._pooled.close()
        await self._unpooled.close()


def _head(way: _Way, method: str, url: URL, given: dict[str, str], body: bytes | None) -> bytes:
    headers = way.request.headers.copy()
    headers.update(given)
    headers.popall("Transfer-Encoding", None)
    if body is None and method in _WITHOUT_ONE:
        headers.popall("Content-Length", None)
    else:
        headers["Content-Length"] = str(len(body or b""))
    if body is not None or method in _WITH_A_BODY:
        headers.setdefault("Content-Type", "application/octet-stream")
    target = str(url.with_user(None).with_fragment(None)) if way.is_forwarded else url.raw_path_qs
    lines = [f"{method} {target} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    if _CONTROL.search("".join(lines)):
        raise ValueError("a control character")
    return "\r\n".join(lines).encode()


def _as_fault(error: BaseException, url: URL, proxy: URL | None) -> BaseException:
    # An origin leaves out the login.
    way = f"{url.origin()} through the proxy {proxy.origin()}" if proxy else url.origin()
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return Fault("could not be reached securely", detail=f"{error}\n{tls.ADVICE}")
        case aiohttp.ClientHttpProxyError():
            return _refused_by(proxy or url, url, error.status)
        case aiohttp.ClientSSLError():
            return Fault("could not be reached securely", detail=str(error))
        case aiohttp.ClientConnectorError():
            return Dropped("could not be reached", detail=f"{way}: {error.os_error}")
        case aiohttp.ConnectionTimeoutError():
            return Dropped("could not be reached", detail=f"{way} did not accept a connection.")
        case ValueError():
            detail = "Check the URL, and check the headers for line breaks and other control characters."
            return Fault("has a URL or a header that cannot be sent", detail=detail)
    return dropped(error) if isinstance(error, _BROKEN) else error


def _refused_by(proxy: URL, url: URL, status: int) -> Dropped:
    login = f"Check the login in {url.scheme.upper()}_PROXY."
    advice = login if status in (401, 407) else f"If {url.host} needs no proxy, add it to NO_PROXY."
    return Dropped("could not be reached", detail=f"The proxy {proxy.origin()} answered HTTP {status}. {advice}")


def dropped(error: BaseException | None = None) -> Dropped:
    # Only the kind of error: aiohttp's own text can quote the URL, and so a key in it.
    return Dropped("closed the connection before it answered", sent=True, detail=type(error).__name__ if error else "")


async def read_chunk(response: Response) -> bytes:
    try:
        return await response.content.readany()
    except _BROKEN as error:
        raise dropped(error) from None


async def read_body(response: Response, reservation: Reservation | None = None) -> bytes:
    declared = response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:20]) > wire.MAX_MESSAGE_BYTES:
        raise Fault(wire.TOO_LARGE, sent=True)
    chunks, size = [], 0
    while chunk := await read_chunk(response):
        chunks.append(chunk)
        if (size := size + len(chunk)) > wire.MAX_MESSAGE_BYTES:
            chunks.clear()  # The traceback keeps this frame for as long as the error is being told.
            raise Fault(wire.TOO_LARGE, sent=True)
        if reservation:
            await reservation.grow_to(size)
    if reservation:
        await reservation.complete(size)
    return b"".join(chunks)


def is_event_stream(response: Response) -> bool:
    return response.status == 200 and response.content_type.startswith("text/event-stream")

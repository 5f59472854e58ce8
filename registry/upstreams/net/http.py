"""The one HTTP client. `toolweir connect` uses it too, so it must not import Django."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from ssl import SSLContext

import aiohttp
from aiohttp.abc import AbstractResolver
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


class HttpClient:
    """Pooled requests that fail only with a Fault, which says whether the request may have arrived.

    It goes through the environment's proxy, follows no redirect, and sets no limit on the time that an answer takes.
    """

    def __init__(
        self,
        *,
        resolver: AbstractResolver | None = None,
        middlewares: Sequence[aiohttp.ClientMiddlewareType] = (),
    ) -> None:
        self._proxies: dict[tuple[str, str | None, int | None], URL | None] = {}
        self._new_session = partial(
            aiohttp.ClientSession,
            # Agents share this client, so it must remember nothing from one call to the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
            middlewares=middlewares,
        )
        self._new_connector = partial(aiohttp.TCPConnector, limit=0, resolver=resolver)
        self._connector = self._new_connector(keepalive_timeout=KEEP_ALIVE_SECONDS)
        self._session = self._new_session(connector=self._connector)
        self._unpooled: aiohttp.ClientSession | None = None

    def _session_for(self, url: URL, proxy: URL | None) -> aiohttp.ClientSession:
        """Some proxies close after each plain request without saying so, which would leave the next one in doubt."""
        if not proxy or url.scheme == "https" or self._session.closed:
            return self._session
        self._unpooled = self._unpooled or self._new_session(connector=self._new_connector(force_close=True))
        return self._unpooled

    async def route(self, url: URL) -> URL | None:
        """The proxy to go through, if any."""
        origin = (url.scheme, url.raw_host, url.port)
        if origin not in self._proxies:
            self._proxies[origin] = proxy_for(url)
        return self._proxies[origin]

    async def send(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> aiohttp.ClientResponse:
        proxy = await self.route(url)
        with self._as_faults(url, proxy):
            response = await self._session_for(url, proxy).request(
                method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy, ssl=_trust(url, proxy)
            )
        if proxy and response.status == 407:
            response.close()
            raise _refused_by(proxy, url, response.status)
        return response

    async def reach(self, url: URL) -> None:
        """Opens a connection, TLS included, and sends no request."""
        proxy, loop = await self.route(url), asyncio.get_running_loop()
        with self._as_faults(url, proxy):
            request = aiohttp.ClientRequest("GET", url, loop=loop, proxy=proxy, ssl=_trust(url, proxy))
            if proxy and url.scheme == "http":
                # Only the proxy would be reached, so it is asked for an answer that no API acts on.
                async with asyncio.timeout(CONNECT_SECONDS), await self.send("OPTIONS", url, {}, None) as response:
                    if response.status in _FROM_A_PROXY:
                        raise _refused_by(proxy, url, response.status)
                return
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    connection = await self._connector.connect(request, [], self._session.timeout)
            except TimeoutError:
                raise aiohttp.ConnectionTimeoutError from None
            connection.close()

    @contextmanager
    def _as_faults(self, url: URL, proxy: URL | None) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            raise Fault("could not be reached securely", detail=f"{error}\n{tls.ADVICE}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise _refused_by(proxy or url, url, error.status) from None
        except aiohttp.ClientSSLError as error:
            raise Fault("could not be reached securely", detail=str(error)) from None
        except aiohttp.ClientConnectorError as error:
            raise Dropped("could not be reached", detail=f"{_way(url, proxy)}: {error.os_error}") from None
        except aiohttp.ConnectionTimeoutError:
            raise Dropped("could not be reached", detail=f"{_way(url, proxy)} did not accept a connection.") from None
        except ValueError:
            detail = "Check the URL, and check the headers for line breaks and other control characters."
            raise Fault("has a URL or a header that cannot be sent", detail=detail) from None
        except (aiohttp.ClientError, OSError) as error:
            raise dropped(error) from None
        except RuntimeError:
            if self._session.closed:
                raise Dropped("was disconnected") from None
            raise

    async def aclose(self) -> None:
        await self._session.close()
        if self._unpooled:
            await self._unpooled.close()


def _trust(url: URL, proxy: URL | None) -> SSLContext | bool:
    return tls.https_context() if "https" in (url.scheme, proxy and proxy.scheme) else True


def _way(url: URL, proxy: URL | None) -> str:
    """An origin leaves out the login."""
    return f"{url.origin()} through the proxy {proxy.origin()}" if proxy else str(url.origin())


def _refused_by(proxy: URL, url: URL, status: int) -> Dropped:
    login = f"Check the login in {url.scheme.upper()}_PROXY."
    advice = login if status in (401, 407) else f"If {url.host} needs no proxy, add it to NO_PROXY."
    return Dropped("could not be reached", detail=f"The proxy {proxy.origin()} answered HTTP {status}. {advice}")


def dropped(error: Exception | None = None) -> Dropped:
    # Only the kind of error: aiohttp's own text can quote the URL, and so a key in it.
    return Dropped("closed the connection before it answered", sent=True, detail=type(error).__name__ if error else "")


async def read_chunk(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readany()
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise dropped(error) from None


async def read_body(response: aiohttp.ClientResponse, reservation: Reservation | None = None) -> bytes:
    if (response.content_length or 0) > wire.MAX_MESSAGE_BYTES:
        raise Fault(wire.TOO_LARGE, sent=True)
    chunks, size = [], 0
    while chunk := await read_chunk(response):
        chunks.append(chunk)
        if (size := size + len(chunk)) > wire.MAX_MESSAGE_BYTES:
            chunks.clear()  # The traceback keeps this frame for as long as the error is being told.
            raise Fault(wire.TOO_LARGE, sent=True)
        if reservation:
            await reservation.grow_to(size)
    return b"".join(chunks)


def is_event_stream(response: aiohttp.ClientResponse) -> bool:
    return response.status == 200 and response.headers.get("content-type", "").lower().startswith("text/event-stream")


async def send_only_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """A middleware: on these errors aiohttp would send a PUT or a DELETE again by itself."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise dropped(error) from None

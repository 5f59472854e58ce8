"""The one HTTP client. `toolweir connect` uses it too, so it must not import Django."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from registry.upstreams.faults import Dropped, Fault
from registry.upstreams.net import wire

CONNECT_SECONDS = 10
# Under the five seconds after which uvicorn and Node close an idle connection: a write that is sent just as
# its connection closes cannot be sent again.
KEEP_ALIVE_SECONDS = 4


class HttpClient:
    """Pooled requests that fail only with a Fault, which says whether the request may have arrived.

    It follows no redirect, and sets no limit on the time that an answer takes.
    """

    def __init__(
        self,
        *,
        resolver: AbstractResolver | None = None,
        proxy: str | None = None,
        middlewares: Sequence[aiohttp.ClientMiddlewareType] = (),
    ) -> None:
        self._proxy = URL(proxy) if proxy else None
        self._connector = aiohttp.TCPConnector(limit=0, resolver=resolver, keepalive_timeout=KEEP_ALIVE_SECONDS)
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            # Agents share this client, so it must remember nothing from one call to the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
            middlewares=middlewares,
            proxy=self._proxy,
        )

    async def send(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> aiohttp.ClientResponse:
        with self._as_faults(url):
            return await self._session.request(method, url, headers=headers, data=body, allow_redirects=False)

    async def reach(self, url: URL) -> None:
        """Opens a connection, TLS included, and sends no request."""
        request = aiohttp.ClientRequest("GET", url, loop=asyncio.get_running_loop(), proxy=self._proxy)
        with self._as_faults(url):
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    connection = await self._connector.connect(request, [], self._session.timeout)
            except TimeoutError:
                raise aiohttp.ConnectionTimeoutError from None
            connection.close()

    @contextmanager
    def _as_faults(self, url: URL) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientSSLError as error:
            raise Fault("could not be reached securely", detail=str(error)) from None
        except aiohttp.ClientConnectorError as error:
            raise Dropped("could not be reached", detail=f"{url.origin()}: {error.os_error}") from None
        except aiohttp.ConnectionTimeoutError:
            raise Dropped("could not be reached", detail=f"{url.origin()} did not accept a connection.") from None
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


def dropped(error: Exception | None = None) -> Dropped:
    # Only the kind of error: aiohttp's own text can quote the URL, and so a key in it.
    return Dropped("closed the connection before it answered", sent=True, detail=type(error).__name__ if error else "")


async def read_chunk(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readany()
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise dropped(error) from None


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    if (response.content_length or 0) > wire.MAX_MESSAGE_BYTES:
        raise Fault(wire.TOO_LARGE, sent=True)
    chunks, size = [], 0
    while chunk := await read_chunk(response):
        chunks.append(chunk)
        if (size := size + len(chunk)) > wire.MAX_MESSAGE_BYTES:
            raise Fault(wire.TOO_LARGE, sent=True)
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

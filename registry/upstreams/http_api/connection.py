"""An HTTP API as a `Connection`. A call follows its tool's pinned route, and never reads the document."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urljoin

from yarl import URL

from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.openapi.auth import NO_PLACE, lacks_a_place
from registry.policy.upstreams.openapi.document import is_whole
from registry.policy.upstreams.openapi.request import build_request
from registry.policy.upstreams.openapi.response import result_of
from registry.policy.upstreams.openapi.route import ROUTE, Route
from registry.policy.upstreams.openapi.styles import Unsendable
from registry.policy.upstreams.openapi.tools import Progress, tools_of
from registry.upstreams.faults import Dropped, Fault, explain, secrets_of
from registry.upstreams.http_api.credentials import Credentials, credentials_of
from registry.upstreams.http_api.document import is_home, load_document
from registry.upstreams.net.background import Tasks
from registry.upstreams.net.shares import Reservation
from registry.upstreams.net.trace import TRACE
from registry.upstreams.protocol import OnProgress, Target, TimedOut, UnfitArguments, UpstreamError

if TYPE_CHECKING:
    from registry.upstreams.net.web import WebClient

DOCUMENT_SECONDS = 120
INLINE_BYTES = 16_000
"""A longer response is turned into a result off the event loop."""
_STATUSES_OF_AN_OUTAGE = (401, 502, 503, 504)

_FAILED_A_CALL = "answered a call with HTTP"

Answer = tuple[int, dict[str, str], bytes]


def is_failed_answer(error: str) -> bool:
    """Whether the API was reached, and answered a call as one that is out of order does."""
    return _FAILED_A_CALL in error


class ApiConnection:
    def __init__(self, target: Target, on_health: Callable[[UpstreamError | None], None] = lambda error: None) -> None:
        self._target = target
        self._on_health = on_health
        self._secrets = tuple(secrets_of(target))
        self._clients: dict[str, WebClient] = {}
        self._closing = Tasks()
        self._active = 0
        self._idle_seconds: float | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    async def list_tools(self, progress: Progress | None = None) -> list[Any]:
        target = self._target
        with self._explained(seconds := max(DOCUMENT_SECONDS, target.timeout)):
            try:
                async with asyncio.timeout(seconds):
                    document = await load_document(target)
                server = self._server(document.server())
                if server and (target.auth or target.headers) and not is_home(target, server):
                    detail = f"The document names {server}. If the credentials are for it, give that as base_url."
                    raise Fault("has credentials for another address than its document names", detail=detail)
                tools = await asyncio.to_thread(tools_of, document, progress)
                if lacks_a_place(dict(target.auth), (tool[ROUTE] for tool in tools)):
                    raise Fault(f"cannot be called. {NO_PLACE.removesuffix('.')}")
                return tools
            except Invalid as error:
                raise Fault(f"has a document that cannot be used. {str(error).removesuffix('.')}") from None

    async def reach(self, written: str) -> bool:
        """Connects to the API and sends nothing, since a request might cost money. False if it has no address."""
        from registry.upstreams.net.web import WebClient  # aiohttp is slow to load.

        if not (server := self._server(written)):
            return False
        with self._explained(self._target.timeout):
            client = WebClient(replace(self._target, url=server, headers=()))
            try:
                await client.reach(client.url)
            finally:
                await client.aclose()
        return True

    async def call_tool(
        self, name: str, arguments: Json, *, is_read: bool, on_progress: OnProgress | None, route: Json | None = None
    ) -> Json:
        with self._explained(self._target.timeout):
            if route is None:
                raise Fault(f"is now an HTTP API, and {name} is not from its document. An admin must review the inbox")
            async with asyncio.timeout(self._target.timeout):
                status, headers, body = await self._exchange(cast(Route, route), arguments, is_read)
            is_down = status in _STATUSES_OF_AN_OUTAGE
            self._on_health(explain(Fault(f"{_FAILED_A_CALL} {status}"), self._target) if is_down else None)
            secrets = tuple(secrets_of(self._target)) if self._target.caller_headers else self._secrets
            result = partial(result_of, route["method"], status, headers, body, is_read=is_read, secrets=secrets)
            return result() if len(body) <= INLINE_BYTES else await asyncio.to_thread(result)

    async def _exchange(self, route: Route, arguments: Json, is_read: bool) -> Answer:
        from registry.upstreams.net.http import read_body  # aiohttp is slow to load.
        from registry.upstreams.net.web import WebClient

        if not (server := self._server(route["server"])):
            raise Fault("has no address, because its document names no server. An admin must set its base_url")
        at_home = is_home(self._target, server)
        if server not in self._clients:
            bare = replace(
                self._target, url=server, headers=(), caller_headers=self._target.caller_headers if at_home else None
            )
            self._clients[server] = WebClient(bare)
        client = self._clients[server]
        credentials = credentials_of(self._target, route.get("api_key")) if at_home else Credentials()
        request = build_request(route, arguments, credentials.places)
        query = "&".join(filter(None, [client.url.raw_query_string, *request.query, *credentials.query]))
        base = str(client.url.with_query(None)).rstrip("/")
        url = URL(f"{base}{request.path}{'?' * bool(query)}{query}", encoded=True)
        cookies = "; ".join([*credentials.cookies, *request.cookies])
        secret = credentials.headers | ({"cookie": cookies} if cookies else {})

        async def send() -> Answer:
            sent = {**TRACE.get(), **request.headers}
            response = await client.request(request.method, url, sent, request.body, credentials=secret)
            async with response:
                headers = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
                with Reservation(self._target.name, self._target.timeout) as reservation:
                    body = b"" if request.method == "HEAD" else await read_body(response, reservation)
                return response.status, headers, body

        try:
            return await send()
        except Dropped as first:
            if not first.sent:
                self._on_health(explain(first, self._target))
            if not (is_read and first.sent):
                raise
            try:
                return await send()
            except Fault as second:
                raise (second if second.sent else first) from None

    def _server(self, written: str) -> str:
        """Empty when neither the settings nor the document give a whole address."""
        if self._target.base_url:
            return self._target.base_url
        try:
            # Only the path of the document's URL is built on: its login and query are for the document.
            document = str(URL(self._target.url).with_user(None).with_query(None))
            server = urljoin(document, written or "/")
        except ValueError:
            return ""
        return server if is_whole(server) else ""

    @contextmanager
    def _explained(self, seconds: float) -> Iterator[None]:
        self._active += 1
        try:
            yield
        except TimeoutError:
            message = f"did not answer within {seconds:g} s, so the request was cancelled"
            raise TimedOut(f"Upstream {self._target.name!r} {message}.") from None
        except Unsendable as error:
            raise UnfitArguments(str(error)) from None
        except Fault as fault:
            raise explain(fault, self._target) from None
        except Exception as error:
            surprise = Fault("failed in an unexpected way", sent=True, detail=f"{type(error).__name__}: {error}")
            raise explain(surprise, self._target) from None
        finally:
            self._active -= 1
            self._close_when_idle()

    def keep(self) -> None:
        self._idle_seconds = None
        self._close_when_idle()

    def release(self, idle_seconds: float) -> None:
        """Close its pooled connections whenever no request has been in flight for that long."""
        self._idle_seconds = idle_seconds
        self._close_when_idle()

    def _close_when_idle(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._idle_seconds is not None:
            self._idle_timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if not self._active:
            self._close_clients()

    def _close_clients(self) -> None:
        while self._clients:
            self._closing.start(self._clients.popitem()[1].aclose())

    async def aclose(self) -> None:
        self.keep()
        self._close_clients()
        await self._closing.finish(None)

"""The connections of one process, and ways to reach an upstream from outside its event loop."""

import asyncio
import concurrent.futures
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from registry.policy.text.jsontext import Json
from registry.policy.upstreams.openapi.route import first_server
from registry.policy.upstreams.openapi.tools import Progress
from registry.upstreams.catalog import CatalogConnection
from registry.upstreams.http_api.connection import ApiConnection
from registry.upstreams.mcp.borrowing import BorrowedConnection
from registry.upstreams.mcp.connection import IDLE_SECONDS, MAX_LIST_SECONDS, McpConnection
from registry.upstreams.mcp.isolation import Seats
from registry.upstreams.protocol import Connection, Target, Unavailable, UpstreamError

logger = logging.getLogger(__name__)

T = TypeVar("T")
Pooled = McpConnection | ApiConnection
_ADAPTERS: dict[str, Callable[[Target], Connection]] = {"catalog": CatalogConnection, "openapi": ApiConnection}

_running: list["Pool"] = []


class Pool:
    """Use it from the loop that entered it. The callbacks run on that loop, so they must not block."""

    def __init__(
        self,
        on_tools_changed: Callable[[str], None],
        on_health: Callable[[str, UpstreamError | None], None],
        on_notice: Callable[[Target, str, Json], None] = lambda target, method, params: None,
    ) -> None:
        self._on_notice = on_notice
        self.seats = Seats(lambda target: McpConnection(target, on_notice=partial(_tell, on_notice, target)))
        self._on_tools_changed = on_tools_changed
        self._on_health = on_health
        self._held: dict[Target, Pooled] = {}
        # One that was let go lives on while a caller, its closing or its idle timer refers to it.
        self._all: WeakValueDictionary[Target, Pooled] = WeakValueDictionary()
        self._retained: dict[str, Target] = {}
        self._told: dict[str, tuple[Target, bool]] = {}
        self._closed = False

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        _running.append(self)
        return self

    async def __aexit__(self, *exception: object) -> None:
        _running.remove(self)
        self._closed = True
        await asyncio.gather(self.seats.aclose(), *(connection.aclose() for connection in list(self._all.values())))

    def connection(self, target: Target) -> Connection:
        """Nothing is opened until it is used. Unless retained, it disconnects after IDLE_SECONDS without a call."""
        if target.kind == "catalog":
            return CatalogConnection(target)
        if target.owner and not BorrowedConnection.suits(target):
            return self.seats.take(target)
        return self._held.get(target) or self._hold(target)

    def to_lend(self, target: Target) -> McpConnection | None:
        """For another process: a connection that is here already, or a seat at an upstream that is being served."""
        shared = replace(target, owner="", conversation="")
        if target.owner and self._retained.get(target.name) == shared and not self._closed:
            return self.seats.take(target)
        connection = self.seats.held(target) or self._held.get(target)
        return connection if isinstance(connection, McpConnection) else None

    def mcp_connection(self, target: Target) -> McpConnection:
        connection = self.connection(target)
        assert isinstance(connection, McpConnection)  # The policy gives resources and relays to no other kind.
        return connection

    def for_listing(self, target: Target) -> tuple[Target, McpConnection]:
        """Listing takes no seat: an agent without one sees the connection that no agent calls."""
        if own := self.seats.held(target):
            return target, own
        return (shared := replace(target, owner="", conversation="")), self.mcp_connection(shared)

    def roots_changed(self, owner: str) -> None:
        for connection in (*self.seats, *self._held.values()):
            if isinstance(connection, McpConnection):
                connection.roots_changed(owner)

    def _hold(self, target: Target) -> Pooled:
        connection = self._all.get(target)
        if connection is None and target.kind == "openapi":
            connection = ApiConnection(target, partial(self._health, target))
        elif connection is None:
            connection = _mcp_adapter(target)(
                target,
                partial(self._tools_changed, target),
                partial(self._health, target),
                partial(_tell, self._on_notice, target),
            )
        self._held[target] = self._all[target] = connection
        connection.release(0 if self._closed else IDLE_SECONDS)
        return connection

    def retain(self, targets: Iterable[Target]) -> None:
        """Stay connected to these, and close the others once their calls in flight end. It never waits.

        Connections with caller headers stay for as long as their upstream does, and close when they are idle.
        """
        wanted = {target for target in targets if target.kind != "catalog" and not self._closed}
        gone = {name for name, target in self._retained.items() if target not in wanted}
        self.seats.vacate(gone)
        self._retained = {target.name: target for target in wanted}
        for target in self._held.keys() - wanted:
            if not target.caller_headers or target.name in gone:
                self._held.pop(target).release(0)
        self._told = {name: state for name, state in self._told.items() if name in self._retained}
        for target in (target for target in wanted if not target.needs_caller_headers):
            (self._held.get(target) or self._hold(target)).keep()

    def _speaks_for_its_name(self, target: Target) -> bool:
        """A replaced or draft target says nothing about the upstream that is being served under the same name."""
        return target in self._held and self._retained.get(target.name, target) == target and not self._closed

    def _tools_changed(self, target: Target) -> None:
        if self._speaks_for_its_name(target):
            _tell(self._on_tools_changed, target.name)

    def _health(self, target: Target, error: UpstreamError | None) -> None:
        state = (target, error is None)
        if self._speaks_for_its_name(target) and self._told.get(target.name) != state:
            self._told[target.name] = state
            _tell(self._on_health, target.name, error)


def _mcp_adapter(target: Target) -> type[McpConnection]:
    return BorrowedConnection if BorrowedConnection.suits(target) else McpConnection


def _tell(callback: Callable[..., None], *arguments: object) -> None:
    try:
        callback(*arguments)
    except Exception:
        logger.exception("A listener to upstream events failed")


@asynccontextmanager
async def open_connection(target: Target) -> AsyncIterator[Connection]:
    """A connection of its own, closed on the way out."""
    connection = _ADAPTERS.get(target.kind, _mcp_adapter(target))(target)
    try:
        yield connection
    finally:
        # Shielded, so that a cancelled caller still leaves no child behind.
        await asyncio.shield(connection.aclose())


def fetch_tools(target: Target, progress: Progress | None = None) -> list[Any]:
    """List an upstream's tools, blocking. It shares a running pool's connection, so no second child is started."""
    this_loop = _this_loop()
    for pool in list(_running) if target.kind != "openapi" else ():
        if (connection := pool._held.get(target)) and pool._loop is not this_loop and pool._loop.is_running():
            future = asyncio.run_coroutine_threadsafe(connection.list_tools(), pool._loop)
            try:
                return future.result(MAX_LIST_SECONDS + 2 * target.timeout)
            except (concurrent.futures.CancelledError, TimeoutError):
                raise Unavailable(f"Upstream {target.name!r} was disconnected before it listed its tools.") from None

    async def fetch() -> list[Any]:
        async with open_connection(target) as connection:
            if isinstance(connection, ApiConnection):
                return await connection.list_tools(progress)
            return await connection.list_tools()

    return _blocking(fetch())


def reach_api(target: Target, listing: list[Any]) -> bool:
    """Whether this is an HTTP API whose address is known. Raises UpstreamError if that takes no connection."""
    server = first_server(listing) if target.kind == "openapi" else None
    return server is not None and _blocking(ApiConnection(target).reach(server))


def _this_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _blocking(work: Coroutine[Any, Any, T]) -> T:
    if _this_loop() is None:
        return asyncio.run(work)
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, work).result()

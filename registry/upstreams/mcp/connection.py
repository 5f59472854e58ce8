"""An MCP server as a `Connection`: timeouts, paging, and what may be sent twice."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from registry.policy.text.jsontext import Json, dumps
from registry.policy.text.redaction import without_secrets
from registry.policy.tools.repairs import Mirrored
from registry.policy.upstreams.instructions import ToolList
from registry.policy.upstreams.relays import TASKS, is_question
from registry.upstreams.faults import BadStatus, Dropped, Fault, RpcError, SessionLost, explain
from registry.upstreams.mcp.backchannel import Listener
from registry.upstreams.mcp.following import Following
from registry.upstreams.mcp.supervisor import Supervisor
from registry.upstreams.mcp.tasks import TASK_SECONDS, RunningTask, task_in
from registry.upstreams.net import wire
from registry.upstreams.protocol import OnNotice, OnProgress, Rejected, Target, TimedOut, UpstreamError

if TYPE_CHECKING:
    from registry.upstreams.mcp.session import UpstreamSession

MAX_LIST_SECONDS = 120
IDLE_SECONDS = 60
_MISSING_CAPABILITY = -32021
_AS_TASK: Json = {"task": {"ttl": 7_200_000}}
_STATUSES_OF_AN_OUTAGE = (401, 502, 503, 504)


class McpConnection:
    def __init__(
        self,
        target: Target,
        on_tools_changed: Callable[[], None] = lambda: None,
        on_health: Callable[[UpstreamError | None], None] = lambda error: None,
        on_notice: OnNotice = lambda method, params: None,
    ) -> None:
        self._target = target
        self._supervisor = Supervisor(target, on_tools_changed, on_health, on_notice)
        self._following = Following(self._supervisor)
        self.used_at = time.monotonic()
        self._active = 0
        self._idle_seconds: float = IDLE_SECONDS
        self._idle_timer: asyncio.TimerHandle | None = None

    async def request(
        self,
        method: str,
        params: Json,
        *,
        is_read: bool,
        on_progress: OnProgress | None = None,
        listener: Listener | None = None,
        mirrored: Mirrored | None = None,
    ) -> Json:
        """The raw result of any request. It is sent a second time only if it is a read or certainly never arrived."""
        self._active += 1
        try:
            return await self._request(method, params, is_read, on_progress, listener, mirrored)
        except TimeoutError:
            name, seconds = self._target.name, self._target.timeout
            raise TimedOut(
                f"Upstream {name!r} did not answer within {seconds:g} s, so the request was cancelled."
            ) from None
        except Fault as fault:
            if isinstance(fault, RpcError):
                self._supervisor.report(None)
            elif isinstance(fault, BadStatus) and fault.status in _STATUSES_OF_AN_OUTAGE:
                self._supervisor.report(fault)
            raise explain(fault, self._target) from None
        except Exception as error:
            surprise = Fault("failed in an unexpected way", sent=True, detail=f"{type(error).__name__}: {error}")
            raise explain(surprise, self._target) from None
        finally:
            self.used_at = time.monotonic()
            self._active -= 1
            self._disconnect_when_idle()

    async def _request(
        self,
        method: str,
        params: Json,
        is_read: bool,
        on_progress: OnProgress | None,
        listener: Listener | None,
        mirrored: Mirrored | None,
    ) -> Json:
        async def send(session: "UpstreamSession", deadline: float) -> Json:
            async with asyncio.timeout_at(deadline) as clock:
                if listener:
                    listener.clock = clock
                return await session.request(method, params, on_progress, listener, mirrored)

        supervisor = self._supervisor
        session = supervisor.live() or await supervisor.session()
        deadline = asyncio.get_running_loop().time() + self._target.timeout
        try:
            result = await send(session, deadline)
        except (Dropped, SessionLost) as first:
            if first.sent and not is_read:
                raise
            try:
                paused = asyncio.get_running_loop().time()
                session = await supervisor.session()
                result = await send(session, deadline + asyncio.get_running_loop().time() - paused)
            except Fault as second:
                # "Certainly not carried out" would be untrue of a read whose first sending arrived.
                raise (
                    first if first.sent and not second.sent and not isinstance(second, RpcError) else second
                ) from None
        supervisor.report(None)
        return result

    async def call_tool(
        self,
        name: str,
        arguments: Json,
        *,
        is_read: bool,
        on_progress: OnProgress | None,
        route: Json | None = None,
        listener: Listener | None = None,
        more: Json | None = None,
        as_task: bool = False,
        mirrored: Mirrored | None = None,
    ) -> Json:
        """With a `listener` the result may be a question, and `more` holds the answers to the last one."""
        params = {"name": name, "arguments": arguments, **(more or {}), **(_AS_TASK if as_task else {})}
        call = partial(
            self.request, "tools/call", is_read=is_read, on_progress=on_progress, listener=listener, mirrored=mirrored
        )
        try:
            result = await call(params)
        except Rejected as error:
            # A tool that needs a task refuses a call without one before it runs.
            if as_task or not _needs_a_task(error):
                raise
            result = await call(params | _AS_TASK)
        try:
            if task := task_in(result):
                request = partial(self.request, is_read=True, listener=listener)
                result = await RunningTask(request, task, on_progress, listener).result(
                    self._target.timeout + TASK_SECONDS
                )
            return result if listener and is_question(result) else wire.tool_result(result)
        except Fault as fault:
            raise explain(fault, self._target) from None

    async def list_tools(self) -> list[Any]:
        tools = await self.list_all("tools/list", "tools")
        try:
            session = self._supervisor.live() or await self._supervisor.session()
            async with asyncio.timeout(self._target.timeout):
                instructions = await session.instructions()
        except TimeoutError:
            raise TimedOut(f"Upstream {self._target.name!r} did not give its instructions in time.") from None
        except Fault as fault:
            raise explain(fault, self._target) from None
        if secrets := self._target.all_secrets:
            tools = await asyncio.to_thread(_without_secret_prose, tools, secrets)
        return ToolList(tools, without_secrets(instructions, secrets), wants_headers=session.is_stateless_http)

    async def list_all(self, method: str, key: str) -> list[Any]:
        seconds = max(MAX_LIST_SECONDS, 2 * self._target.timeout)
        self._active += 1
        try:
            async with asyncio.timeout(seconds):
                return await self._pages(method, key)
        except TimeoutError:
            raise TimedOut(f"Upstream {self._target.name!r} did not finish its list within {seconds:g} s.") from None
        except Fault as fault:
            raise explain(fault, self._target) from None
        finally:
            self._active -= 1
            self._disconnect_when_idle()

    async def _pages(self, method: str, key: str) -> list[Any]:
        entries: list[Any] = []
        cursors: set[str] = set()
        params: Json = {}
        size = 0
        for _ in range(wire.MAX_LIST_PAGES):
            page = await self.request(method, params, is_read=True)
            if not isinstance(page.get(key), list):
                raise Fault(f"answered {method} without a list of {key}", sent=True)
            entries += page[key]
            if len(entries) > wire.MAX_TOOLS:
                raise Fault(f"lists more than the limit of {wire.MAX_TOOLS:,} {key}", sent=True)
            cursor = page.get("nextCursor")
            if (cursors or cursor) and (size := size + len(dumps([page[key], cursor]))) > wire.MAX_LIST_BYTES:
                raise Fault(f"sent a list larger than the limit of {wire.MAX_LIST_BYTES >> 20} MiB", sent=True)
            if cursor is None or cursor == "":
                return entries
            if dumps(cursor) in cursors:
                raise Fault("repeated a page cursor, so its list would never end", sent=True)
            cursors.add(dumps(cursor))
            params = {"cursor": cursor}
        raise Fault(f"has a list of more than the limit of {wire.MAX_LIST_PAGES:,} pages", sent=True)

    async def subscribe(self, uri: str) -> None:
        """Its changes come as notices, until `unsubscribe` has been called as often as this."""
        try:
            async with asyncio.timeout(self._target.timeout):
                await self._following.add(uri)
        except TimeoutError:
            raise TimedOut(f"Upstream {self._target.name!r} did not agree to the subscription in time.") from None
        except Fault as fault:
            raise explain(fault, self._target) from None

    def roots_changed(self, owner: str) -> None:
        if "roots" in self._target.relay and (session := self._supervisor.live()):
            session.roots_changed(owner)

    def unsubscribe(self, uri: str) -> None:
        self._following.remove(uri)
        self.used_at = time.monotonic()

    @property
    def busy(self) -> bool:
        return self._active > 0

    @property
    def idle_seconds(self) -> float:
        return 0 if self._active or self._following else time.monotonic() - self.used_at

    def keep(self) -> None:
        """Connect in the background, and stay connected."""
        self._supervisor.watch()

    def release(self, idle_seconds: float) -> None:
        """Disconnect whenever no request has been in flight for that long."""
        self._supervisor.unwatch()
        self._idle_seconds = idle_seconds
        self._disconnect_when_idle()

    def _disconnect_when_idle(self) -> None:
        if self._active or self._supervisor.watching:
            return
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._disconnect_if_idle)

    def _disconnect_if_idle(self) -> None:
        if not (self._active or self._supervisor.watching):
            self._supervisor.disconnect()

    async def aclose(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        await self._following.aclose()
        await self._supervisor.aclose()


def _needs_a_task(error: Rejected) -> bool:
    return error.code == _MISSING_CAPABILITY and TASKS in dumps(error.data)


def _without_secret_prose(value: Any, secrets: tuple[str, ...], name: str = "") -> Any:
    """A server may describe a tool by its own connection string. Only prose is changed, so that calls keep working."""
    if isinstance(value, dict):
        return {key: _without_secret_prose(member, secrets, key) for key, member in value.items()}
    if isinstance(value, list):
        return [_without_secret_prose(member, secrets, name) for member in value]
    return without_secrets(value, secrets) if name in ("description", "title", "examples") else value

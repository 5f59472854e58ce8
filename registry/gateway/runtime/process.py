"""What a process keeps while it serves: database threads, upstream connections, and its view of the live state."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, ClassVar, Self, TypeVar

from registry.gateway.clients.questions import PendingQuestions
from registry.gateway.runtime.database import DATABASE_ERRORS, Database
from registry.gateway.runtime.fairness import PARTY, FairThreads
from registry.gateway.runtime.list_cache import ListCache
from registry.gateway.runtime.live import Live, LiveView
from registry.gateway.runtime.script_slots import ScriptSlots
from registry.gateway.runtime.streams import Streams
from registry.gateway.runtime.subscriptions import Subscriptions
from registry.gateway.runtime.waiting import WaitingRoom
from registry.policy.resources.access import Kind
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.relays import ELICITATION_COMPLETE
from registry.services.upstreams.listings import record_health
from registry.services.upstreams.sync import sync_in_background
from registry.upstreams.pool import Pool
from registry.upstreams.protocol import Target, UpstreamError

logger = logging.getLogger(__name__)

T = TypeVar("T")
WATCH_SECONDS = 0.5
"""How soon open streams hear of a publish. Requests never wait for this: each checks for itself."""
RESYNC_SECONDS = 2
"""The least time between two syncs of an upstream that keeps announcing changes."""


class Runtime:
    serving: ClassVar["Runtime | None"] = None
    """The one behind this process's endpoint, for pages that call a tool."""

    def __init__(self, *, serves: bool) -> None:
        self.loop = asyncio.get_running_loop()
        self.database = Database()
        self.pool = Pool(on_tools_changed=self._tools_changed, on_health=self._health_changed, on_notice=self._noticed)
        self.view = LiveView(self.database, on_change=self._live_changed)
        self.streams = Streams(self.view)
        self.list_cache = ListCache(self.pool, self.spawn, on_late=self.streams.list_changed)
        self.subscriptions = Subscriptions(self.pool, self.streams, self.spawn)
        self.pending = PendingQuestions()
        self.waiting = WaitingRoom(self.database)
        self.script_slots = ScriptSlots()
        self.sync: Callable[[str], Awaitable[None]] = lambda name: asyncio.to_thread(sync_in_background, name)
        """For an upstream that announces a change. A server with several processes puts one of them here."""
        self.is_stopping = False
        self.on_stop: set[Callable[[], None]] = set()
        self.on_live_change: set[Callable[[], None]] = set()
        self._serves = serves
        self._tasks: set[asyncio.Task[Any]] = set()
        self._announced: dict[str, bool] = {}

    @classmethod
    @asynccontextmanager
    async def running(cls, *, serves: bool = True) -> AsyncIterator[Self]:
        """Without `serves` it only makes the calls that it is given, and connects to nothing else."""
        runtime = cls(serves=serves)
        try:
            async with runtime.pool:
                if serves:
                    Runtime.serving = runtime
                    runtime.loop.set_default_executor(FairThreads())
                    runtime.spawn(runtime._watch())
                try:
                    yield runtime
                finally:
                    Runtime.serving = None if serves else Runtime.serving
                    runtime._serves = False
                    for task in runtime._tasks:
                        task.cancel()
                    await asyncio.gather(*runtime._tasks, return_exceptions=True)
        finally:
            await runtime.database.aclose()

    @classmethod
    def run_blocking(cls, work: Callable[["Runtime"], Coroutine[Any, Any, T]], *, alone: bool = False) -> T:
        """From a page's or a command's thread: on the gateway that this process serves, or else on one of its own."""

        async def on_its_own() -> T:
            async with cls.running(serves=False) as runtime:
                return await work(runtime)

        if (serving := cls.serving) and not alone:
            return asyncio.run_coroutine_threadsafe(work(serving), serving.loop).result()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, on_its_own()).result()

    def stop_holding(self) -> None:
        """Ends the responses that would otherwise stay open and delay a shutdown."""
        self.is_stopping = True
        self.streams.close_all()
        self.waiting.close()
        self.pending.close()
        for end in list(self.on_stop):
            end()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("Background work failed.", exc_info=error)

    async def _watch(self) -> None:
        """Nothing ends it. A failure is logged when it begins, and not again at every turn."""
        failure: type[Exception] | None = None
        while True:
            try:
                live = await self.view.current()
                try:
                    await self.streams.tell(live)
                finally:
                    self.subscriptions.review(live)
                failure = None
            except Exception as error:
                if type(error) is not failure and isinstance(error, DATABASE_ERRORS):
                    logger.error("The database cannot be read: %s", error)
                elif type(error) is not failure:
                    logger.exception("Open streams could not be told of the live release.")
                failure = type(error)
            await asyncio.sleep(WATCH_SECONDS)

    def _live_changed(self, live: Live) -> None:
        if self._serves:
            self.pool.retain([target for target in live.targets.values() if isinstance(target, Target)])
        for tell in self.on_live_change:
            tell()

    def _health_changed(self, name: str, error: UpstreamError | None) -> None:
        if self._serves:
            self.spawn(self.database.write(lambda _: record_health(name=name, error=error), locks=()))

    def _noticed(self, target: Target, method: str, params: Json) -> None:
        if method == "notifications/resources/updated":
            return self.subscriptions.updated(target, params.get("uri"))
        if method == ELICITATION_COMPLETE:
            self.spawn(self._tell_of_completion(target, str(params.get("elicitationId"))))
            return None
        kind: Kind = "prompts" if method == "notifications/prompts/list_changed" else "resources"
        self.list_cache.changed(target, kind)
        return self.streams.list_changed(target, kind)

    async def _tell_of_completion(self, target: Target, elicitation_id: str) -> None:
        """In the call that asked, while that lasts, and else on the client's standing stream."""
        if visit := self.pending.visits.pop((target, elicitation_id), None):
            asking, standing = visit[1](), self.streams.newest(visit[0])
            if exchange := asking if asking and asking.can_notify else standing and standing.exchange:
                params = {"elicitationId": elicitation_id}
                await exchange.notify({"jsonrpc": "2.0", "method": ELICITATION_COMPLETE, "params": params})

    def _tools_changed(self, name: str) -> None:
        if self._serves and name not in self._announced:
            self.spawn(self._resync(name))
        self._announced[name] = True

    async def _resync(self, name: str) -> None:
        PARTY.set(f"upstream:{name}")
        try:
            while self._announced[name]:
                self._announced[name] = False
                await self.sync(name)
                await asyncio.sleep(RESYNC_SECONDS)
        finally:
            del self._announced[name]

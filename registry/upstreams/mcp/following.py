"""Subscriptions to an upstream's resources: one for each URI however many clients want it, renewed on reconnecting."""

import asyncio
from collections import Counter
from typing import TYPE_CHECKING

from registry.upstreams.faults import Fault
from registry.upstreams.net.background import Tasks

if TYPE_CHECKING:
    from registry.upstreams.mcp.supervisor import Supervisor

_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.2, 30


class Following:
    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._wanted: Counter[str] = Counter()
        self._running: dict[str, tuple[asyncio.Task[None], asyncio.Future[Fault | None]]] = {}
        self._tasks = Tasks()

    def __bool__(self) -> bool:
        return bool(self._wanted)

    async def add(self, uri: str) -> None:
        """Returns once the upstream has agreed. Each success must be matched by one `remove`."""
        self._wanted[uri] += 1
        if self._wanted[uri] == 1:
            ending, agreed = self._running.get(uri), asyncio.get_running_loop().create_future()
            task = self._tasks.start(self._follow(uri, agreed, ending[0] if ending else None))
            self._running[uri] = (task, agreed)
            task.add_done_callback(lambda _: self._forget(uri, task))
        try:
            if fault := await asyncio.shield(self._running[uri][1]):
                raise fault
        except BaseException:
            self.remove(uri)
            raise

    def remove(self, uri: str) -> None:
        self._wanted[uri] -= 1
        if self._wanted[uri] <= 0:
            del self._wanted[uri]
            if uri in self._running:
                self._running[uri][0].cancel()

    def _forget(self, uri: str, task: asyncio.Task[None]) -> None:
        if uri in self._running and self._running[uri][0] is task:
            del self._running[uri]

    async def _follow(self, uri: str, agreed: asyncio.Future[Fault | None], ending: asyncio.Task[None] | None) -> None:
        def settle(fault: Fault | None = None) -> None:
            if not agreed.done():
                agreed.set_result(fault)

        if ending:
            await asyncio.wait([ending])  # Its unsubscribing must not overtake our subscribing.
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                await (await self._supervisor.session()).follow(uri, settle)
                delay = _FIRST_RETRY_SECONDS
            except Fault as fault:
                settle(fault)
                delay = min(delay * 2, _MAX_RETRY_SECONDS)
            await asyncio.sleep(delay)

    async def aclose(self) -> None:
        await self._tasks.finish(0)

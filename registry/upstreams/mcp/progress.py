"""Handing progress or log lines to a caller, in order, without letting a slow or broken one hold up the connection."""

import asyncio
import contextvars
import logging
from collections import deque

from registry.policy.text.jsontext import Json
from registry.upstreams.protocol import OnProgress

logger = logging.getLogger(__name__)

MAX_WAITING = 1000
FLUSH_SECONDS = 1
_FIELDS: dict[str, tuple[type, ...]] = {"progress": (int, float), "total": (int, float), "message": (str,)}


class ProgressRelay:
    def __init__(self, on_progress: OnProgress) -> None:
        self._on_progress = on_progress
        self._context = contextvars.copy_context()
        self._waiting: deque[Json] = deque(maxlen=MAX_WAITING)
        self._task: asyncio.Task[None] | None = None

    def put(self, params: Json) -> None:
        update = {name: params[name] for name, types in _FIELDS.items() if type(params.get(name)) in types}
        if "progress" in update:
            self.push(update)

    def push(self, update: Json) -> None:
        self._waiting.append(update)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._deliver(), context=self._context)

    async def _deliver(self) -> None:
        while self._waiting:
            try:
                await self._on_progress(self._waiting.popleft())
            except Exception:
                logger.debug("Progress could not be relayed", exc_info=True)
            if self._waiting:
                await asyncio.sleep(0)  # A client that keeps up never makes us wait.

    async def flush(self) -> None:
        if self._task and not self._task.done():
            await asyncio.wait([self._task], timeout=FLUSH_SECONDS)

    def close(self) -> None:
        if self._task:
            self._task.cancel()

"""Hands jobs from the event loop to one thread, many at a time."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from django.db import OperationalError, connections

Job = TypeVar("Job")

MAX_BATCH = 200
_MOST_TURNS = 8


class Unanswered(OperationalError):
    """The database did not answer in time, so the jobs that were waiting behind are not tried."""


class Batches(Generic[Job]):
    """Jobs that arrive while the thread is busy go together as the next batch.

    `run` gives a result or an exception for each, and whether the database has stopped answering.
    """

    def __init__(self, name: str, run: Callable[[Sequence[Job]], tuple[list[Any], bool]]) -> None:
        self._run = run
        self._loop = asyncio.get_running_loop()
        self._handed: SimpleQueue[list[tuple[Job, asyncio.Future[Any]]] | None] = SimpleQueue()
        self._waiting: list[tuple[Job, asyncio.Future[Any]]] = []
        self._is_busy = self._is_closing = False
        self._closed: asyncio.Future[None] = self._loop.create_future()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, job: Job) -> asyncio.Future[Any]:
        if self._is_closing and not self._is_busy:
            raise Unanswered("The gateway is stopping")
        future = self._loop.create_future()
        self._waiting.append((job, future))
        if not self._is_busy:
            self._is_busy = True
            self._loop.call_soon(self._gather, 0, 0, 0)
        return future

    def _gather(self, count: int, turns: int, quiet_turns: int) -> None:
        """Lets calls that are ready catch up. The thread and the loop share one GIL, so a batch costs least when the
        loop has nothing else to do."""
        quiet_turns = quiet_turns + 1 if len(self._waiting) == count else 0
        if quiet_turns < 2 and turns < _MOST_TURNS:
            self._loop.call_soon(self._gather, len(self._waiting), turns + 1, quiet_turns)
        else:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            self._handed.put(batch)

    def _work(self) -> None:
        with suppress(RuntimeError):  # The loop has been closed without us.
            while (batch := self._handed.get()) is not None:
                try:
                    results, is_down = self._run([job for job, _ in batch])
                except Exception as error:  # Otherwise every caller in the batch would wait for ever.
                    results, is_down = [error] * len(batch), False
                self._loop.call_soon_threadsafe(self._deliver, [future for _, future in batch], results, is_down)
                del batch, results  # They may hold large payloads, and the next batch may be long in coming.
            try:
                connections.close_all()
            finally:
                self._loop.call_soon_threadsafe(_resolve, self._closed, None)

    def _deliver(self, futures: list[asyncio.Future[Any]], results: list[Any], is_down: bool) -> None:
        for future, result in zip(futures, results, strict=True):
            _resolve(future, result)
        while is_down and self._waiting:
            _resolve(self._waiting.pop()[1], Unanswered("The database is not answering"))
        self._is_busy = bool(self._waiting)
        if self._is_busy:
            self._loop.call_soon(self._gather, 0, 0, 0)
        elif self._is_closing:
            self._handed.put(None)

    async def aclose(self) -> None:
        self._is_closing = True
        if not self._is_busy:
            self._handed.put(None)
        await self._closed


def _resolve(future: asyncio.Future[Any], result: Any) -> None:
    if not future.done():
        (future.set_exception if isinstance(result, Exception) else future.set_result)(result)

"""The gateway's database work, on threads of its own, so that the event loop never waits for a disk."""

import asyncio
import sqlite3
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db import DatabaseError, InterfaceError, OperationalError, connections, transaction

from registry.calllog.sql import Sql

Job = TypeVar("Job")
T = TypeVar("T")

MAX_BATCH = 200
_MOST_TURNS = 4
_LIVE_VERSION = "SELECT live_version FROM registry_state"
DATABASE_ERRORS = (DatabaseError, InterfaceError)


class _Batches(Generic[Job]):
    """Runs jobs on one thread. Those that arrive while it is busy go together as the next batch."""

    def __init__(self, name: str, run: Callable[[Sequence[Job]], list[Any]]) -> None:
        self._run = run
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._waiting: list[tuple[Job, asyncio.Future[Any]]] = []
        self._draining: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        self._draining = self._draining or asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._waiting:
                await self._gather()
                batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
                try:
                    results = await loop.run_in_executor(self._thread, self._run, [job for job, _ in batch])
                except Exception as error:  # Otherwise every caller in the batch would wait for ever.
                    results = [error] * len(batch)
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.cancelled():
                        (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
        finally:
            self._draining = None

    async def _gather(self) -> None:
        """Lets calls that are ready catch up. The thread and the loop share one GIL, so a batch costs least when the
        loop has nothing else to do."""
        for _ in range(_MOST_TURNS):
            count = len(self._waiting)
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if len(self._waiting) == count:
                return

    async def aclose(self) -> None:
        if self._draining:
            await self._draining
        await asyncio.wrap_future(self._thread.submit(connections.close_all))
        self._thread.shutdown()


@dataclass(frozen=True)
class _Write:
    run: Callable[[Sql], Any]
    locks: Collection[str]
    combines: bool
    durable: bool


class Database:
    def __init__(self) -> None:
        self._reads = _Batches("gateway-reads", _read_together)
        self._writes = _Batches("gateway-writes", _commit_together)
        default = connections["default"]
        self._direct = sqlite3.connect(default.settings_dict["NAME"], timeout=0) if default.vendor == "sqlite" else None

    async def live_version(self) -> str:
        """Every request asks. In WAL mode SQLite answers at once and waits for no writer, so that needs no thread."""
        if self._direct:
            with suppress(sqlite3.Error):
                return str((self._direct.execute(_LIVE_VERSION).fetchall() or [("",)])[0][0])
        return await self.read(_read_live_version)

    async def read(self, job: Callable[[], T]) -> T:
        """Sees everything committed before this was called. Concurrent callers of one function share its result."""
        result: T = await self._reads.submit(job)
        return result

    async def write(
        self, job: Callable[[Sql], T], *, locks: Collection[str], combines: bool = False, durable: bool = True
    ) -> T:
        """Returns once the job is committed. Concurrent jobs share one transaction, and so one wait for the disk.

        A job may be run again after a rollback. `locks` name the rows that it changes: see `Sql.lock`. One that
        `combines` shares statements with its like: see `Sql.pending`.
        """
        result: T = await self._writes.submit(_Write(job, locks, combines, durable))
        return result

    async def aclose(self) -> None:
        await self._writes.aclose()
        await self._reads.aclose()
        if self._direct:
            self._direct.close()


def _read_live_version() -> str:
    return Sql().value(_LIVE_VERSION) or ""


def _read_together(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    results = {job: _read(job) for job in dict.fromkeys(jobs)}
    return [results[job] for job in jobs]


def _read(job: Callable[[], Any], *, again: bool = True) -> Any:
    try:
        return job()
    except (OperationalError, InterfaceError) as error:
        connections.close_all()  # The database may have restarted since this connection was last used.
        return _read(job, again=False) if again else error
    except Exception as error:
        return error


def _run_all(sql: Sql, writes: Sequence[_Write]) -> list[Any]:
    results = []
    for write in writes:
        sql.combines = write.combines
        sql.flush_unless_combining()
        results.append(write.run(sql))
    sql.flush()
    return results


def _commit_together(writes: Sequence[_Write], *, again: bool = True) -> list[Any]:
    results = None
    try:
        sql = Sql()
        sql.wait_for_disk(any(write.durable for write in writes))
        with transaction.atomic():
            sql.combines = writes[0].combines
            sql.lock({name for write in writes for name in write.locks})
            results = _run_all(sql, writes)
    except Exception as error:
        if isinstance(error, OperationalError | InterfaceError):
            connections.close_all()
            # A commit that failed may still have happened, so only what failed before it is tried again.
            return _commit_together(writes, again=False) if again and results is None else [error] * len(writes)
        if len(writes) == 1 or results is not None:
            return [error] * len(writes)
        return [_commit_together([write])[0] for write in writes]  # One bad job must not fail the others.
    return results

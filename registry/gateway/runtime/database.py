"""The gateway's database work, on threads of its own, so that the event loop never waits for a disk.

Nor does the writer wait for a lock: a job whose lock is held is put back, and the others go ahead.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from django.db import DatabaseError, InterfaceError, OperationalError, connections, transaction

from registry.calllog.calls import preload_sessions
from registry.calllog.counters import preload_counters
from registry.calllog.patience import Patience
from registry.calllog.sql import Sql, is_busy, is_past_a_limit
from registry.gateway.runtime.batches import Batches, Unanswered

logger = logging.getLogger(__name__)

T = TypeVar("T")

WAIT_SECONDS = 5.0
"""For a lock, or for any one answer."""
LINGER_SECONDS = 60
DATABASE_ERRORS = (DatabaseError, InterfaceError)
_LIVE_VERSION = "SELECT live_version FROM registry_state"
_LONGEST_PAUSE = 0.25
_FEW_SESSIONS = 2
_SQLITE_WAITS = "PRAGMA busy_timeout = 8"
"""Past this, SQLite sleeps 10 ms or more between its tries, which is longer than most transactions take."""
# The second setting frees our locks if this process is the one that stalls.
_POSTGRES_WAITS = "SET LOCAL lock_timeout = '20ms'", "SET LOCAL idle_in_transaction_session_timeout = '30s'"


class Touches(NamedTuple):
    """The rows that a job will need, so that one round trip reads them for a whole batch."""

    session: str
    counters: Sequence[str]


@dataclass(slots=True, eq=False)
class _Write:
    run: Callable[[Sql], Any]
    locks: Collection[str]
    touches: Touches | None
    durable: bool


class Busy(OperationalError):
    """Another transaction holds what a job needs, and nothing was written."""

    def __init__(self, locks: Collection[str] = ()) -> None:
        super().__init__("Another transaction holds a lock that is needed")
        self.locks = locks


class InDoubt(OperationalError):
    """The database did not answer a commit, which may or may not have happened."""


WAITED_IN_VAIN = (Busy, Unanswered, InDoubt)


class Database:
    def __init__(self) -> None:
        self._reads = Batches("gateway-reads", _read_together)
        self._writes = Batches("gateway-writes", _write_together)
        self._lingering: set[asyncio.Task[None]] = set()
        self._paused: dict[str, asyncio.Future[None]] = {}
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
        self,
        job: Callable[[Sql], T],
        *,
        locks: Collection[str],
        touches: Touches | None = None,
        durable: bool = True,
        lingers: bool = False,
    ) -> T:
        """Returns once the job is committed. Concurrent jobs share one transaction, and so one wait for the disk.

        A job may be run again after a rollback. `locks` name the rows that it changes: see `Sql.lock`. One that says
        what it `touches` shares statements with its like: see `Sql.pending`. One that `lingers` is still tried for a
        while after its caller has been told that the wait was too long.
        """
        write = _Write(job, locks, touches, durable)
        try:
            result: T = await self._commit(write, WAIT_SECONDS)
        except (Busy, Unanswered):
            if lingers:
                self._lingering.add(task := asyncio.create_task(self._linger(write)))
                task.add_done_callback(self._lingering.discard)
            raise
        return result

    async def _commit(self, write: _Write, seconds: float) -> Any:
        start = time.monotonic()
        while True:
            if self._paused and (pauses := [self._paused[name] for name in write.locks if name in self._paused]):
                await asyncio.wait(pauses)
            try:
                return await self._writes.submit(write)
            except Busy as busy:
                if (waited := time.monotonic() - start) >= seconds:
                    raise
                await self._pause(busy.locks, min(waited / 4 + 0.001, _LONGEST_PAUSE))

    async def _pause(self, locks: Collection[str], seconds: float) -> None:
        """All the jobs that need a held lock come back together, so that many cost the writer no more than one."""
        over = asyncio.get_running_loop().create_future()
        names = [name for name in locks if self._paused.setdefault(name, over) is over]
        if locks and not names:
            return
        try:
            await asyncio.sleep(seconds)
        finally:
            for name in names:
                del self._paused[name]
            over.set_result(None)

    async def _linger(self, write: _Write) -> None:
        until = time.monotonic() + LINGER_SECONDS
        try:
            while (left := until - time.monotonic()) > 0:
                with suppress(Busy, Unanswered):
                    await self._commit(write, left)
                    return
                await asyncio.sleep(1)
        except Exception as error:
            logger.error("A delayed write to the log failed: %s", error)
        else:
            logger.error("A delayed write to the log was given up after %s seconds.", LINGER_SECONDS)

    async def aclose(self) -> None:
        for task in self._lingering:
            task.cancel()
        await self._writes.aclose()
        await self._reads.aclose()
        if self._direct:
            self._direct.close()


def _read_live_version() -> str:
    return Sql().value(_LIVE_VERSION) or ""


def _read_together(jobs: Sequence[Callable[[], Any]]) -> tuple[list[Any], bool]:
    with Patience(WAIT_SECONDS) as patience:
        results = {job: _read(job) for job in dict.fromkeys(jobs)}
    return [results[job] for job in jobs], patience.ran_out


def _read(job: Callable[[], Any], *, again: bool = True) -> Any:
    try:
        return job()
    except (OperationalError, InterfaceError) as error:
        connections.close_all()  # The database may have restarted since this connection was last used.
        return _read(job, again=False) if again else error
    except Exception as error:
        return error


def _write_together(writes: Sequence[_Write]) -> tuple[list[Any], bool]:
    with Patience(WAIT_SECONDS) as patience:
        # Those that share statements go first, while what was read for them still stands.
        results = _commit_together(sorted(writes, key=lambda write: write.touches is None))
    return [results[write] for write in writes], patience.ran_out


def _commit_together(writes: Sequence[_Write], *, again: bool = True) -> dict[_Write, Any]:
    sql = None
    try:
        sql = Sql()
        if sql.is_sqlite and sql.has_just_connected:
            sql.run(_SQLITE_WAITS)
        sql.wait_for_disk(any(write.durable for write in writes))
        with transaction.atomic():
            return _run_all(sql, writes)
    except Busy as busy:
        held = {write: Busy(names) for write in writes if (names := [it for it in write.locks if it in busy.locks])}
        others = [write for write in writes if write not in held]
        return {**held, **(_commit_together(others) if others else {})}
    except Exception as error:
        is_lost = isinstance(error, OperationalError | InterfaceError) and not (
            is_busy(error) or is_past_a_limit(error)
        )
        if is_lost:
            connections.close_all()
        # A commit that failed may still have happened, so only what failed before it is tried again.
        is_silent = (patience := Patience.current()) is not None and patience.ran_out
        if sql and sql.may_have_committed:
            return dict.fromkeys(writes, InDoubt(str(error)) if is_silent else error)
        if is_silent:
            return dict.fromkeys(writes, Unanswered(str(error)))
        if is_lost:
            return _commit_together(writes, again=False) if again else dict.fromkeys(writes, error)
        if is_busy(error) and (sql is None or sql.is_sqlite):
            return dict.fromkeys(writes, Busy())
        return _commit_apart(writes, error)


def _commit_apart(writes: Sequence[_Write], error: Exception) -> dict[_Write, Any]:
    """One bad job, or one caller's locked row, must not fail the others. Halving the batch finds it."""
    groups: dict[object, list[_Write]] = {}
    for write in writes:
        groups.setdefault(tuple(write.locks) if is_busy(error) else write, []).append(write)
    if len(groups) == 1:
        return {write: Busy(list(write.locks)[:1]) if is_busy(error) else error for write in writes}
    parts, half = list(groups.values()), len(groups) // 2
    first, second = ([write for group in part for write in group] for part in (parts[:half], parts[half:]))
    return _commit_together(first) | _commit_together(second)


def _run_all(sql: Sql, writes: Sequence[_Write]) -> dict[_Write, Any]:
    """For plain calls this is two round trips, however many there are: one locks and reads, one writes and commits."""
    for setting in () if sql.is_sqlite else _POSTGRES_WAITS:
        sql.queue(setting)
    sql.queue_locks({name for write in writes for name in write.locks}, if_held=_give_way)
    touched = [write.touches for write in writes if write.touches]
    sessions = {it.session for it in touched}
    if len(sessions) > (_FEW_SESSIONS if sql.is_sqlite else 0):  # SQLite has no round trips to save, only statements.
        preload_sessions(sql, sessions)
        preload_counters(sql, {key for it in touched for key in it.counters})
    sql.send()
    results = {}
    for write in writes:
        sql.combines = write.touches is not None
        sql.flush_unless_combining()
        results[write] = write.run(sql)
    sql.finish()
    return results


def _give_way(held: set[str]) -> None:
    if held:
        raise Busy(held)

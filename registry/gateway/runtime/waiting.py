"""Calls that wait for a person. They hold no thread or connection: one query for the whole process watches them all."""

import asyncio
import logging
from functools import partial

from registry.gateway.runtime.database import DATABASE_ERRORS, Database
from registry.selectors.approvals.requests import revisions

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2


class WaitingRoom:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Future[bool], tuple[int, int]] = {}
        self._polling: asyncio.Task[None] | None = None
        self._closed = False

    async def wait(self, approval_id: int, revision: int, *, seconds: float) -> bool:
        """True as soon as the request is past `revision`, whichever process changed it."""
        if seconds <= 0 or self._closed:
            return False
        changed = asyncio.get_running_loop().create_future()
        self._waiting[changed] = (approval_id, revision)
        self._polling = self._polling or asyncio.create_task(self._poll())
        try:
            await asyncio.wait([changed], timeout=seconds)
        finally:
            del self._waiting[changed]
        return changed.done() and changed.result()

    def close(self) -> None:
        """At shutdown every held call is answered at once, and its retry goes to another process."""
        self._closed = True
        for changed in self._waiting:
            if not changed.done():
                changed.set_result(False)

    async def _poll(self) -> None:
        try:
            while asked := dict(self._waiting):
                try:
                    now = await self._database.read(partial(revisions, {pk for pk, _ in asked.values()}))
                    for changed, (pk, revision) in asked.items():
                        if now.get(pk) != revision and not changed.done():
                            changed.set_result(True)
                except DATABASE_ERRORS:
                    pass  # The watcher of the live release reports an outage.
                except Exception:
                    logger.exception("The requests that calls wait for could not be read.")
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._polling = None

"""Runs the periodic jobs inside the web process, when there is no Celery broker."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connections

from registry.services.operations.jobs import JOBS, claim_turn, run_if_due

logger = logging.getLogger(__name__)

FIRST_RUN_SECONDS = 2
"""Lets the gateway connect first, so that a sync uses its connections and starts no second child."""


@contextmanager
def running_jobs() -> Iterator[None]:
    """A thread for each job, so that a slow one delays no other. A sweep that is cut short is simply run again."""
    stopping = threading.Event()
    for name in JOBS:
        threading.Thread(target=_repeat, args=(name, stopping), name=f"job-{name}", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _repeat(name: str, stopping: threading.Event) -> None:
    job, pause = JOBS[name], float(FIRST_RUN_SECONDS)
    while not stopping.wait(pause):
        pause = min(job.every.total_seconds(), 60)
        try:
            run_if_due(name, claim_turn)
        except Exception:
            logger.exception("The job %s failed. It runs again at its next turn.", name)
        finally:
            connections.close_all()

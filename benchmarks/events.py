"""The event feed on a log of a million calls: python -m benchmarks.events

It fills the database that the environment names, which must be new.
"""

import time
from collections.abc import Callable
from functools import partial

from console.cli.database import open_database

CALLS = 1_000_000


def fill() -> None:
    from django.db import connection
    from django.utils import timezone

    from registry.models import Session

    now = timezone.now()
    if Session.objects.exists():
        raise SystemExit("This database is in use. Set TOOLWEIR_DATA_DIR or DATABASE_URL to a new one.")
    session = Session.objects.create(source="inferred", role="sample", started_at=now, last_at=now)
    at = connection.ops.adapt_datetimefield_value(now)
    with connection.cursor() as cursor:
        cursor.execute(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %s)"
            " INSERT INTO registry_call (kind, session_id, role, tool, tool_key, upstream, effect, arguments, supplied,"
            " result, outcome, message, result_tokens, truncated, started_at, deadline, duration_ms)"
            " SELECT 'call', %s, 'sample', 'notes_read', 'notes/read', 'notes', 'read', '{}', '', '{}', 'ok', '', 60,"
            " false, %s, %s, 20 FROM numbers",
            [CALLS, session.pk, at, at],
        )


def timed(label: str, work: Callable[[], object]) -> float:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {cpu * 1000:.0f} ms of this process's CPU, {wall * 1000:.0f} ms in all")
    return cpu


def main() -> None:
    open_database()
    from registry.services.access import Actor
    from registry.services.events.reading import read_events

    fill()
    read = partial(read_events, actor=Actor.operator())
    first = timed("The first page ever, of 100", partial(read, limit=100))
    later = timed("A page of 100 that is numbered already", partial(read, after="100", limit=100))
    print(f"The first takes {first / later:.1f} times as long.")
    timed("A page of 1,000", partial(read, after="1000", limit=1000))
    timed("Skipping to now", partial(read, after="now"))
    timed("Asking when there is nothing new", partial(read, after="now"))


if __name__ == "__main__":
    main()

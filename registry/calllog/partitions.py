"""On PostgreSQL, the call log is a row of partitions, each with the calls that arrived during one period.

The key is the column `period`, which no insert names: its default is the open partition, and changes in the transaction
that makes the next. So an insert always has a place, and a partition that nobody closes just grows. With ranges of
`started_at`, that would take a catch-all partition, which PostgreSQL scans under a lock whenever another is added.
"""

import logging
import time
from dataclasses import dataclass
from datetime import datetime

from django.db import DatabaseError, transaction
from django.db.models.expressions import RawSQL
from django.utils import timezone

from registry.calllog.sql import Sql, is_busy

logger = logging.getLogger(__name__)

_TRIES, _PAUSE_SECONDS = 10, 0.5
_LOCK_WAIT = "SET LOCAL lock_timeout = '50ms'"
"""Calls queue behind a statement that waits for the log's lock, so it soon gives up."""
_PERIODS = (
    "SELECT substring(relname FROM '[0-9]+$')::bigint AS period, oid FROM pg_inherits JOIN pg_class ON oid = inhrelid"
    " WHERE inhparent = 'registry_call'::regclass AND relname ~ '^registry_call_[0-9]+$'"
)
_LISTED = f"SELECT period, coalesce(pg_table_size(oid), 0) FROM ({_PERIODS}) AS listed ORDER BY period"


@dataclass(frozen=True)
class Partition:
    period: int
    """When it was opened, as YYYYMMDDhhmmss in UTC. The first is 0."""
    size: int
    first: datetime | None
    """When its oldest call started. None if it is empty."""
    last: datetime | None

    @property
    def table(self) -> str:
        return f"registry_call_{self.period}"

    @property
    def ids(self) -> RawSQL:
        return RawSQL("SELECT id FROM registry_call WHERE period = %s", [self.period])


def partitions() -> list[Partition]:
    """Oldest first: the last is the open one. SQLite has none."""
    sql = Sql()
    ends = "SELECT min(started_at), max(started_at) FROM registry_call WHERE period = %s"
    return [] if sql.is_sqlite else [Partition(*it, *sql.rows(ends, it[0])[0]) for it in sql.rows(_LISTED)]


def open_next(current: Partition) -> bool:
    period = max(int(f"{timezone.now():%Y%m%d%H%M%S}"), current.period + 1)
    # The parent has no primary key, which would have to include `period`, and be built anew for an upgraded log.
    return _alter(
        current,
        f"CREATE TABLE registry_call_{period} PARTITION OF registry_call (PRIMARY KEY (id)) FOR VALUES IN ({period})",
        f"ALTER TABLE ONLY registry_call ALTER COLUMN period SET DEFAULT {period}",
    )


def analyze() -> None:
    """Autovacuum only analyses the partitions, and joins are planned from the whole."""
    Sql().run("ANALYZE registry_call")


def drop(partition: Partition, current: Partition) -> bool:
    return _alter(current, f"DROP TABLE IF EXISTS {partition.table}")


def _alter(current: Partition, *statements: str) -> bool:
    """False if it is left for a later sweep: the log stayed in use, or another sweep has closed `current`."""
    for _ in range(_TRIES):
        try:
            with transaction.atomic():
                sql = Sql()
                sql.queue(_LOCK_WAIT)
                sql.queue("SET LOCAL idle_in_transaction_session_timeout = '5s'")
                sql.queue("LOCK TABLE ONLY registry_call")
                if sql.value(f"SELECT max(period) FROM ({_PERIODS}) AS listed") != current.period:
                    return False
                for statement in statements:
                    sql.queue(statement)
                sql.send()
            return True
        except DatabaseError as error:
            if not is_busy(error):
                logger.error("The call log's partitions could not be changed, so it is pruned row by row: %s", error)
                return False
        time.sleep(_PAUSE_SECONDS)
    return False

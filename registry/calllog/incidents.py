"""Counting an incident again. A loop that is let through does so at every call."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from registry.calllog.sql import Sql
from registry.policy.limits.loops import COOL_OFF_SECONDS

_ADD = "UPDATE registry_incident SET count = count + %s, last_at = %s"


@dataclass
class _Trips:
    """Of an incident that this transaction has already counted once."""

    key: str
    count: int = 0

    def write(self, sql: Sql) -> None:
        if self.count:
            sql.queue(f"{_ADD} WHERE key = %s", self.count, timezone.now(), self.key)


def count_again(sql: Sql, key: str) -> bool:
    """False if there is no such incident yet."""
    if trips := sql.pending.get((_Trips, key)):
        trips.count += 1
    elif not sql.run(f"{_ADD} WHERE key = %s", 1, timezone.now(), key):
        return False
    elif sql.combines:
        sql.pending[_Trips, key] = _Trips(key)
    return True


def count_ongoing(sql: Sql, like: tuple[int, str, str, str, str]) -> bool:
    """Counts the latest one of this agent, rule, source, response and tool, if its loop has not cooled off."""
    now = timezone.now()
    latest = (
        "SELECT max(id) FROM registry_incident WHERE agent_id = %s AND rule = %s AND source = %s AND response = %s"
        " AND tool_key = %s AND run_id IS NULL AND last_at > %s"
    )
    return bool(sql.run(f"{_ADD} WHERE id = ({latest})", 1, now, *like, now - timedelta(seconds=COOL_OFF_SECONDS)))

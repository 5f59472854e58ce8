"""Plain SQL for the few statements that every call runs. Through the ORM they cost three times as much."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db import connections


class Sql:
    """A cursor on this thread's connection. Its statements must mean the same on SQLite and on PostgreSQL."""

    def __init__(self) -> None:
        self._connection = connections["default"]
        self._cursor = self._connection.cursor()
        self._is_sqlite = self._connection.vendor == "sqlite"

    def run(self, statement: str, *values: Any) -> int:
        """Returns how many rows it changed."""
        self._execute(statement, values)
        return int(self._cursor.rowcount)

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.row(statement, *values)
        return row and row[0]

    def row(self, statement: str, *values: Any) -> tuple[Any, ...] | None:
        self._execute(statement, values)
        rows = self._cursor.fetchall()
        return tuple(rows[0]) if rows else None

    def lock(self, names: set[str]) -> None:
        """Take these locks until the transaction ends, in one order, so that two processes cannot deadlock.

        SQLite needs none: its transactions exclude each other.
        """
        if names and not self._is_sqlite:
            self.run(
                "SELECT pg_advisory_xact_lock(id) FROM "
                "(SELECT hashtextextended(name, 0) AS id FROM unnest(%s::text[]) AS name ORDER BY 1) AS ids",
                list(names),
            )

    def _execute(self, statement: str, values: Sequence[Any]) -> None:
        if self._is_sqlite:
            # The ORM keeps times in SQLite as UTC text without a zone. All of ours are in UTC.
            values = [str(it.replace(tzinfo=None)) if isinstance(it, datetime) else it for it in values]
        self._cursor.execute(statement, values)

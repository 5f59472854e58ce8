"""Plain SQL for the few statements that every call runs. Through the ORM they cost three times as much."""

from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, Protocol

from django.db import connections


class Pending(Protocol):
    """Writes that the calls of one transaction have in common, kept until they can be made together."""

    def write(self, sql: "Sql") -> None: ...


class Sql:
    """A cursor on this thread's connection. Its statements must mean the same on SQLite and on PostgreSQL."""

    def __init__(self) -> None:
        connection = connections["default"]
        connection.ensure_connection()
        self._errors = connection.wrap_database_errors
        with self._errors:
            self._cursor = connection.connection.cursor()
        self._is_sqlite = connection.vendor == "sqlite"
        self.pending: dict[Hashable, Any] = {}
        """Each is a `Pending`. Only work that reads nothing through the ORM may leave any here."""
        self.combines = False
        self._queued: list[tuple[str, Sequence[Any]]] = []

    def run(self, statement: str, *values: Any) -> int:
        """Returns how many rows it changed."""
        self._execute(statement, values)
        return int(self._cursor.rowcount)

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.row(statement, *values)
        return row and row[0]

    def row(self, statement: str, *values: Any) -> tuple[Any, ...] | None:
        rows = self.rows(statement, *values)
        return rows[0] if rows else None

    def rows(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        self._execute(statement, values)
        with self._errors:
            return list(self._cursor.fetchall())

    def queue(self, statement: str, *values: Any) -> None:
        """Sends it ahead of the next statement, which on PostgreSQL saves a round trip."""
        self._queued.append((statement, values))

    def flush(self) -> None:
        pending, self.pending = self.pending, {}
        for one in pending.values():
            one.write(self)
        if self._queued:
            self._execute(*self._queued.pop())

    def flush_unless_combining(self) -> None:
        if not self.combines:
            self.flush()

    def wait_for_disk(self, waits: bool) -> None:
        """Call before a transaction. One that does not wait is seen at once and outlives this process, but may be lost
        with the database's machine until the next one that does."""
        if self._is_sqlite:
            self.run(f"PRAGMA synchronous = {'FULL' if waits else 'NORMAL'}")
        elif not waits:
            self.queue("SET LOCAL synchronous_commit = off")

    def lock(self, names: set[str]) -> None:
        """Take these locks until the transaction ends, in one order, so that two processes cannot deadlock.

        SQLite needs none: its transactions exclude each other.
        """
        if names and not self._is_sqlite:
            locks = ", ".join(["pg_advisory_xact_lock(hashtextextended(%s, 0))"] * len(names))
            self.queue(f"SELECT {locks}", *sorted(names))
            self.flush_unless_combining()

    def _execute(self, statement: str, values: Sequence[Any]) -> None:
        statements, self._queued = [*self._queued, (statement, values)], []
        with self._errors:
            if self._is_sqlite:
                for text, bound in statements:
                    # The ORM keeps times in SQLite as UTC text without a zone. All of ours are in UTC.
                    bound = [it.isoformat(" ")[:-6] if isinstance(it, datetime) else it for it in bound]
                    self._cursor.execute(_with_marks(text), bound)
                return
            # psycopg binds on the client, as it does for the ORM, so several statements go in one message and nothing
            # is prepared on the server. Its pipeline mode saves the same round trips at a third more CPU for one call.
            script = "; ".join(text for text, _ in statements)
            self._cursor.execute(script, [value for _, bound in statements for value in bound])
            while self._cursor.nextset():
                pass


@lru_cache(maxsize=1024)
def _with_marks(statement: str) -> str:
    return statement.replace("%s", "?")


def values_of(rows: Iterable[Sequence[Any]], constants: str = "") -> tuple[str, list[Any]]:
    """The text and the values of a VALUES list. `constants` is SQL that ends each row."""
    rows = list(rows)
    marks = f"({', '.join(['%s'] * len(rows[0]))}{constants})"
    return f"VALUES {', '.join([marks] * len(rows))}", [value for row in rows for value in row]

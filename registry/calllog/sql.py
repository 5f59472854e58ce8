"""Plain SQL for the few statements that every call runs. Through the ORM they cost three times as much."""

import sqlite3
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import chain
from typing import Any, Protocol, TypeVar

from django.db import DataError, connections

from registry.calllog.drivers import Postgres, Rows, Sqlite, Statement

_LOCK_NOT_AVAILABLE, _DEADLOCK = "55P03", "40P01"
_REFUSED = ("22", "23", "40", "42", "54", "55")
"""The classes of SQLSTATE after which a transaction has certainly not committed."""


class Pending(Protocol):
    """Writes that the calls of one transaction have in common, kept until they can be made together."""

    def write(self, sql: "Sql") -> None: ...


P = TypeVar("P", bound=Pending)


class Sql:
    """A cursor on this thread's connection. Its statements must mean the same on SQLite and on PostgreSQL."""

    def __init__(self) -> None:
        connection = self._connection = connections["default"]
        self.has_just_connected = connection.connection is None
        if self.has_just_connected:
            connection.ensure_connection()
        self._errors = connection.wrap_database_errors
        self.is_sqlite = connection.vendor == "sqlite"
        with self._errors:
            self._driver = (Sqlite if self.is_sqlite else Postgres)(connection.connection)
        self.pending: dict[Hashable, Any] = {}
        """Each is a `Pending`. Only work that reads nothing through the ORM may leave any here."""
        self.combines = False
        self.may_have_committed = False
        self._queued: list[Statement] = []

    def shared(self, kind: type[P]) -> P:
        """The transaction's pending writes of this kind."""
        found: P | None = self.pending.get(kind)
        if found is None:
            found = self.pending[kind] = kind()
        return found

    def run(self, statement: str, *values: Any) -> int:
        """Returns how many rows it changed."""
        self.queue(statement, *values)
        return self.send()

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.row(statement, *values)
        return row and row[0]

    def row(self, statement: str, *values: Any) -> tuple[Any, ...] | None:
        rows = self.rows(statement, *values)
        return rows[0] if rows else None

    def rows(self, statement: str, *values: Any) -> Rows:
        rows: Rows = []
        self.queue(statement, *values, then=rows.extend)
        self.send()
        return rows

    def queue(self, statement: str, *values: Any, then: Callable[[Rows], None] | None = None) -> None:
        """Sends it with the next statement, which on PostgreSQL saves a round trip. `then` is given its rows."""
        self._queued.append((statement, values, then))

    def queue_updates(self, table: str, key: str, changes: Sequence[str], rows: Collection[Sequence[Any]]) -> None:
        """One statement for any number of rows. Each has a value for the `%s` of each change, and then its key."""
        if len(rows) == 1:
            self.queue(f"UPDATE {table} SET {', '.join(changes)} WHERE {key} = %s", *chain(*rows))
        elif rows:
            text, values = values_of(rows)
            each = ", ".join(change % f"given.column{number}" for number, change in enumerate(changes, start=1))
            match = f"{key} = given.column{len(changes) + 1}"
            self.queue(f"UPDATE {table} SET {each} FROM ({text}) AS given WHERE {match}", *values)

    def queue_locking(self, select: str, *values: Any, then: Callable[[Rows], None]) -> None:
        """Reads rows that then stay as they are until the transaction ends. Any that another holds are left out."""
        self.queue(select if self.is_sqlite else f"{select} FOR NO KEY UPDATE SKIP LOCKED", *values, then=then)

    def send(self) -> int:
        statements, self._queued = self._queued, []
        with self._errors:
            return self._driver.send(statements) if statements else 0

    def flush(self) -> None:
        self._queue_pending()
        self.send()

    def flush_unless_combining(self) -> None:
        if not self.combines:
            self.flush()

    def _queue_pending(self) -> None:
        pending, self.pending = self.pending, {}
        for one in pending.values():
            one.write(self)

    def finish(self) -> None:
        """Flushes, as the last thing in the outermost `atomic`. On PostgreSQL the COMMIT goes in the same message."""
        self._connection.validate_no_broken_transaction()
        self._queue_pending()
        if self.is_sqlite:
            self.send()
            self.may_have_committed = True
            return
        self.may_have_committed = True
        try:
            self.run("COMMIT")
        except Exception as error:
            is_unsent = isinstance(error, DataError | UnicodeEncodeError)  # A value could not be bound.
            self.may_have_committed = not (is_unsent or _sqlstate(error).startswith(_REFUSED))
            raise

    def wait_for_disk(self, waits: bool) -> None:
        """Call before a transaction. One that does not wait is seen at once and outlives this process, but may be lost
        with the database's machine until the next one that does."""
        if self.is_sqlite:
            self.run(f"PRAGMA synchronous = {'FULL' if waits else 'NORMAL'}")
        elif not waits:
            self.queue("SET LOCAL synchronous_commit = off")

    def lock(self, names: set[str]) -> None:
        """Take these locks until the transaction ends, in one order, so that two processes cannot deadlock.

        SQLite needs none: its transactions exclude each other.
        """
        if names and not self.is_sqlite:
            locks = ", ".join(["pg_advisory_xact_lock(hashtextextended(%s, 0))"] * len(names))
            self.run(f"SELECT {locks}", *sorted(names))

    def queue_locks(self, names: Collection[str], *, if_held: Callable[[set[str]], None]) -> None:
        """Like `lock`, but it waits for none: `if_held` is told which ones another transaction has."""
        if names and not self.is_sqlite:
            text, values = values_of([name] for name in names)
            self.queue(
                f"SELECT column1 FROM ({text}) AS wanted"
                " WHERE NOT pg_try_advisory_xact_lock(hashtextextended(column1, 0))",
                *values,
                then=lambda rows: if_held({name for (name,) in rows}),
            )


def _sqlstate(error: Exception) -> str:
    return getattr(error.__cause__, "sqlstate", None) or ""


def is_busy(error: Exception) -> bool:
    """Whether a statement gave up waiting for another transaction."""
    code = getattr(error.__cause__, "sqlite_errorcode", 0)
    return code & 0xFF == sqlite3.SQLITE_BUSY or _sqlstate(error) in (_LOCK_NOT_AVAILABLE, _DEADLOCK)


def is_past_a_limit(error: Exception) -> bool:
    """Such as a value too long for its index. psycopg classes it with lost connections."""
    return _sqlstate(error).startswith("54")


def marks_for(values: Collection[Any]) -> str:
    return ", ".join(["%s"] * len(values))


def values_of(rows: Iterable[Sequence[Any]], constants: str = "") -> tuple[str, list[Any]]:
    """The text and the values of a VALUES list. `constants` is SQL that ends each row."""
    rows = list(rows)
    marks = f"({marks_for(rows[0])}{constants})"
    return f"VALUES {', '.join([marks] * len(rows))}", list(chain.from_iterable(rows))

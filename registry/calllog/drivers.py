"""Sends statements over Django's own connection, past the layers that cost more than the statements do."""

import math
import sqlite3
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import compress, count, repeat
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psycopg

Rows = list[tuple[Any, ...]]
Statement = tuple[str, Sequence[Any], Callable[[Rows], None] | None]
"""Its text, its values, and what is to be given its rows."""
_LONG, _DOLLAR_QUOTE = 2000, b"$toolweir$"
"""Between these nothing is escaped, and PostgreSQL reads a payload several times as fast."""


class Sqlite:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._cursor = connection.cursor()

    def send(self, statements: Sequence[Statement]) -> int:
        """Returns how many rows the last one changed."""
        for text, values, then in statements:
            bound = list(values)
            for place in compress(count(), map(isinstance, values, repeat(datetime))):
                # The ORM keeps times in SQLite as UTC text without a zone. All of ours are in UTC.
                bound[place] = values[place].isoformat(" ")[:-6]
            self._cursor.execute(_with_marks(text), bound)
            if then:
                then(self._cursor.fetchall())
        return self._cursor.rowcount


@lru_cache(maxsize=256)
def _with_marks(statement: str) -> str:
    return statement.replace("%s", "?")


class Postgres:
    """All the statements go in one message, with the BEGIN, and nothing is prepared on the server.

    Values are bound on the client, as they are for the ORM, and libpq quotes all but long texts.
    """

    def __init__(self, connection: "psycopg.Connection[Any]") -> None:
        import psycopg.generators

        self._psycopg, self._connection = psycopg, connection
        self._escape = psycopg.pq.Escaping(connection.pgconn).escape_literal
        self._loader = psycopg.adapt.Transformer(connection)

    def send(self, statements: Sequence[Statement]) -> int:
        psycopg, connection, pgconn = self._psycopg, self._connection, self._connection.pgconn
        script = [text.encode() % tuple(map(self._literal, values)) for text, values, _ in statements]
        with connection.lock:
            if not connection.autocommit and pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                script.insert(0, b"BEGIN")
            pgconn.send_query(b";".join(script))
            results = connection.wait(psycopg.generators.execute(pgconn))
        for result in results:
            if result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
                error = psycopg.errors.error_from_result(result)
                raise error if error.sqlstate else psycopg.OperationalError(str(error))
        for (_, _, then), result in zip(statements, results[-len(statements) :], strict=True):
            if then:
                self._loader.set_pgresult(result)
                then(self._loader.load_rows(0, result.ntuples, tuple))
        return results[-1].command_tuples or 0

    def _literal(self, value: Any) -> bytes:
        kind = type(value)
        if kind is str and "\0" not in value:
            data = value.encode()
            if len(data) > _LONG and _DOLLAR_QUOTE[:-1] not in data:
                return b"%b%b%b" % (_DOLLAR_QUOTE, data, _DOLLAR_QUOTE)
            return self._escape(data)
        if kind is int or kind is bool or (kind is float and math.isfinite(value)):
            return b" %a" % value  # The space keeps a minus sign from making a comment of the one before it.
        if value is None:
            return b"NULL"
        if kind is datetime:
            return b"'%b'::timestamptz" % value.isoformat().encode()
        return bytes(self._loader.as_literal(value))

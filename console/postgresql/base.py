"""Django's backend for PostgreSQL, made to keep nothing on the server from one transaction to the next.

Behind a pooler such as PgBouncer, each transaction may get another connection.
"""

from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper


class DatabaseWrapper(base.DatabaseWrapper):
    def chunked_cursor(self) -> CursorWrapper:
        """`iterator()` streams inside a transaction. Outside one, it fetches its rows at once."""
        return super().chunked_cursor() if self.in_atomic_block else self.cursor()

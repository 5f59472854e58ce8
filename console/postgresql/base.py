"""Django's backend for PostgreSQL, made to keep nothing on the server from one transaction to the next.

Behind a pooler such as PgBouncer, each transaction may get another connection. Deadlines are therefore kept on this
side, which also covers a server that is paused or cut off.
"""

import time
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import psycopg
from django.db.backends.postgresql import base, features
from django.db.backends.utils import CursorWrapper

from registry.calllog.patience import Patience

_CANCEL_SECONDS = 0.5


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if timeout is not None or (patience := Patience.current()) is None:
            return super().wait(gen, interval, timeout)
        start = time.monotonic()
        try:
            return super().wait(gen, interval, patience.seconds)
        except psycopg.OperationalError:
            if time.monotonic() - start < patience.seconds:
                raise
        patience.ran_out = True
        with suppress(psycopg.Error):  # A statement that waits for a lock would not notice that we have left.
            self.cancel_safe(timeout=_CANCEL_SECONDS)
        self.pgconn.finish()
        raise psycopg.OperationalError(f"PostgreSQL did not answer within {patience.seconds:g} seconds")


def _connect(**settings: Any) -> _Connection:
    patience = Patience.current()
    if patience and patience.ran_out:
        raise psycopg.OperationalError("PostgreSQL is not answering")
    try:
        return _Connection.connect(**settings)
    except psycopg.OperationalError:
        if patience:
            patience.ran_out = True
        raise


class _Features(features.DatabaseFeatures):
    def allows_group_by_selected_pks_on_model(self, model: Any) -> bool:
        """Each partition of the call log has a primary key, and the whole has none."""
        return bool(model._meta.managed and model._meta.db_table != "registry_call")


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = _Features
    Database = SimpleNamespace(**{**vars(psycopg), "connect": _connect})  # type: ignore[assignment]

    def chunked_cursor(self) -> CursorWrapper:
        """`iterator()` streams inside a transaction. Outside one, it fetches its rows at once."""
        return super().chunked_cursor() if self.in_atomic_block else self.cursor()

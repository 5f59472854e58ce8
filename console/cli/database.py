"""Loads Django and brings the database up to date, for every command that needs it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

from console.cli.terminal import Failure

_MIGRATION_LOCK = int.from_bytes(b"toolweir")
_LOCK_WAIT_SECONDS = 600


def open_database() -> None:
    """Call before importing models or services. A later fault of the database also ends the command in one line."""
    import django
    from django.core.exceptions import ImproperlyConfigured

    # Not setdefault: the operator's shell may point at another Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise Failure(str(error), 2) from error
    except OSError as error:
        raise Failure(f"{error}. Set TOOLWEIR_DATA_DIR to a folder that you can read and write.", 2) from error
    with _faults_explained():
        _migrate()
    if context := click.get_current_context(silent=True):
        context.with_resource(_faults_explained())


def _migrate() -> None:
    from django.core.management import call_command
    from django.db import connection

    from console.cli.schema import create_tables

    is_sqlite = connection.vendor == "sqlite"
    if is_sqlite or _is_behind():
        with _sqlite_lock() if is_sqlite else _postgresql_lock():
            if _is_behind():
                create_tables()
                call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def _is_behind() -> bool:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    loader = executor.loader
    unknown = set(loader.applied_migrations) - set(loader.disk_migrations)
    if newer := sorted(name for app, name in unknown if app == "registry"):
        raise Failure(f"The database was last used by a newer Toolweir (it has {newer[-1]}). Upgrade Toolweir.")
    return bool(executor.migration_plan(loader.graph.leaf_nodes()))


@contextmanager
def _sqlite_lock() -> Iterator[None]:
    """Commands that start together take turns. Either lock ends with its process."""
    from django.db import connection

    # Taken before the first connection: SQLite does not wait its turn to switch a new file to WAL.
    path = f"{connection.settings_dict['NAME']}.lock"
    with closing(sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def _postgresql_lock() -> Iterator[None]:
    """Held by a transaction of its own: behind a pooler, a session's lock would outlive us.

    Those who wait hold no transaction, so that they cannot use up the pool.
    """
    from django.db import connections

    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    with closing(connections.create_connection("default")) as holder, holder.cursor() as cursor:
        holder.set_autocommit(False)
        while True:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            if cursor.fetchone()[0]:
                break
            holder.rollback()
            if time.monotonic() > deadline:
                raise Failure("Another Toolweir has been migrating the database for ten minutes. Try again later.")
            time.sleep(0.2)
        try:
            yield
        finally:
            holder.rollback()


@contextmanager
def _faults_explained() -> Iterator[None]:
    from django.db import Error, connection

    try:
        yield
    except (Error, sqlite3.Error) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        fix = "Check TOOLWEIR_DATA_DIR" if connection.vendor == "sqlite" else "Check DATABASE_URL and the server"
        raise Failure(f"The database {connection.settings_dict['NAME']} cannot be used: {cause}. {fix}.") from error

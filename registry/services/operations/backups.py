"""A whole installation in one file, which restores into either kind of database and into any later version.

The file is a zip: `manifest.json`, and for each table `tables/<app.model>.jsonl`, a row of column names and then rows.
"""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from typing import IO, Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session as SignIn
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations import RunPython
from django.db.migrations.executor import MigrationExecutor
from django.db.models import JSONField, Model
from django.utils import timezone

from registry.encryption import encryption_keys
from registry.models import Agent, DraftEntry, Release
from registry.models.payloads import PayloadField
from registry.policy.errors import Invalid, Refused
from registry.services.access import Actor
from registry.services.audit import record
from registry.services.events.sequencer import carry_on_after_restore
from registry.services.operations.key_rotation import adopt_keys
from registry.services.releases.state import bump

FORMAT = 1
_BATCH = 200


def write_backup(file: IO[bytes], *, with_keys: bool) -> int:
    """One moment's rows, while calls go on. Returns how many. Keys that the environment holds are never included."""
    if not _is_in_use():
        name = connection.settings_dict["NAME"]
        raise Refused(f"The database {name} is empty. Set TOOLWEIR_DATA_DIR or DATABASE_URL as the server has them.")
    manifest = {
        "format": FORMAT,
        "made_at": timezone.now().isoformat(),
        "migrations": MigrationExecutor(connection).loader.graph.leaf_nodes(),
    }
    count = 0
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, _one_moment():
        for model in apps.get_models(include_auto_created=True):
            columns = [field.attname for field in model._meta.concrete_fields]
            with archive.open(_member(model), "w", force_zip64=True) as table:
                table.write(_line(columns))
                rows = model._base_manager.order_by("pk").values_list(*columns)
                # A sign-in's key is its cookie, which would work on the live server.
                for row in () if model is SignIn else rows.iterator(_BATCH):
                    table.write(_line(row))
                    count += 1
        keys = encryption_keys() if with_keys and settings.ENCRYPTION_KEY_FILE else ()
        archive.writestr("manifest.json", json.dumps({**manifest, "encryption_keys": keys}))
    return count


def restore_backup(file: IO[bytes]) -> int:
    """Into a database that nobody has used. Loads under the backup's own schema, and then migrates."""
    if _is_in_use():
        raise Refused("This database is in use. Restore into a new one: set TOOLWEIR_DATA_DIR or DATABASE_URL.")
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            with _schema_of(manifest) as models, transaction.atomic():
                tables = [model._meta.db_table for model in models]
                connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables, allow_cascade=True))
                count = sum(_load(model, archive) for model in models)
                with connection.cursor() as cursor:
                    for statement in connection.ops.sequence_reset_sql(no_style(), models):
                        cursor.execute(statement)
                adopt_keys(manifest["encryption_keys"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise Invalid(f"This is not a whole file from `toolweir backup` ({error}). Nothing was restored.") from error
    carry_on_after_restore()
    bump("release_version", "draft_version", "live_version")
    record(Actor.operator(), "backup.restored", "", made_at=manifest["made_at"])
    return count


def _is_in_use() -> bool:
    return any(model._base_manager.exists() for model in (User, Agent, DraftEntry, Release))


@contextmanager
def _one_moment() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            # Before the moment is fixed, since a partition that is dropped vanishes from earlier moments too.
            cursor.execute("LOCK TABLE ONLY registry_call IN ACCESS SHARE MODE")
            yield
        return
    with connection.cursor() as cursor:  # Not `atomic`, which takes the write lock.
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


@contextmanager
def _schema_of(manifest: dict[str, Any]) -> Iterator[list[type[Model]]]:
    executor, targets = MigrationExecutor(connection), [tuple(it) for it in manifest["migrations"]]
    if manifest["format"] > FORMAT or any(it not in executor.loader.graph.nodes for it in targets):
        raise Refused("The backup was made by a newer Toolweir. Upgrade Toolweir, and then restore.")
    for migration, _ in executor.migration_plan(targets):
        for operation in migration.operations:
            if isinstance(operation, RunPython) and not operation.reversible:
                operation.reverse_code = RunPython.noop  # The database is unused, so there is no data to turn back.
    executor.migrate(targets)
    try:
        yield executor.loader.project_state(targets).apps.get_models(include_auto_created=True)
    finally:
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())


def _load(model: type[Model], archive: zipfile.ZipFile) -> int:
    """In plain SQL, because saving a model would set its automatic dates anew."""
    count, quote = 0, connection.ops.quote_name
    with archive.open(_member(model)) as lines, connection.cursor() as cursor:
        by_name = {field.attname: field for field in model._meta.concrete_fields}
        fields: list[Any] = [by_name[name] for name in json.loads(next(lines))]
        columns, marks = ", ".join(quote(it.column) for it in fields), ", ".join(["%s"] * len(fields))
        statement = f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({marks})"
        while rows := [list(map(_for_database, fields, json.loads(line))) for line in islice(lines, _BATCH)]:
            cursor.executemany(statement, rows)
            count += len(rows)
    return count


def _for_database(field: Any, value: Any) -> Any:
    if isinstance(field, JSONField | PayloadField) or field.get_internal_type() in (
        "DateTimeField",
        "DateField",
        "UUIDField",
    ):
        return field.get_db_prep_save(field.to_python(value), connection)
    return value


def _member(model: type[Model]) -> str:
    return f"tables/{model._meta.label_lower}.jsonl"


def _line(row: Iterable[Any]) -> bytes:
    return json.dumps(row, default=lambda it: it.isoformat() if isinstance(it, datetime) else str(it)).encode() + b"\n"

import gc
import os
import shutil
import sys
from unittest import mock

import pytest

from tests.support.upstreams.fake import FakeUpstream

pytest_plugins = [
    "tests.support.api",
    "tests.support.browser",
    "tests.support.clock",
    "tests.support.databases",
    "tests.support.furnished",
]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, because many tests wait for a server."""
    return min((os.cpu_count() or 1) + 1, 6)


def pytest_sessionstart():
    gc.set_threshold(50_000)  # At the default, the collector walks every loaded module again and again.


def pytest_collection_finish():
    gc.freeze()
    # Hypothesis would parse every module of ours that is loaded, for values to try. That takes seconds, and makes a
    # test's examples depend on which tests ran before it.
    if providers := sys.modules.get("hypothesis.internal.conjecture.providers"):
        providers._get_local_constants = providers.Constants


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_modify_db_settings):
    """The tests start from a copy of a database that is migrated already."""
    from django.db import connection

    from tests.support.processes import migrated_postgres, migrated_sqlite

    if connection.vendor == "sqlite":
        shutil.copy(migrated_sqlite(), connection.settings_dict["TEST"]["NAME"])
    else:
        connection.settings_dict["TEST"]["TEMPLATE"] = migrated_postgres()
    return connection.vendor == "sqlite"


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    """Emptying the database after a test would otherwise take longer than most tests do."""
    from django.contrib.contenttypes.management import create_contenttypes
    from django.db.backends.postgresql.operations import DatabaseOperations
    from django.db.models.signals import post_migrate

    def deletes(self, style, tables, **options):
        return [f"DELETE FROM {self.quote_name(table)}" for table in tables]

    post_migrate.disconnect(create_contenttypes)
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    with mock.patch.object(DatabaseOperations, "sql_flush", deletes):
        yield


@pytest.fixture(autouse=True)
def _no_proxy_of_the_machines(request, monkeypatch):
    """Only building the package may need one."""
    if request.path.name != "test_packaging.py":
        for name in [it for it in os.environ if it.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)


@pytest.fixture
def upstream():
    with FakeUpstream() as fake:
        yield fake


@pytest.fixture
def server(transactional_db):
    """The console, the API and /mcp, really served. See tests/support/server.py."""
    from tests.support.server import Server

    with Server() as running:
        yield running


@pytest.fixture
def published(transactional_db, upstream):
    """The fake upstream, live as `notes`, with the roles `reader` (*:read) and `lead` (everything)."""
    from tests.support.policy import connect, publish, put

    connect("notes", upstream)
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"])
    publish()
    return upstream


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, and empty."""
    monkeypatch.chdir(tmp_path)
    return tmp_path

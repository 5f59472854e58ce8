"""The call log's partitions on PostgreSQL."""

from contextlib import closing
from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.db import connection, connections
from django.db.models import Count
from django.utils import timezone

from registry.calllog import partitions
from registry.calllog.sql import Sql
from registry.models import Approval, Call, Event, FirstCall, Session
from registry.services.events.sequencer import segments
from registry.services.operations import retention
from tests.support import records
from tests.support.clients import at_once, outcome_of
from tests.support.policy import connect, key_for, publish, put

pytestmark = pytest.mark.postgres
migration = import_module("registry.migrations.0018_partition_call_log")
EDITOR = SimpleNamespace(connection=connection)


@pytest.fixture(autouse=True)
def one_partition(transactional_db, settings, monkeypatch):
    monkeypatch.setattr(retention, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(partitions, "_PAUSE_SECONDS", 0)
    settings.KEEP_PAYLOAD_DAYS, settings.KEEP_CALL_DAYS = None, 32
    migration.unpartition(None, EDITOR)
    migration.partition(None, EDITOR)


def aged(*days):
    """A session with a call of each age, in a partition that is then closed."""
    times = [timezone.now() - timedelta(days=it) for it in days]
    session = records.session(started_at=min(times), last_at=max(times))
    calls = [records.call(session, started_at=at) for at in times]
    assert partitions.open_next(partitions.partitions()[-1])
    return calls


def periods():
    return [it.period for it in partitions.partitions()]


def test_an_old_partition_is_dropped_whole_and_decisions_outlive_its_calls(monkeypatch):
    records.publish_notes()
    [old, _], [recent] = aged(41, 40), aged(3)
    request = Approval.objects.create(agent=records.agent(), call=old, dry_run=recent, expires_at=timezone.now())
    FirstCall.objects.create(key="sample", call=old)
    before, feed = periods(), segments()[-1]
    monkeypatch.setattr(Call.objects.all().__class__, "delete", deleting_no_calls(Call.objects.all().__class__.delete))

    retention.prune_log()

    assert (periods(), list(Call.objects.all()), list(Session.objects.all())) == (
        before[1:],
        [recent],
        [recent.session],
    )
    request.refresh_from_db()
    assert (request.call_id, request.dry_run_id, FirstCall.objects.count()) == (None, recent.pk, 0)
    feed.refresh_from_db()
    assert feed.head - Event.objects.count() == 2  # The cursors that tell a reader of what it missed.


def deleting_no_calls(delete):
    def checked(rows):
        assert rows.model is not Call
        return delete(rows)

    return checked


def test_a_large_partition_is_spared_until_it_can_go_whole_and_a_small_one_is_not(monkeypatch):
    calls = aged(33, 31)
    with monkeypatch.context() as patch:
        patch.setattr(retention, "LARGE_PARTITION", 0)
        retention.prune_log()
    assert Call.objects.count() == 2
    retention.prune_log()
    assert list(Call.objects.all()) == calls[1:]


def test_after_months_without_a_sweep_calls_are_logged_and_then_pruned_on_time(monkeypatch):
    monkeypatch.setattr(retention, "LARGE_PARTITION", 0)
    session, now = records.session(), timezone.now()
    calls = [records.call(session, started_at=now - timedelta(days=days)) for days in (200, 33, 31, -400)]
    retention.prune_log()
    assert (list(Call.objects.order_by("pk")), len(periods())) == (calls[2:], 2)
    retention.prune_log()
    assert len(periods()) == 2


def test_a_long_reader_puts_off_changes_to_partitions_and_stops_no_call():
    aged(40)
    found = partitions.partitions()
    with closing(connections.create_connection("default")) as reader, reader.cursor() as cursor:
        cursor.execute("BEGIN; SELECT count(*) FROM registry_call")
        assert not partitions.open_next(found[-1]) and not partitions.drop(found[0], found[-1])
        records.call(records.session())
    assert partitions.open_next(found[-1])
    assert not partitions.open_next(found[-1])  # As a second sweep at the same moment would try.
    assert (len(periods()), Call.objects.count()) == (3, 2)


def test_a_partition_that_an_operators_view_holds_is_pruned_by_rows(caplog):
    aged(40)
    Sql().run("CREATE VIEW sample_view AS SELECT id FROM registry_call_0")
    retention.prune_log()
    Sql().run("DROP VIEW sample_view")
    assert (Call.objects.count(), len(periods()), "sample_view" in caplog.text) == (0, 2, True)


def test_calls_that_run_while_partitions_open_are_all_settled(server, upstream, monkeypatch):
    monkeypatch.setattr(partitions, "_TRIES", 1000)

    def rotating(call):
        with closing(connections["default"]):
            partitions.open_next(partitions.partitions()[-1])
        return "done"

    upstream.handlers["echo"] = rotating
    connect("t", upstream)
    put("roles", "lead", allow=["*"])
    publish()
    client = server.client(key_for("lead", "bot"))
    for _ in range(2):
        assert set(map(outcome_of, at_once(3, lambda number: client.call("t_echo", text=str(number))))) == {"ok"}
    assert len(periods()) >= 3
    settled = Call.objects.filter(outcome="ok", duration_ms__isnull=False, result__contains="done")
    assert len(settled.annotate(Count("session__calls"))) == 6


@pytest.mark.parametrize("interrupted_before", ["check_period", "swap", "its commit", "being recorded"])
def test_an_interrupted_upgrade_leaves_a_working_log_and_goes_on_without_rewriting_it(interrupted_before, monkeypatch):
    migration.unpartition(None, EDITOR)
    session, sql, swap = records.session(), Sql(), migration.swap
    first = records.call(session)
    records.call(session).delete()
    sql.run("GRANT SELECT ON registry_call TO pg_monitor")
    files = "SELECT relfilenode FROM pg_class WHERE oid = %s::regclass OR oid IN"
    files += " (SELECT indexrelid FROM pg_index WHERE indrelid = %s::regclass) ORDER BY 1"
    before = sql.rows(files, *["registry_call"] * 2)

    def interrupt(connection):
        if interrupted_before == "its commit":
            swap(connection)
        raise KeyboardInterrupt

    if interrupted_before == "being recorded":
        migration.partition(None, EDITOR)
    else:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(migration, interrupted_before.replace("its commit", "swap"), interrupt)
            migration.partition(None, EDITOR)
    records.call(session)
    migration.partition(None, EDITOR)
    records.call(session)

    assert [it.pk - first.pk for it in Call.objects.order_by("pk")] == [0, 2, 3]
    assert (periods(), sql.rows(files, *["registry_call_0"] * 2)) == ([0], before)
    assert sql.value("SELECT has_table_privilege('pg_monitor', 'registry_call', 'SELECT')")

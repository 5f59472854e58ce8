import json
from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import AuditEntry, Call, Counter, Run, Session, Usage
from registry.policy.text.redaction import for_log
from registry.services.operations import retention
from registry.services.operations.jobs import JOBS
from tests.support import records

pytestmark = pytest.mark.both_databases


@pytest.fixture
def log(transactional_db, settings, monkeypatch):
    """Sessions of five calls, by their age in days."""
    monkeypatch.setattr(retention, "BATCH", 2)
    monkeypatch.setattr(retention, "_PAUSE_SECONDS", 0)
    settings.KEEP_PAYLOAD_DAYS, settings.KEEP_CALL_DAYS = 30, 90
    records.publish_notes()
    agent, sessions = records.agent(), {}
    for days in (29, 91, 31):
        at = timezone.now() - timedelta(days=days)
        session = sessions[days] = records.session(f"{days} days", agent=agent, started_at=at, last_at=at)
        run = Run.objects.create(name=str(days), agent=agent, token_hash=days, limits="{}", started_at=at, ended_at=at)
        Counter.objects.create(key=run.meter.key, calls=5)
        for _ in range(5):
            records.call(session, started_at=at, run=run, arguments='{"q":"private"}', result='{"content":[]}')
        Usage.objects.create(hour=at, role="reader", outcome="ok", calls=5, result_tokens=0, duration_ms=0)
    return sessions


def totals():
    return list(Usage.objects.order_by("pk").values()), list(AuditEntry.objects.values())


def test_old_payloads_and_older_calls_go_while_totals_and_the_audit_trail_stay(log, settings):
    before = totals()
    assert all(before)
    JOBS["prune_log"].run()

    assert totals() == before
    assert set(Session.objects.all()) == {log[29], log[31]}
    assert set(Run.objects.values_list("name", flat=True)) == {"29", "31"}
    assert set(Counter.objects.values_list("key", flat=True)) == {run.meter.key for run in Run.objects.all()}
    assert list(log[31].calls.values_list("arguments", "result", "outcome")) == [(retention.PRUNED, "", "ok")] * 5
    assert log[29].calls.filter(arguments__contains="private").count() == 5
    page = records.client_of(records.person("sample-admin")).get(f"/sessions/{log[31].pk}/")
    assert (page.status_code, b"private" in page.content) == (200, False)

    settings.KEEP_PAYLOAD_DAYS = 7
    JOBS["prune_log"].run()
    assert set(Call.objects.values_list("arguments", flat=True)) == {retention.PRUNED}


def test_arguments_that_look_pruned_shield_nothing(log):
    look_alike = for_log(json.loads(retention.PRUNED))
    records.call(log[31], started_at=log[31].last_at + timedelta(hours=1), arguments=look_alike, result="{}")
    JOBS["prune_log"].run()
    assert set(log[31].calls.values_list("arguments", "result")) == {(retention.PRUNED, "")}


def test_forever_prunes_nothing(log, settings):
    settings.KEEP_PAYLOAD_DAYS = settings.KEEP_CALL_DAYS = None
    JOBS["prune_log"].run()
    assert Call.objects.filter(arguments__contains="private").count() == 15

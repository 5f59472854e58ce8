"""Reading the feed: its order, what it says, and that nothing is skipped."""

import json
import threading
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connection, connections, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from registry.models import AuditEntry, Call, Event
from registry.services.audit import record
from registry.services.events import sequencer
from registry.services.operations import retention
from tests.support import records
from tests.support.command import toolweir
from tests.support.policy import OPERATOR, publish, put


class Reader:
    def __init__(self, api, after=""):
        self.api, self.cursor, self.missed = api, after, 0

    def read(self, query=""):
        """All that is new."""
        events, address = [], f"events/?after={self.cursor}&{query}"
        while address:
            page = self.api.get(address)
            events += page["results"]
            address, self.cursor, self.missed = page["next"], page["cursor"], self.missed + page["missed"]
        return events

    def calls(self, query=""):
        return [it["call"] for it in self.read(query) if it["type"] == "call"]


@pytest.fixture
def reader(api):
    made = Reader(api, "now")
    assert made.read() == []
    return made


def ago(**span):
    return timezone.now() - timedelta(**span)


@pytest.mark.both_databases
def test_a_call_is_in_the_feed_as_soon_as_it_is_answered(server, published, api):
    put("rules", "plain", tools=["notes/echo"], require=[{"argument": "text", "one_of": ["hello"]}])
    put("teams", "payments", roles=["lead"])
    put("teams", "desk", upstreams=["notes"], shares=[{"tools": ["*"], "teams": ["payments"]}])
    publish()
    key = api.post("agents/", {"name": "bot", "role": "lead", "user": api.user.username})["key"]
    reader = Reader(api)
    assert ("agent.created", "payments") in [(it["action"], it["team"]) for it in reader.read()]
    for text in ("hello", "sample-secret-plan"):
        server.client(key).call("notes_echo", text=text)
    api.post("roles/", {"name": "fresh"})
    start, (allowed, denied, entry) = reader.cursor, reader.read()

    assert [it["cursor"] for it in (allowed, denied, entry)] == [start + 1, start + 2, start + 3]
    assert (allowed["outcome"], allowed["rule"], denied["outcome"], denied["rule"]) == ("ok", None, "denied", "plain")
    assert (denied["person"], denied["agent"], denied["tool_key"]) == (api.user.username, "bot", "notes/echo")
    assert (denied["team"], denied["upstream_team"]) == ("payments", "desk")
    assert api.get(f"sessions/{denied['session']}/")["agent"] == "bot"
    assert (entry["type"], entry["person"], entry["action"]) == ("audit", api.user.username, "role.created")
    assert "sample-secret-plan" not in json.dumps(denied) and "arguments" not in denied
    assert Reader(api, start).read("limit=1") == [allowed, denied, entry]


def test_payloads_come_on_request_and_that_is_audited_once(api, reader):
    call = records.call(records.session(), arguments='{"text":"plan"}', result='{"content":[]}')
    (event,) = reader.read("payloads=true")
    assert (event["arguments"], event["result"]) == ({"text": "plan"}, {"content": []})
    (entry,) = reader.read("payloads=true")
    assert (entry["action"], entry["person"]) == ("feed.payloads_read", api.user.username)
    assert entry["detail"]["calls"] == [call.pk]
    assert reader.read("payloads=true") == []


@pytest.mark.both_databases
def test_a_slow_call_holds_nothing_up_and_comes_when_it_settles(reader):
    session = records.session()
    slow, quick = records.call(session, outcome="unknown", duration_ms=None), records.call(session)
    assert reader.calls() == [quick.pk]
    Call.objects.filter(pk=slow.pk).update(outcome="ok", duration_ms=5)
    assert reader.calls() == [slow.pk]
    assert reader.calls() == []


@pytest.mark.both_databases
def test_a_lost_call_comes_at_its_deadline_and_again_if_it_settles_after_all(api, reader):
    call, start = records.call(records.session(), outcome="unknown", duration_ms=None), reader.cursor
    assert reader.read() == []
    Call.objects.update(deadline=ago(seconds=1))
    (lost,) = reader.read()
    assert (lost["call"], lost["outcome"], lost["lost"]) == (call.pk, "unknown", True)
    assert reader.read() == []
    Call.objects.update(outcome="ok", duration_ms=5)
    (late,) = reader.read()
    assert (late["call"], late["outcome"], late["lost"]) == (call.pk, "ok", False) and late["id"] != lost["id"]
    assert Reader(api, start).read() == [lost, late]


@contextmanager
def uncommitted(write, *, commits=True):
    """What `write` gives, from another connection, whose transaction ends with the block."""
    made, wrote, ends = [], threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            made.append(write())
            wrote.set()
            ends.wait()
            transaction.set_rollback(not commits)
        connections.close_all()

    thread = threading.Thread(target=hold, daemon=True)
    thread.start()
    assert wrote.wait(60)
    try:
        yield made[0]
    finally:
        ends.set()
        thread.join()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_transactions_that_commit_out_of_order_are_all_read(reader):
    def both(name):
        record(OPERATOR, "role.created", name)
        return records.call(records.session(name)).pk

    def seen():
        return [it.get("subject") or it["call"] for it in reader.read()]

    with uncommitted(lambda: both("first")) as first:
        with uncommitted(lambda: both("undone"), commits=False), uncommitted(lambda: both("second")) as second:
            third = both("third")
            assert (seen(), seen(), seen()) == (["third", third], [], [])
        assert (seen(), seen()) == (["second", second], [])
    assert (seen(), seen()) == (["first", first], [])
    assert sequencer.segments()[-1].waiting == "{}", "What was rolled back is not waited for."


@pytest.mark.both_databases
def test_a_long_log_is_numbered_only_as_it_is_read_and_in_the_order_of_time(api, monkeypatch):
    monkeypatch.setattr(sequencer, "BATCH", 10)
    AuditEntry.objects.update(at=ago(days=9))
    session, expected = records.session(), []
    for number in range(60):
        expected.append(records.call(session, started_at=ago(hours=99 - number)).pk)
        if number % 7 == 0:
            AuditEntry.objects.create(at=ago(hours=98.5 - number), action="role.created", subject=f"r{number}")
            expected.append(f"r{number}")
    running = records.call(session, outcome="unknown", duration_ms=None)
    Call.objects.filter(pk=expected.pop(5)).delete()

    assert len(api.get("events/?limit=3")["results"]) == 3 and Event.objects.count() < 20
    newcomer = Reader(api, "now")
    assert newcomer.read() == [] and Event.objects.count() < 35
    Call.objects.filter(pk=running.pk).update(outcome="ok", duration_ms=1)
    assert newcomer.calls() == [running.pk]
    for limit in (1, 7, 1000):
        events = (whole := Reader(api, 0)).read(f"limit={limit}")
        assert [it.get("subject") or it["call"] for it in events][-len(expected) - 1 :] == [*expected, running.pk]
        assert len({it["id"] for it in events}) == len(events) == Call.objects.count() + AuditEntry.objects.count()
        assert whole.missed == 0


def test_an_idle_reader_writes_nothing(reader):
    reader.read()  # Ids that other tests left unused are looked at once more.
    with CaptureQueriesContext(connection) as queries:
        reader.read()
    assert all(it["sql"].startswith("SELECT") for it in queries)


def test_a_reader_is_told_how_many_events_retention_took(api, reader, settings, monkeypatch):
    monkeypatch.setattr(retention, "_PAUSE_SECONDS", 0)
    session, start = records.session(), reader.cursor
    for _ in range(3):
        records.call(session, started_at=ago(days=settings.KEEP_CALL_DAYS + 1))
    kept = records.call(session)
    retention.prune_log()
    page = api.get(f"events/?after={start}")
    assert ([it["call"] for it in page["results"]], page["missed"]) == ([kept.pk], 3)
    assert "Retention has removed 3" in page["notice"] and not Event.objects.filter(at__lt=ago(days=1))
    assert api.get(f"events/?after={page['cursor']}")["notice"] is None
    printed = toolweir("events", "--after", start)
    assert [json.loads(line)["type"] for line in printed.stdout.splitlines()] == ["gap", "call"]


def test_a_cursor_from_after_a_backup_skips_nothing_that_follows_its_restore(api, reader):
    sequencer.carry_on_after_restore()
    calls = [records.call(records.session(name)).pk for name in "ab"]
    assert reader.calls() == calls and reader.missed == 0
    assert Reader(api, 500).calls() == calls


@pytest.mark.parametrize("after", ["abc", "-1", "9" * 17, "²"])
def test_what_is_no_cursor_of_this_feed_is_refused(api, after):
    assert "cursor" in api.get(f"events/?after={after}", expect=400)["fields"]["after"]


def test_the_command_goes_on_from_its_cursor_file(api, folder):
    def printed():
        return [json.loads(line) for line in toolweir("events", "--cursor-file", "cursor").stdout.splitlines()]

    assert printed() == Reader(api).read() != []
    record(OPERATOR, "role.created", "a\u2028b\x1b")
    assert [it["subject"] for it in printed()] == ["a\u2028b\x1b"]
    assert printed() == []

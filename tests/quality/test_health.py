import random
from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import Call, Session, ToolTally
from registry.policy.quality.lint.policy import lint_policy
from registry.selectors.quality.health import confusion_counts, tool_health
from registry.selectors.releases.draft import draft_snapshot
from registry.services.findings.analysis import analyze_quiet_sessions
from registry.services.quality import tallies
from tests.support import records
from tests.support.policy import publish, put
from tests.support.traffic import Log, desk  # noqa: F401

pytestmark = pytest.mark.usefixtures("desk")


def counts(tool):
    [it] = tool_health(f"desk/{tool}")
    return it.calls, it.wrong, it.refused, it.abandoned, it.retried


def test_each_way_in_which_a_call_goes_wrong_is_counted_for_its_tool():
    log = Log()
    log.refused("create_ticket", due=5).ok("create_ticket", due="2026-01-31")
    log.error("get_ticket", "No such ticket", id=7).ok("get_archived_ticket", id=7)
    log.error("list_projects", "HTTP 503").count()
    assert counts("create_ticket") == (2, 1, 1, 0, 1)
    assert counts("get_ticket") == (1, 1, 0, 1, 0)
    assert counts("list_projects") == (1, 0, 0, 0, 0)
    assert confusion_counts() == {("desk/get_ticket", "desk/get_archived_ticket"): 1}


def test_a_rewrite_clears_a_pair_until_agents_confuse_the_new_wording():
    def confuse(release):
        for _ in range(3):
            Log(release=release).error("get_ticket", "No such ticket", id=7).ok("get_archived_ticket", id=7).count()

    def is_flagged():
        return any(it.rule == "look_alike" for it in lint_policy(draft_snapshot(), None, confusion_counts()))

    confuse(1)
    put("tools", "desk/get_ticket", tags=["tickets"])
    assert is_flagged()
    put("tools", "desk/get_ticket", description="Reads an open one. For others use [[desk/get_archived_ticket]].")
    assert not is_flagged()
    confuse(publish().number)
    assert is_flagged() and confusion_counts() == {("desk/get_ticket", "desk/get_archived_ticket"): 3}


def test_looking_something_up_before_trying_again_abandons_nothing():
    log = Log().error("get_ticket", "No such ticket", id=7).ok("get_archived_ticket", id=7).count()
    assert confusion_counts()
    log.ok("get_ticket", id=8).count()
    assert (counts("get_ticket"), confusion_counts()) == ((2, 1, 0, 0, 1), {})


def test_a_read_that_finds_nothing_is_abandoned_when_its_look_alike_finds_something():
    Log().ok("get_ticket", answer={"items": [], "total": 0}, id=7).ok("get_archived_ticket", id=7).count()
    Log().ok("get_ticket", answer={"id": 7, "tags": []}, id=7).ok("get_archived_ticket", id=7).count()
    assert counts("get_ticket") == (2, 1, 0, 1, 0)


@pytest.mark.both_databases
def test_a_session_that_is_read_in_pieces_as_it_grows_gives_the_sums_of_one_reading(monkeypatch):
    def play(log, after_each):
        chance = random.Random(3)
        for _ in range(70):
            tool = chance.choice(["get_ticket", "get_archived_ticket", "create_ticket", "list_projects"])
            chance.choice([log.ok, log.ok, log.refused])(tool, id=chance.randrange(2))
            after_each(log, chance.random())
        log.count()
        rows = ToolTally.objects.filter(caller=log.session.agent.lock, calls__gt=0)
        return sorted(rows.values_list("tool_key", "instead", "calls", "wrong", "refused", "abandoned", "retried"))

    whole = play(Log(), lambda *_: None)
    monkeypatch.setattr(tallies, "_PIECE", 30)
    assert play(Log(), lambda log, draw: draw < 0.1 and log.count()) == whole
    assert sum(row[2] for row in whole) == 70


def test_a_running_call_is_counted_once_it_has_ended():
    log = Log().ok("get_ticket")
    Call.objects.update(duration_ms=None)
    log.ok("get_ticket").count()
    assert counts("get_ticket")[0] == 1
    Call.objects.update(duration_ms=3, outcome="invalid_arguments")
    log.count()
    assert counts("get_ticket")[:3] == (2, 2, 2)


def test_the_sweep_counts_quiet_sessions_and_the_sums_outlast_the_log():
    Log().refused("create_ticket", due=5)
    analyze_quiet_sessions()
    assert not ToolTally.objects.exists()
    Session.objects.update(last_at=timezone.now() - timedelta(minutes=1))
    analyze_quiet_sessions()
    analyze_quiet_sessions()
    Session.objects.all().delete()
    assert counts("create_ticket") == (1, 1, 1, 0, 0)


def test_work_is_ordered_by_wrong_calls_and_then_by_list_tokens_for_each_use(api):
    Log().refused("create_ticket", due=5).ok("get_ticket").ok("get_ticket").ok("get_ticket")
    Log().ok("get_ticket")
    api.post("findings/analyze/")
    rows = api.get("tool-health/")["results"]
    assert (rows[0]["tool"], rows[-1]["tool"]) == ("desk/create_ticket", "desk/get_ticket")
    tokens = api.get("preview/?role=lead")["by_tool"]["desk_get_ticket"]
    assert rows[-1]["tokens_per_use"] == 2 * tokens / 4

    browser = records.client_of(api.user)
    page = browser.get("/quality/health/").text
    assert page.index("desk_create_ticket") < page.index("desk_get_ticket")
    assert "100%" in browser.get("/tool-health/desk/create_ticket").text
    assert "/tool-health/desk/create_ticket" in browser.get("/tools/desk/create_ticket").text

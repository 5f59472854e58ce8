import json
from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import ImpactJob
from registry.services.operations.retention import PRUNED
from registry.services.releases import impact as replays
from tests.support import records
from tests.support.clients import outcome_of
from tests.support.command import apply
from tests.support.pages import signed_in, words
from tests.support.policy import add_catalog, key_for, publish, put
from tests.support.upstreams.fake import tool

TOOLS = [
    tool("read", "read", path="string", token="string"),
    tool("fetch", "read", url="string"),
    tool("write", "write", path="string", size="integer"),
]
WITHIN_A = {"tools": ["notes/read"], "require": [{"argument": "path", "within": ["/a"]}]}


@pytest.fixture
def log(db):
    """Logs a call of an agent, each in a session of its own."""
    add_catalog("notes", TOOLS)
    put("roles", "lead", allow=["*"])
    publish()
    agents = {}

    def logged(name, arguments, by="bot", ago=timedelta(0), **fields):
        agent = agents[by] = agents.get(by) or records.agent(by, "lead")
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        session = records.session(agent=agent, role="lead")
        return records.call(session, name, arguments=text, started_at=timezone.now() - ago, **fields).pk

    return logged


def changes(api, which="changed", query=""):
    return [(it["tool"], it["was"], it["would_be"], it["calls"]) for it in api.get(f"draft/impact/{query}")[which]]


def test_a_drafted_rule_says_how_many_calls_of_how_many_agents_it_would_have_refused(api, log):
    outside = [log("read", {"path": f"/b/{number}"}, by=f"bot-{number % 3}") for number in range(7)]
    log("read", {"path": "/a/x"})
    log("read", {"path": "/b/old"}, ago=timedelta(days=8))
    put("rules", "own", **WITHIN_A)

    impact = api.get("draft/impact/?days=7")
    [group] = impact["changed"]
    assert impact["calls"] == 8
    assert impact["summary"] == ["Of 8 calls in the last 7 days, this would have refused 7 calls of 3 agents."]
    assert (group["role"], group["was"], group["would_be"], group["rules"]) == ("lead", "ok", "denied", ["own"])
    assert (group["calls"], group["agents"]) == (7, 3)
    assert [it["id"] for it in group["examples"]] == outside[:1:-1]
    assert changes(api, query="?days=9") == [("notes/read", "ok", "denied", 8)]
    api.get("draft/impact/?days=0", expect=400)

    publish()
    assert changes(api) == []
    put("rules", "own", mode="observe")
    assert changes(api) == [("notes/read", "denied", "ok", 7)]
    assert changes(api, "observed") == [("notes/read", "ok", "denied", 7)]


@pytest.mark.parametrize(
    ("entry", "fields", "would_be", "calls"),
    [
        (("tools", "notes/write"), {"confirm": {"when": [{"argument": "size", "above": 5}]}}, "confirm", 1),
        (("tools", "notes/write"), {"hidden": True}, "hidden", 2),
        (("roles", "lead"), {"allow": ["*:read"]}, "hidden", 2),
        (("roles", "lead"), {"require_run": True}, "blocked", 2),
        (("tools", "notes/write"), {"name": "save"}, "renamed", 2),
        (("tools", "notes/write"), {"parameters": {"size": {"value": 1}}}, "rewritten", 1),
        (("tools", "notes/write"), {"parameters": {"path": {"from_caller": "email"}}}, "blocked", 2),
        (("rules", "small"), {"tools": ["notes:write"], "set": {"size": 9}}, "rewritten", 1),
    ],
)
def test_gates_lost_tools_and_changed_parameters_are_replayed(api, log, entry, fields, would_be, calls):
    log("write", {"path": "/a", "size": 1})
    log("write", {"path": "/a", "size": 9})
    put(*entry, **fields)
    assert changes(api) == [("notes/write", "ok", would_be, calls)]


def test_a_schema_that_the_upstream_tightened_shows_the_calls_that_no_longer_fit(log, folder):
    log("write", {"size": 1})
    log("write", {"path": "/a", "size": 1})
    strict = tool("write", "write", required=["path"], path="string", size="integer")
    (folder / "strict.json").write_text(json.dumps({"tools": [*TOOLS[:2], strict]}))
    config = {"upstreams": {"notes": {"catalog": "strict.json"}}, "roles": {"lead": {"allow": ["*"]}}}
    printed = apply(config, "--check", "--force", "--accept-changes").stdout
    assert "notes/write as lead: ok -> invalid_arguments, 1 call of 1 agent." in printed
    assert "`path` is required" in printed


def test_what_the_log_lacks_is_not_judged_unless_the_outcome_does_not_depend_on_it(api, log):
    log("read", {"path": "/b/x", "token": "[redacted]"})
    log("read", {"path": "/a/[redacted]"})
    log("read", PRUNED)
    put("tools", "notes/read", description="Other words.", parameters={"path": {"description": "Where."}})
    assert api.get("draft/impact/")["unjudged"] == []

    put("rules", "own", **WITHIN_A)
    impact = api.get("draft/impact/")
    assert changes(api) == [("notes/read", "ok", "denied", 1)]
    assert sorted((it["cause"], it["calls"]) for it in impact["unjudged"]) == [("not_logged", 1), ("redacted", 1)]
    assert "2 calls could not be judged." in impact["summary"]

    put("rules", "own", require=None)
    assert changes(api) == [("notes/read", "ok", "denied", 3)]


def test_a_sequence_is_replayed_for_each_agent_with_its_time_and_from_before_the_period(api, log):
    log("fetch", {"url": "x"}, ago=timedelta(hours=24, minutes=10))
    after_one = log("write", {"path": "/a"}, ago=timedelta(hours=23, minutes=50))
    log("write", {"path": "/a"}, ago=timedelta(hours=23, minutes=50), by="other")
    log("write", {"path": "/a"}, ago=timedelta(hours=20))
    log("fetch", {"url": "x"}, ago=timedelta(hours=1), outcome="budget_exceeded")
    log("write", {"path": "/a"}, ago=timedelta(minutes=50))
    put("rules", "seq", tools=["notes/write"], after=["notes/fetch"], after_minutes=30, action="confirm")
    [group] = api.get("draft/impact/?days=1")["changed"]
    assert (group["would_be"], [it["id"] for it in group["examples"]]) == ("confirm", [after_one])


def test_a_read_that_the_draft_would_refuse_sets_nothing_off(api, log):
    log("read", {"path": "/b"})
    log("write", {"path": "/a"})
    put("rules", "seq", tools=["notes/write"], after=["notes/read"])
    assert changes(api) == [("notes/write", "ok", "denied", 1)]
    put("rules", "own", **WITHIN_A)
    assert changes(api) == [("notes/read", "ok", "denied", 1)]


def test_the_publish_page_replays_a_long_log_in_the_background_and_once_for_all_who_look(log, monkeypatch):
    for number in range(3):
        log("read", {"path": f"/b/<i>{number}"})
    put("rules", "own", **WITHIN_A)
    viewer = signed_in("viewer")
    assert "would have refused 3 calls of 1 agent" in words(viewer.get("/publish/"))
    assert not ImpactJob.objects.exists()

    monkeypatch.setattr(replays, "AT_ONCE", 2)
    assert "Waiting for the replay to start" in words(viewer.get("/publish/"))
    viewer.get("/publish/")
    job = ImpactJob.objects.get()
    ImpactJob.objects.update(status="running", progressed_at=timezone.now() - timedelta(minutes=5))
    put("rules", "own", require=[{"argument": "path", "within": ["/b"]}])
    replays.do_waiting_replays()

    card = viewer.get(f"/publish/impact/?job={job.pk}")
    assert "would have refused 3 calls of 1 agent" in words(card)
    assert "/b/<i>2" in words(card)
    assert "/b/" not in ImpactJob.objects.get().report.replace("/a", "")
    assert "Waiting for the replay to start" in words(viewer.get("/publish/"))


def test_the_replay_predicts_what_the_gateway_then_does_and_calls_no_upstream(server, published, api):
    published.handlers["write_note"] = lambda call: "saved"
    calls = [("notes_write_note", {"text": text}) for text in ("a1", "b", "a2")]
    calls += [("notes_echo", {"text": "x"}), ("notes_write_note", {"text": "a3"}), ("notes_big", {"size": 1})]

    def play():
        client = server.client(key_for("lead"))
        served = client.names()
        return [outcome_of(client.call(name, **sent)) if name in served else "hidden" for name, sent in calls]

    assert set(play()) == {"ok"}
    put("rules", "a-only", tools=["notes/write_note"], require=[{"argument": "text", "matches": ["a*"]}])
    put("rules", "not-after-echo", tools=["notes/write_note"], after=["notes/echo"])
    put("tools", "notes/big", hidden=True)
    assert changes(api) == [("notes/write_note", "ok", "denied", 2), ("notes/big", "ok", "hidden", 1)]
    assert len(published.calls) == len(calls)
    publish()
    assert play() == ["ok", "denied", "ok", "ok", "denied", "hidden"]


def test_a_drafted_mask_would_have_refused_the_writes_that_held_a_placeholder(api, log):
    log("write", {"path": "[masked:email]"})
    log("write", {"path": "/a"})
    log("read", {"path": "[masked:email]"})
    put("rules", "private", tools=["notes/read"], mask=["email"])
    assert changes(api) == [("notes/write", "ok", "denied", 1)]

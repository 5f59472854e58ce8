"""After mixed traffic, every page, report and route gives the figures that the log of calls does."""

import csv
import io
import json
import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db.models import F
from django.utils import timezone

from registry.gateway.trial import try_tool
from registry.models import Call, Session, Usage
from registry.policy.approvals.gates import DRY_RUN
from registry.services.access import Actor
from registry.services.operations.jobs import JOBS
from tests.support import records
from tests.support.clients import at_once, outcome_of
from tests.support.pages import signed_in, words
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.upstreams.fake import RpcError, tool

pytestmark = pytest.mark.both_databases
EXPANSION = {"tool": "t/detail", "join": {"id": "id"}, "fields": {"owner": "owner"}}
# The agent lists twice (each with 4 details, of which one fails), and makes six other calls, of which four are not OK.
# A reviewer gets one dry run, and an editor tries the list once.
WANTED = {"calls": 8, "not_ok": 4, "gateway_calls": 14, "gateway_not_ok": 3}


def detail(call):
    if call.arguments["id"] == 3:
        raise RpcError(-32000, "It is gone.")
    return json.dumps({"owner": "sample-sam"})


@pytest.fixture
def traffic(server, upstream):
    upstream.tools = [
        tool("list"),
        tool("detail", id="integer", required=["id"]),
        tool("once"),
        tool("wipe", "destructive", check="boolean"),
    ]
    upstream.handlers |= {"list": lambda _: json.dumps([{"id": n} for n in range(4)]), "detail": detail}
    upstream.handlers |= {"once": lambda _: "done", "wipe": lambda _: "would wipe"}
    connect("t", upstream)
    put("tools", "t/list", expand=[EXPANSION])
    put("tools", "t/detail", cost="0.01")
    put("tools", "t/once", budget={"calls": 1, "per": "month"})
    put("tools", "t/wipe", dry_run={"argument": "check"})
    put("roles", "lead", allow=["*"])
    publish()
    key = key_for("lead", "bot")
    lists, rest = (server.client(key, headers={"X-Toolweir-Session": label}) for label in ("lists", "rest"))
    at_once(2, lambda _: lists.call("t_list"))
    calls = [("t_once", {}), ("t_once", {}), ("t_detail", {"id": 3}), ("t_detail", {}), ("t_wipe", {})]
    calls.append(("t_wipe", {DRY_RUN: True}))
    outcomes = ["ok", "budget_exceeded", "error", "invalid_arguments", "approval_pending", "ok"]
    assert [outcome_of(rest.call(name, **arguments)) for name, arguments in calls] == outcomes
    try_tool(actor=Actor.of(person("admin")), key="t/list", role="lead", arguments={})


def summed(rows, *names):
    return {name: sum(int(row[name]) for row in rows) for name in names}


def file_of(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))


def test_every_view_of_mixed_traffic_gives_the_same_figures(traffic, api):
    calls, viewer = api.get("calls/")["results"], signed_in("viewer")
    own, others = ([it for it in calls if (it["origin"] == "agent") == side] for side in (True, False))
    logged = [count for side in (own, others) for count in (len(side), sum(it["outcome"] != "ok" for it in side))]
    assert logged == list(WANTED.values())
    assert {it["origin"] for it in others} == {"inner", "dry_run", "trial"}
    wanted = WANTED | summed(own, "result_tokens")

    sessions = api.get("sessions/")["results"]
    columns = ("call_count", "error_count", "gateway_call_count", "gateway_error_count", "result_tokens")
    assert list(summed(sessions, *columns).values()) == list(wanted.values())
    overview, month = api.get("overview/"), f"{timezone.now():%Y-%m}"
    tables = {table["key"]: table["rows"] for table in api.get(f"reports/{month}/")["tables"]}
    views = [overview["traffic"], overview["busiest_tools"]]
    for by in ("role", "agent", "tool"):
        totals = api.get(f"usage/totals/?by={by}")["results"]
        assert summed(totals, "errors", "refused", "held") == {"errors": 2, "refused": 1, "held": 1}
        assert round(sum(float(row["cost"]) for row in totals), 9) == 0.13
        views += [totals, tables[f"usage_by_{by}"], file_of(viewer.get(f"/reports/{month}/csv/?table=usage_by_{by}"))]
    assert [summed(view, *wanted) for view in views] == [wanted] * len(views)
    assert round(sum(float(row["cost"]) for row in file_of(viewer.get("/sessions/export/?as=csv"))), 9) == 0.13
    hourly = api.get("usage/")["results"]
    assert summed(hourly, "calls", "gateway_calls") == {"calls": 8, "gateway_calls": 14}
    assert summed(hourly, "cost") == summed(sessions, "cost") == summed(calls, "cost") == {"cost": 130_000_000}
    for page in (viewer.get("/"), viewer.get("/usage/")):
        assert re.search(r"Calls8\D.*Not OK4.*Gateway calls143 not OK", words(page))


def test_a_session_whose_inner_calls_failed_says_so_and_is_found_by_outcome(traffic, api):
    viewer, lists = signed_in("viewer"), Session.objects.get(label="lists")
    page = words(viewer.get(f"/sessions/{lists.pk}/"))
    assert "Gateway calls8 (2 not OK)" in page
    assert viewer.get(f"/sessions/{lists.pk}/").context["elapsed"] >= lists.calls.earliest("started_at").duration_ms - 1
    assert page.count("4 inner calls, 1 not OK") == 2
    for query, labels in {
        "outcome=not_ok": {"lists", "rest"},
        "outcome=error": {"lists", "rest"},
        "outcome=not_ok&tool_key=t/list": set(),
        "outcome=not_ok&tool_key=t/once": {"rest"},
    }.items():
        assert set(api.column(f"sessions/?agent=bot&{query}", "label")) == labels
        found = viewer.get(f"/sessions/?agent=bot&{query.replace('tool_key', 'tool')}").context["page"].rows
        assert {it.label for it in found} == labels


def test_scripts_composites_and_denials_are_counted_like_any_other_calls(traffic, server, api):
    put("roles", "lead", scripts=True)
    put("rules", "low", tools=["t/detail"], require=[{"argument": "id", "at_most": 2}])
    put("composites", "first", uses=["t/detail"], script='await call("t/detail", {"id": 1})')
    publish()
    client = server.client(key_for("lead", "scripter"))
    assert outcome_of(client.call("t_detail", id=9)) == "denied"
    assert outcome_of(client.call("toolweir_run_script", code='await call("first")')) == "ok"
    assert outcome_of(client.call("toolweir_run_script", code='await call("t_detail", {"id": 9})')) == "denied"

    wanted = {"calls": 3, "not_ok": 2, "gateway_calls": 3, "gateway_not_ok": 1}
    (row,) = [it for it in api.get("usage/totals/?by=agent")["results"] if "scripter" in it.values()]
    assert summed([row], *wanted, "refused", "errors") == wanted | {"refused": 2, "errors": 0}
    columns = ("call_count", "error_count", "gateway_call_count", "gateway_error_count")
    assert list(summed(api.get("sessions/?agent=scripter")["results"], *columns).values()) == list(wanted.values())
    tables = {it["key"]: it["rows"] for it in api.get(f"reports/{timezone.now():%Y-%m}/")["tables"]}
    assert tables["verdicts"] == [
        {"rule": "low", "judged": 3, "denied": 2, "held": 0, "would_deny": 0, "would_hold": 0}
    ]
    for view in (api.get("overview/")["traffic"], tables["usage_by_tool"], api.get("usage/totals/?by=tool")["results"]):
        assert summed(view, *wanted) == {name: WANTED[name] + more for name, more in wanted.items()}


def stored():
    usage = [row | {"duration_ms": round(row["duration_ms"], 3)} for row in Usage.objects.order_by("pk").values()]
    return usage, list(Session.objects.order_by("pk").values()), list(Call.objects.order_by("pk").values("origin"))


def test_totals_as_the_first_release_kept_them_migrate_to_the_same_figures(traffic):
    wanted = stored()
    for call in Call.objects.exclude(origin="agent"):
        tokens = {"result_tokens": F("result_tokens") + call.result_tokens}
        hour = call.started_at.replace(minute=0, second=0, microsecond=0)
        row = {"hour": hour, "agent": call.agent.name if call.agent else "", "tool_key": call.tool_key}
        Usage.objects.filter(outcome=call.outcome, **row).update(
            calls=F("calls") + 1, duration_ms=F("duration_ms") + call.duration_ms, **tokens
        )
        Session.objects.filter(pk=call.session_id).update(
            call_count=F("call_count") + int(not call.parent_id),
            error_count=F("error_count") + int(not call.parent_id and call.outcome != "ok"),
            **tokens,
        )
    Call.objects.update(origin="agent")
    Usage.objects.update(gateway_calls=0)
    Session.objects.update(gateway_call_count=0, gateway_error_count=0, cost=0)

    import_module("registry.migrations.0002_gateway_calls_apart").count_apart(apps, None)
    assert stored() == wanted


def test_a_call_lost_with_its_process_joins_the_totals_once(api):
    records.publish_notes()
    session, long_ago = records.session(agent=records.agent()), timezone.now() - timedelta(hours=1)
    records.call(session, outcome="unknown", duration_ms=None, started_at=long_ago, deadline=long_ago)
    records.call(session, outcome="unknown", duration_ms=None)
    for _ in range(2):
        JOBS["count_lost_calls"].run()
    assert summed(api.get("usage/totals/")["results"], "calls", "not_ok") == {"calls": 1, "not_ok": 1}
    assert api.column("sessions/", "error_count") == [1]

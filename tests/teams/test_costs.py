import csv
import io
from datetime import UTC, datetime
from decimal import Decimal
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.utils import timezone

from registry.gateway.trial import try_tool
from registry.models import Delivery, Usage
from registry.policy.errors import Invalid
from registry.selectors.limits.usage import AXES
from registry.selectors.releases.draft import unpublished
from registry.services.identity.agents import revoke_agent
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.command import toolweir
from tests.support.pages import signed_in, words
from tests.support.policy import OPERATOR, key_for, person, publish, put
from tests.support.runs import Caller
from tests.teams.test_scope import browser

pytestmark = pytest.mark.usefixtures("clock")


def budget(**limits):
    put("teams", "payments", roles=["reader", "lead"], budget={"per": "month", **limits})
    publish()


@pytest.mark.both_databases
def test_a_teams_budget_admits_exactly_its_number_across_roles_and_warns_the_owner(server, published, member):
    put("teams", "support", description="Sample.")
    put("roles", "outsider", allow=["*"])
    budget(calls=10)
    for name in ("payments", "support"):
        member(f"{name}:admin").post("channels/", {"name": name, "kind": "webhook", "url": published.url})
    clients = [server.client(key_for(role)) for role in ("reader", "lead") * 2]
    results = at_once(32, lambda index: clients[index % 4].call("notes_echo", text=str(index)))
    refused = [it for it in results if outcome_of(it) == "budget_exceeded"]
    assert (len(published.calls), len(refused)) == (10, 22)
    assert "monthly budget of team payments has used 10 of 10 calls" in text_of(refused[0])
    assert list(Delivery.objects.values_list("channel__name", "event")) == [("payments", "budget.warning")]
    assert outcome_of(server.client(key_for("outsider")).call("notes_echo")) == "ok"


def test_runs_reported_spend_and_trials_share_the_budget_whatever_the_draft_says(server, published):
    put("tools", "notes/echo", cost="1")
    budget(cost=5)
    run = Caller(server.url, key_for("lead", orchestrator=True)).start()
    run.echo(1)
    run.use(cost="3")
    put("teams", "payments", roles=[], budget=None)
    tried = [try_tool(actor=OPERATOR, key="notes/echo", role="reader", arguments={}).outcome for _ in range(2)]
    assert tried == ["ok", "budget_exceeded"]


def test_raising_a_teams_budget_is_a_widening_that_the_team_cannot_make(teams, member):
    more = {"cost": 300, "per": "month"}
    member("payments:admin").patch("teams/payments/", {"budget": more}, expect=403)
    put("teams", "payments", budget=more)
    assert list(unpublished().widenings) == [
        "The shared monthly budget of team payments rises from 200.00 to 300.00 in cost."
    ]
    with pytest.raises(Invalid, match="same period"):
        put("teams", "payments", budget=[more, more | {"shared": True}])


def lines_of(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


@pytest.mark.both_databases
def test_usage_stays_with_the_team_of_the_time_and_adds_up_on_every_axis(server, published, api, member):
    put("tools", "notes/echo", cost="0.25")
    put("teams", "docs", upstreams=["notes"], shares=[{"tools": ["*"], "teams": ["*"]}])
    put("teams", "support", description="Sample.")
    budget(calls=100)
    kim = server.client(key_for("reader", username=person(None, "-kim").username))
    kim.call("notes_echo")
    kim.call("notes_echo", text=5)
    Caller(server.url, key_for("lead", orchestrator=True)).start().use(model_tokens=70, cost="2")
    put("teams", "payments", roles=["lead"])
    put("teams", "support", roles=["reader"])
    publish()
    kim.call("notes_echo")
    hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    Usage.objects.create(hour=hour, role="old", outcome="ok", calls=5, result_tokens=0, duration_ms=0, cost=10**9)

    def calls(who, query):
        return {it["subject"]: it["calls"] for it in who.get(f"usage/totals/?{query}")["results"]}

    assert calls(api, "by=team") == {"payments": 2, "support": 1, "(none)": 5}
    assert calls(api, "by=person&month=2030-01") == {"-kim": 3, "(none)": 5}
    assert calls(api, "by=upstream&team=payments") == {"notes": 2, "(none)": 0}
    file = lines_of(api.send("get", "usage/chargeback/"))
    for rows in (file, *(api.get(f"usage/totals/?by={by}")["results"] for by in AXES)):
        sums = [sum(Decimal(it[name]) for it in rows) for name in ("calls", "cost", "model_tokens", "reported_cost")]
        assert sums == [8, Decimal("1.5"), 70, 2]
    assert [(it["person"], it["upstream_team"], it["cost"]) for it in file if it["team"] == "support"] == [
        ("'-kim", "docs", "0.25")
    ]
    tables = {it["key"]: it["rows"] for it in api.get("reports/2030-01/")["tables"]}
    assert {it["team"]: it["calls"] for it in tables["usage_by_team"]} == {"payments": 2, "support": 1, "(no team)": 5}

    support = member("support:viewer")
    assert (calls(support, "by=team"), calls(support, "team=payments")) == ({"support": 1}, {})
    assert calls(member("docs:viewer"), "by=team") == {"payments": 2, "support": 1}
    assert support.get("budgets/")["results"] == []
    page = browser("support:viewer")
    assert len(lines_of(page.get("/usage/chargeback/?month=2030-01"))) == 1
    assert "payments" not in words(page.get("/usage/?by=team"))
    assert "2 of 100" not in words(page.get("/teams/payments/"))
    for url in ("/teams/payments/", "/budgets/"):
        assert "1 of 100 calls" in words(browser("payments:viewer").get(url))
    assert "No team" in words(signed_in("viewer").get("/usage/?by=team&month=2030-01"))
    api.get("usage/totals/?month=soon", expect=400)
    trial = {"section": "teams", "key": "support", "budget": {"calls": 1, "per": "day"}}
    assert api.post("budgets/rehearse/", trial)["refused"] == 1


@pytest.mark.django_db(transaction=True)
def test_the_command_prints_last_month_and_refuses_a_misspelt_team(teams):
    used = {"role": "helper", "outcome": "ok", "calls": 3, "result_tokens": 9, "duration_ms": 1, "team": "gone"}
    Usage.objects.create(hour=datetime(2029, 12, 31, 23, tzinfo=UTC), **used)
    for options in ([], ["--team", "gone", "--from", "2029-12-31", "--to", "2029-12-31"]):
        assert ",gone,,,,,3,0,0,9,0,0,0" in toolweir("chargeback", *options).stdout
    assert "gone" not in toolweir("chargeback", "--month", "2030-01").stdout
    assert "Did you mean 'payments'?" in toolweir("chargeback", "--team", "paymnets", expect=2).stderr


@pytest.mark.both_databases
def test_earlier_sums_get_their_upstream_and_their_person_where_that_is_certain(teams):
    for name, people in (("steady", ["kim", "kim"]), ("passed-on", ["kim", None]), ("robot", [None])):
        for username in people:
            user = username and User.objects.get_or_create(username=username)[0]
            key_for("helper", name, username=user and user.username)
            revoke_agent(actor=OPERATOR, name=name)
        used = {"role": "helper", "outcome": "ok", "calls": 1, "result_tokens": 0, "duration_ms": 0}
        Usage.objects.create(hour=timezone.now(), agent=name, tool_key="desk/a/b" * any(people), **used)
    import_module("registry.migrations.0016_team_usage_and_access_requests").attribute_earlier_usage(apps, None)
    assert list(Usage.objects.order_by("pk").values_list("person", "upstream", "team")) == [
        ("kim", "desk", ""),
        ("", "desk", ""),
        ("", "", ""),
    ]

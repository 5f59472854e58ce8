from datetime import UTC, datetime

import pytest
from django.utils import timezone

from registry.gateway.trial import try_tool
from registry.models import Delivery
from registry.policy.errors import Invalid
from registry.selectors.releases.draft import unpublished
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.policy import OPERATOR, key_for, publish, put
from tests.support.runs import Caller


@pytest.fixture(autouse=True)
def mid_month(monkeypatch):
    real, offset = timezone.now, datetime(2030, 1, 15, 10, 30, tzinfo=UTC) - timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: real() + offset)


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

"""What agents and people are told of a budget is what it really does."""

from datetime import datetime

import pytest

from registry.models import Incident
from tests.limits.test_budgets import budget, outcomes
from tests.support.clients import text_of
from tests.support.pages import elements, signed_in, values, words
from tests.support.policy import key_for, publish, put

pytestmark = [pytest.mark.usefixtures("clock"), pytest.mark.both_databases]


def test_a_refusal_for_cost_gives_the_price_and_the_budget_shows_that_it_refuses(server, published, api):
    put("tools", "notes/echo", cost="0.03")
    budget("roles", "reader", cost="0.1")
    client = server.client(key_for("reader"))
    assert outcomes(client, "notes_echo", 3) == ["ok"] * 3
    assert api.column("budgets/", "standing") == ["near"]
    assert "has used 0.09 of 0.1 in cost. This call costs 0.03" in text_of(client.call("notes_echo", text="x"))
    assert [(it["standing"], it["refused"]) for it in api.get("budgets/")["results"]] == [("spent", 1)]
    page = words(signed_in("viewer").get("/budgets/"))
    assert "too little left 1 refused" in page and "nearly spent" not in page

    budget("roles", "reader", cost="1")
    assert [(it["standing"], it["refused"]) for it in api.get("budgets/")["results"]] == [("ok", 0)]


def test_a_raised_limit_that_is_reached_again_is_a_new_incident_whose_agent_can_be_blocked(server, published):
    key = key_for("reader", "bot")
    for limit in (1, 2):
        budget("roles", "reader", calls=limit)
        client = server.client(key, headers={"X-Toolweir-Session": f"under {limit}"})
        assert outcomes(client, "notes_echo", 2) == ["ok", "budget_exceeded"]
    latest = Incident.objects.first()
    assert ("2 of 2 calls" in latest.message, latest.session.label, latest.count) == (True, "under 2", 1)

    admin, url = signed_in("admin"), f"/incidents/{latest.pk}/"
    assert not values(signed_in("viewer").get(url), "target")
    page = admin.get(url)
    assert "/blocks/" in [form.get("action") for form in elements(page, "form")]
    admin.post("/blocks/", {name: values(page, name)[0] for name in ("kind", "target", "reason")})
    assert outcomes(client, "notes_echo", 1) == ["blocked"]
    assert "bot is blocked" in words(admin.get(url))


def test_a_budget_says_from_when_it_counts(published, api, clock):
    viewer = signed_in("viewer")
    put("roles", "reader", budget={"calls": 300, "per": "month"})
    assert api.column("budgets/", "counts_from") == [None]
    brought = publish()
    for limit in (400, 500):
        budget("roles", "reader", calls=limit, per="month")
    assert [datetime.fromisoformat(it) for it in api.column("budgets/", "counts_from")] == [brought.created_at]
    assert "Earlier use in this month is not counted" in words(viewer.get("/budgets/"))
    clock.set(2030, 2, 4, 0, 0)
    assert api.column("budgets/", "counts_from") == ["2030-02-01T00:00:00Z"]

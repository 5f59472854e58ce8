import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from registry.models import Usage
from registry.policy.limits.anomalies import spikes
from registry.selectors.releases.draft import draft_snapshot
from tests.support.clients import outcome_of
from tests.support.pages import fields, query_count, signed_in, words
from tests.support.policy import key_for, publish, put
from tests.support.runs import Caller

pytestmark = pytest.mark.both_databases
START = datetime(2030, 1, 1, tzinfo=UTC)


def unusual_days(peaks):
    """Each day has quiet hours, and one at its peak."""
    hours = [
        (START + timedelta(days=day, hours=hour), peak if hour == 2 else min(peak, 3))
        for day, peak in enumerate(peaks)
        for hour in range(24)
    ]
    return [(spike.hour - START).days for spike in spikes(hours, since=START, floor=50)]


@pytest.mark.parametrize(
    ("peaks", "days"),
    [
        ([40] * 4 + [5000], []),
        ([40] * 5 + [5000], [5]),
        ([0] * 20 + [40, 5000], []),
        ([2] * 10 + [45], []),
        ([900] * 28, []),
        ([40] * 10 + [90_000, 40, 400], [10, 12]),
        ([900, 40, 40, 40, 40, 40, 40] * 6, [7, 14]),
    ],
    ids=["thin", "enough", "idle days", "small", "a nightly job", "one bad day hides no other", "a weekly job"],
)
def test_an_hour_is_unusual_only_against_enough_of_its_own_history(peaks, days):
    assert unusual_days(peaks) == days


def test_ordinary_variation_is_quiet_and_a_tenfold_hour_is_not():
    dice = random.Random(1)
    for _ in range(30):
        peaks = [int(dice.uniform(100, 300)) for _ in range(20)]
        assert unusual_days([*peaks, 2000]) == [20]


def test_usage_is_totalled_by_each_axis_with_reported_figures_apart(server, published, api, clock):
    put("tools", "notes/echo", cost="0.1")
    put("roles", "lead", budget={"calls": 3, "per": "day"})
    publish()
    run = Caller(server.url, key_for("lead", "chief", orchestrator=True)).start()
    for index in range(4):
        run.echo(index)
    run.use(model_tokens=1200, cost="0.07")
    server.client(key_for("reader", "other")).call("notes_fail")
    chief, other = api.get("usage/totals/?by=agent")["results"]
    wanted = {"calls": 4, "errors": 0, "refused": 1, "cost": "0.3", "model_tokens": 1200, "reported_cost": "0.07"}
    assert chief.items() >= wanted.items()
    assert other["errors"] == 1
    assert api.column("usage/totals/?by=tool&calls_min=1", "subject") == ["notes/echo", "notes/fail"]
    assert api.column("usage/totals/?since=2030-01-14&until=2030-01-15T10:00", "subject") == []
    api.get("usage/totals/?since=2020-01-01", expect=400)

    viewer = signed_in("viewer")
    assert "Model tokens1,200Reported" in words(viewer.get("/usage/?from=2030-01-15&to=2030-01-15"))
    assert "Model tokens0Reported" in words(viewer.get("/usage/?by=agent&subject=other"))
    swapped = words(viewer.get("/usage/?from=2030-02-01&to=2030-01-01"))
    assert "the two were swapped" in swapped and "Model tokens1,200Reported" in swapped
    for query in ("from=soon", "from=2020-01-01&to=2030-01-01", "to=9999-12-31"):
        page = viewer.get(f"/usage/?{query}")
        assert page.status_code == 400 and "These are the last 7 days." in words(page)
    assert query_count(viewer, "/usage/?by=tool") == query_count(viewer, "/usage/?to=2029-01-01")


@pytest.mark.parametrize("page", ["/usage/", "/?period=7d"])
def test_a_day_is_named_where_it_begins(published, clock, page):
    """The seven days end at 11:00, so the first midnight is 13 of their 168 hours in."""
    ticks = re.findall(r'<text x="([\d.]+)%" y="12"[^>]*>([^<]+)', signed_in("viewer").get(page).text)
    assert (len(ticks), ticks[0], ticks[-1]) == (7, ("7.74", "9 Jan"), ("93.45", "15 Jan"))


def test_the_budget_drafted_from_an_anomaly_stops_the_same_traffic(server, published, api, clock):
    put("agents", "bot", budget={"writes": 5, "per": "day"})
    for day in range(5):
        usual = {"calls": 4, "result_tokens": 40, "duration_ms": 1, "outcome": "ok", "tool_key": "notes/echo"}
        Usage.objects.create(hour=START + timedelta(days=day), agent="bot", role="reader", **usual)
    client = server.client(key_for("reader", "bot"))

    def refusals():
        return [outcome_of(client.call("notes_echo", text=f"news {n}" * n)) for n in range(53)].count("budget_exceeded")

    assert refusals() == 0
    (anomaly,) = api.get("usage/anomalies/?by=tool")["results"]
    assert (anomaly["used"], anomaly["usual"], anomaly["threshold"]) == (53, 4, 50)
    editor = signed_in("editor")
    form = fields(editor.get("/usage/?by=agent"))
    assert "Limit the agent bot to 50 calls per hour" in words(editor.post("/usage/rule/", form, follow=True))
    assert draft_snapshot().body("agents", "bot")["budget"] == [
        {"writes": 5, "per": "day"},
        {"calls": 50, "per": "hour"},
    ]
    publish()
    clock.set(2030, 1, 16, 10, 30)
    assert refusals() == 3

    put("tools", "notes/echo", budget={"calls": 20, "per": "hour", "shared": True})
    named = {name: anomaly[name] for name in ("by", "subject", "dimension", "hour")}
    assert api.post("usage/anomalies/rule/", named)["entry"]["budget"]["calls"] == 20
    api.post("usage/anomalies/rule/", named | {"hour": "2030-01-15T09:00:00Z"}, 404)

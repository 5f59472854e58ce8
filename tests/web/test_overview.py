from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import Upstream
from registry.services.identity import agents
from registry.services.releases import draft
from tests.support import records
from tests.support.records import OPERATOR

pytestmark = pytest.mark.django_db


@pytest.fixture
def viewer():
    return records.client_of(records.person("pat", "viewer"))


def test_the_first_steps_are_shown_until_a_call_is_made(viewer):
    assert viewer.get("/").text.count('class="done"') == 0
    records.publish_notes()
    assert viewer.get("/").text.count('class="done"') == 3
    records.session(source="console")
    assert viewer.get("/").text.count('class="done"') == 3
    records.session(agent=records.agent())
    page = viewer.get("/")
    assert "Four steps" not in page.text
    assert "Nothing needs you" in page.text


@pytest.mark.parametrize(("period", "calls", "errors"), [("24h", 12, 2), ("7d", 112, 2), ("30d", 1112, 1002)])
def test_calls_and_errors_are_totalled_over_the_period(viewer, period, calls, errors):
    records.publish_notes()
    records.usage(10)
    records.usage(2, hours_ago=5, outcome="blocked")
    records.usage(100, hours_ago=24)
    records.usage(1000, hours_ago=10 * 24, outcome="error")
    records.usage(5, hours_ago=30 * 24)
    context = viewer.get("/", {"period": period}).context
    assert (context["traffic"]["calls"], context["traffic"]["not_ok"]) == (calls, errors)
    assert [(row["subject"], row["calls"], row["mean_ms"]) for row in context["busiest"]] == [("notes/read", calls, 5)]


def test_each_role_shows_its_size_across_releases(viewer):
    records.publish_notes()
    draft.change_entries(actor=OPERATOR, section="roles", keys=["reader"], change=lambda *_: {"allow": ["*"]})
    records.add_role("late", "*:read")
    records.publish()
    roles = viewer.get("/").context["roles"]
    assert {role["name"]: [value for _, value, _ in role["tools"]["marks"]] for role in roles} == {
        "late": [0, 1],
        "reader": [1, 2],
    }
    assert roles[1]["tokens"]["change"] > 0


def test_what_needs_attention_comes_worst_first_and_leads_to_a_page(viewer):
    records.publish_notes([{"name": "vague", "inputSchema": {"type": "object"}}])
    Upstream.objects.update(error="It does not answer.")
    records.add_role("later", "*")
    records.agent(role="later", expires_at=timezone.now() + timedelta(days=2))
    agents.block(actor=OPERATOR, kind="agent", target="bot")
    records.usage(6, outcome="error")
    found = viewer.get("/").context["concerns"]
    kinds = ["upstream_down", "no_role", "failing_tool", "unclassified", "expiring", "blocks"]
    assert [concern.kind for concern, _ in found] == kinds
    assert {viewer.get(url).status_code for _, url in found} == {200}


def test_queries_do_not_grow_with_roles_releases_or_traffic(viewer):
    records.publish_notes()
    few = records.query_count(viewer, "/")
    for number in range(5):
        records.add_role(f"role{number}", "*")
        records.publish()
        records.usage(9, hours_ago=number, tool_key=f"notes/{number}", outcome="error")
    assert records.query_count(viewer, "/") == few

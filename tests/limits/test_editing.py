import pytest

from registry.selectors.releases.draft import draft_snapshot, live_snapshot, unpublished
from tests.support import records
from tests.support.pages import MARKUP, fields, query_count, signed_in, submit, words
from tests.support.policy import publish, put


@pytest.fixture
def editor(catalog):
    return signed_in("editor")


def typed(**values):
    return {name.replace("__", "-"): value for name, value in values.items()}


def test_a_roles_budgets_rules_and_runs_are_edited_together(editor):
    put("profiles", "careful")
    changes = typed(
        budget__hour__calls="1,000",
        budget__hour__warn_at="50%",
        budget__shared_month__cost="12.50",
        loops__repeat__mode="enforce",
        loops__repeat__after="3",
        require_run="true",
        run_profile="careful",
        run_tools="true",
    )
    submit(editor, "/roles/reader/", **changes)
    assert draft_snapshot().body("roles", "reader") == {
        "allow": ["*:read"],
        "budget": [{"calls": 1000, "per": "hour", "warn_at": 0.5}, {"cost": "12.5", "per": "month", "shared": True}],
        "loops": {"repeat": {"mode": "enforce", "after": 3}},
        "require_run": True,
        "run_profile": "careful",
        "run_tools": True,
    }
    review = words(editor.get("/publish/"))
    assert "1,000 calls per hour, for each agent; warns at 50%" in review
    assert "enforce after 3" in review
    assert "Run profile added" in review
    assert "enforce after 3" in words(editor.get("/budgets/loops/"))
    submit(editor, "/roles/reader/", **typed(budget__hour__calls="", budget__shared_month__cost=""))
    assert "budget" not in draft_snapshot().body("roles", "reader")


def test_a_bad_limit_is_marked_and_nothing_is_saved_or_lost(editor):
    form = fields(editor.get("/roles/reader/")) | typed(budget__day__reads="77")
    wrong = [
        ("calls", "-1"),
        ("calls", "9" * 13),
        ("cost", "NaN"),
        ("cost", "0,50"),
        ("cost", "999999999"),
        ("warn_at", "0"),
    ]
    for name, value in wrong:
        page = editor.post("/roles/reader/", form | {f"budget-day-{name}": value})
        assert page.status_code == 422
        assert f'id="id_budget-day-{name}_error"' in page.text
        assert fields(page)["budget-day-reads"] == "77"
    assert not unpublished().changes


def test_two_people_editing_other_periods_lose_nothing(editor):
    records.agent("bot")
    form = fields(editor.get("/budgets/agents/bot/"))
    submit(editor, "/budgets/agents/bot/", **typed(budget__day__calls="9"))
    put("roles", "other")
    assert "2 unpublished changes" in words(editor.get("/budgets/agents/bot/"))
    clash = editor.post("/budgets/agents/bot/", form | typed(budget__hour__calls="2"))
    editor.post("/budgets/agents/bot/", fields(clash))
    assert draft_snapshot().body("agents", "bot")["budget"] == [{"calls": 2, "per": "hour"}, {"calls": 9, "per": "day"}]


def test_a_tighter_limit_is_published_at_once_and_a_looser_one_waits_for_review(editor):
    submit(editor, "/tools/notes/echo", publish="1", cost=".02", polled="true", **typed(budget__day__calls="10"))
    live = {"cost": "0.02", "budget": {"calls": 10, "per": "day"}, "polled": True}
    assert live_snapshot().body("tools", "notes/echo") == live
    page = submit(editor, "/tools/notes/echo", publish="1", **typed(budget__day__calls="11"))
    assert "The daily budget of tool notes/echo rises from 10 to 11 calls." in words(page)
    assert live_snapshot().body("tools", "notes/echo") == live
    listed = words(editor.get("/budgets/"))
    assert all(part in listed for part in ("live until you publish", "0 of 10 calls", "0 of 11 calls"))


def test_an_agent_has_an_entry_only_while_it_has_a_budget(editor, api):
    records.agent("night bot")
    assert editor.get("/budgets/add/?for=agents/night bot").url == "/budgets/agents/night%20bot/#budgets"
    assert "'night bot'" in api.put("budgets/agents/nightbot/", {"budget": {"calls": 1, "per": "day"}}, 404)["detail"]
    for bad in (-1, 10**40, "5", True):
        api.put("budgets/agents/night bot/", {"budget": {"calls": bad, "per": "day"}}, 400)
    saved = api.put("budgets/agents/night bot/", {"budget": {"calls": 5, "per": "day"}})
    assert saved == api.get("budgets/agents/night bot/") == api.put("budgets/agents/night bot/", saved)
    submit(editor, "/budgets/agents/night bot/", **typed(budget__day__calls=""))
    assert not unpublished().changes


def test_a_profile_follows_the_roles_loop_rules_until_it_is_given_its_own(editor, api):
    url, new = "/budgets/profiles/careful/", typed(name="careful", limits__calls="50", ceilings__calls="20")
    assert "above its ceiling" in words(submit(editor, "/budgets/profiles/_new/", **new))
    new |= typed(ceilings__calls="200", on_trip="fallback", defaults='{"region": "eu"}')
    submit(editor, "/budgets/profiles/_new/", **new)
    shown = api.get("profiles/careful/")
    assert (shown["limits"]["calls"], shown["defaults"], shown["loops"]) == (50, {"region": "eu"}, None)
    assert "50 calls" in words(editor.get("/budgets/profiles/"))
    submit(editor, url, **typed(loops__error__mode="warn"))
    assert draft_snapshot().profiles["careful"].loops.mode("error") == "warn"
    submit(editor, url, loops="")
    assert draft_snapshot().profiles["careful"].loops is None

    put("roles", "reader", run_profile="careful")
    editor.post(f"{url}delete/")
    assert fields(editor.get("/roles/reader/"))["run_profile"] == "careful"
    assert unpublished().blockers


def test_an_actions_schema_is_checked_before_it_is_saved(editor, api):
    for schema, reason in [("{", "not JSON"), ('{"type": "thing"}', "not a usable JSON Schema"), ("[]", "keys with")]:
        assert reason in words(submit(editor, "/budgets/actions/_new/", name="review", params=schema))
    schema = '\ufeff{"type": "object",\r\n "required": ["ticket"]}'
    submit(editor, "/budgets/actions/_new/", name="review", params=schema, description=MARKUP)
    assert api.patch("actions/review/", {"validator": "https://checks.example/review"})["params"]["required"] == [
        "ticket"
    ]
    listed = editor.get("/budgets/actions/")
    assert MARKUP in words(listed)
    assert "ticket" in words(listed)


def test_the_list_of_budgets_takes_no_more_queries_for_more_budgets(editor):
    put("roles", "first", budget={"calls": 5, "per": "day"})
    publish()
    few = query_count(editor, "/budgets/")
    for index in range(5):
        put("roles", f"role-{index}", budget={"calls": 5, "per": "day"})
    publish()
    assert query_count(editor, "/budgets/") == few

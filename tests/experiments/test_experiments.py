import pytest

from registry.gateway.clients.callers import Caller
from registry.gateway.runtime.live import load_live
from registry.models import Contribution, Experiment, Release
from registry.selectors.releases.draft import draft_snapshot, live_snapshot, unpublished_count
from registry.services.releases.draft import discard_changes
from registry.services.releases.publishing import roll_back
from tests.support import records
from tests.support.pages import fields, words
from tests.support.policy import OPERATOR, publish, put
from tests.support.traffic import Log, desk  # noqa: F401

pytestmark = pytest.mark.usefixtures("desk")
KEY, NEW = "desk/create_ticket", "Opens a ticket. Give the day as YYYY-MM-DD."


@pytest.fixture
def start(api):
    def started(key=KEY, expect=None, **wording):
        put("tools", key, **wording or {"description": NEW})
        return api.post("experiments/", {"tools": [key], "share": 0.5}, expect)

    return started


def served(key=KEY):
    """The descriptions that forty agents are served."""
    live = load_live()
    callers = (Caller("lead", number, lock=f"agent:{number}") for number in range(1, 41))
    return {live.surface(it).by_key[key].listed["description"] for it in callers}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"hidden": True}, "hidden"),
        ({"effect": "read"}, "effect"),
        ({"tags": ["open"]}, "tags"),
        ({"confirm": True}, "confirm"),
        ({"parameters": {"owner": {"value": "kim"}}}, "parameters.owner.value"),
        ({"name": "desk_get_ticket"}, "desk_get_ticket"),
    ],
)
def test_anything_but_wording_is_refused_with_its_cause(start, edit, cause):
    assert cause in start(description=NEW, **edit, expect=409)["detail"]
    assert not Experiment.objects.exists()


def test_bad_requests_say_what_to_do(api, api_as):
    assert "Edit its wording first" in api.post("experiments/", {"tools": [KEY]}, 409)["detail"]
    assert KEY in str(api.post("experiments/", {"tools": ["desk/create_tiket"]}, 400))
    put("tools", KEY, description=NEW)
    for body in ({"tools": []}, *({"tools": [KEY], "share": it} for it in (0, 1, 50, -1, True, "half"))):
        api.post("experiments/", body, 400)
    api.post("experiments/", {"tools": [KEY], "digest": "stale"}, 409)
    api_as("viewer").post("experiments/", {"tools": [KEY]}, 403)


def test_a_tool_is_in_one_experiment_and_others_run_beside_it(start):
    first = start()
    assert f"experiment {first['id']}" in start(description="Another.", expect=409)["detail"]
    start("desk/get_ticket", description="Reads one.")
    assert served() == {"The create_ticket tool.", NEW}
    assert served("desk/get_ticket") == {"The get_ticket tool.", "Reads one."}


def test_the_live_preview_says_that_some_agents_are_served_other_wording(api, start):
    start()
    browser = records.client_of(api.user)
    assert f"are served other wording of {KEY}" in words(browser.get("/preview/?role=lead&source=live"))
    assert "other wording" not in words(browser.get("/preview/?role=reader&source=live"))


def test_an_estimate_from_too_few_agents_is_given_as_a_guess_after_the_least_that_it_takes(api, start):
    number = start()["id"]
    arm_of, arms = Experiment.objects.get().variant.arm_of, {}
    while len(arms) < 2:
        log = Log()
        arms[arm_of(log.session.agent.lock)] = log
    for log in arms.values():
        log.refused("create_ticket", due=5).ok("create_ticket", due="2026-01-31")
    verdict = api.get(f"experiments/{number}/")["verdict"]
    assert "4 more in the control arm and 4 more in the variant arm. From so few, a first guess" in verdict


def test_a_ceiling_holds_for_each_arm_and_each_mix_of_experiments(api, start):
    put("roles", "lead", max_tokens=api.get("preview/?role=lead")["tokens"] + 30)
    publish()
    assert "lead" in start(description="word " * 60, expect=409)["detail"]
    start(description="word " * 25)
    assert "Together with" in start("desk/get_ticket", description="word " * 25, expect=409)["detail"]


def test_a_tool_that_a_rule_may_judge_by_name_cannot_be_renamed(start):
    put("rules", "by-name", tools=["desk/*"], require=[{"cel": 'tool.name != "desk_create_ticket"'}])
    publish()
    assert "by-name" in start(name="open_ticket", expect=409)["detail"]


def test_a_composite_may_be_reworded_but_take_no_other_arguments(api):
    script = {"uses": ["desk/get_ticket"], "script": 'await call("desk/get_ticket", {"id": id})'}
    put("composites", "look", description="Looks.", parameters={"id": {"type": "integer"}}, **script)
    publish()
    put("composites", "look", description="Finds.", parameters={"id": {"type": "string"}})
    api.post("experiments/", {"tools": ["composite/look"]}, 409)
    put("composites", "look", parameters={"id": {"type": "integer", "description": "Its number."}})
    api.post("experiments/", {"tools": ["composite/look"]})
    assert served("composite/look") == {"Looks.", "Finds."}


@pytest.mark.both_databases
def test_promoting_ships_what_was_tried_once_and_leaves_later_edits_to_their_editor(api, api_as, start):
    number, editor = start()["id"], api_as("editor")
    editor.patch(f"tools/{KEY}/", {"description": "Later.", "hidden": True})
    put("roles", "reader", allow=["*"])
    assert served() == {"The create_ticket tool.", NEW}

    first, again = (api.post(f"experiments/{number}/promote/") for _ in range(2))
    assert (first["status"], first["release"], again["release"], Release.objects.count()) == ("promoted", 2, 2, 2)
    assert (live_snapshot().body("tools", KEY), served()) == ({"description": NEW}, {NEW})
    assert live_snapshot().roles["reader"].allow == ("*:read",)
    assert draft_snapshot().body("tools", KEY) == {"hidden": True, "description": "Later."}
    own = Contribution.objects.filter(author=editor.user.username)
    assert sorted(own.values_list("field", "release")) == [("description", None), ("hidden", None)]
    api.post(f"experiments/{number}/stop/", expect=409)


def test_a_draft_that_was_discarded_meanwhile_follows_the_promotion(api, start):
    number = start()["id"]
    discard_changes(actor=OPERATOR)
    api.post(f"experiments/{number}/promote/")
    assert (served(), unpublished_count()) == ({NEW}, 0)


def test_stopping_serves_the_live_wording_and_cannot_be_followed_by_promoting(api, start):
    number = start()["id"]
    assert [api.post(f"experiments/{number}/stop/")["status"] for _ in range(2)] == ["stopped"] * 2
    assert (served(), draft_snapshot().body("tools", KEY)) == ({"The create_ticket tool."}, {"description": NEW})
    api.post(f"experiments/{number}/promote/", expect=409)


def test_a_release_or_rollback_ends_the_experiments_on_the_tools_that_it_changes(api, start):
    put("tools", "desk/list_projects", description="Lists them.")
    publish()
    numbers = [start(key)["id"] for key in (KEY, "desk/get_ticket", "desk/list_projects", "desk/get_archived_ticket")]

    def statuses():
        return [api.get(f"experiments/{it}/")["status"] for it in numbers]

    roll_back(actor=OPERATOR, number=1)
    assert statuses() == ["running", "running", "stopped", "running"]
    discard_changes(actor=OPERATOR)
    put("tools", KEY, confirm=True)
    put("tools", "desk/get_ticket", description=NEW)
    publish()
    assert statuses() == ["stopped", "promoted", "stopped", "running"]
    assert KEY in api.get(f"experiments/{numbers[0]}/")["reason"]
    assert len(served()) == 1


def test_a_release_that_leaves_no_room_for_the_variant_stops_it(api, start):
    number = start(description="word " * 60)["id"]
    discard_changes(actor=OPERATOR)
    put("roles", "lead", max_tokens=api.get("preview/?role=lead")["tokens"] + 5)
    publish()
    assert "cannot be served" in api.get(f"experiments/{number}/")["reason"]


@pytest.mark.both_databases
def test_only_calls_made_while_it_ran_count_and_a_wrong_tool_in_its_place_counts_too(api, start):
    log = Log().refused("get_archived_ticket", id=1).ok("get_archived_ticket", id=2)
    number = start("desk/get_archived_ticket")["id"]
    log.error("get_ticket", "No such ticket", id=7).ok("get_archived_ticket", id=7).ok("list_projects")
    running = api.get(f"experiments/{number}/")
    api.post(f"experiments/{number}/stop/")
    log.ok("get_archived_ticket", id=9)
    for found in (running, api.get(f"experiments/{number}/")):
        arms = sorted((it["agents"], it["sessions"], it["calls"], it["wrong"]) for it in found["arms"])
        assert (arms, found["winner"]) == ([(0, 0, 0, 0), (1, 1, 2, 1)], None)
    assert running["verdict"].startswith("Not enough evidence yet. It takes at least 5 agents")


def test_a_release_with_no_experiment_gets_a_plain_before_and_after(api):
    Log().refused("create_ticket", due=5).ok("create_ticket", due="2026-01-31").ok("get_ticket")
    for description in (NEW, "Changed again."):
        put("tools", KEY, description=description)
        Log(release=publish().number).ok("create_ticket").ok("get_ticket").count()
    found = api.get("releases/2/before-after/")
    [it] = found["tools"]
    assert [(it[side]["calls"], it[side]["refused"]) for side in ("before", "after")] == [(2, 1), (1, 0)]
    assert "not an experiment" in found["caveat"]
    assert "not an experiment" in words(records.client_of(api.user).get("/releases/2/before-after/"))


def test_an_editor_starts_previews_and_promotes_one_through_the_pages(api_as):
    browser = records.client_of(api_as("editor").user)
    put("tools", KEY, description=NEW)
    put("tools", "desk/get_ticket", hidden=True)
    page = browser.get("/experiments/")
    assert "also changes hidden of desk/get_ticket" in words(page)
    assert "Choose at least one tool" in words(browser.post("/experiments/", fields(page)))
    page = browser.post("/experiments/", fields(browser.get("/experiments/")) | {"tools": KEY}, follow=True)
    assert "Not enough evidence yet" in words(page)
    address = page.redirect_chain[-1][0]
    assert [NEW in browser.get(f"{address}preview/?arm={it}").text for it in ("control", "variant")] == [False, True]
    assert "ends it" in words(browser.get("/experiments/running/"))
    assert "published as release 2" in words(browser.post(f"{address}promote/", follow=True))


def test_its_page_links_to_a_tool_only_while_there_is_one(api, start):
    browser, address, link = records.client_of(api.user), f"/experiments/{start()['id']}/", f'href="/tools/{KEY}"'
    assert link in browser.get(address).text
    api.delete("upstreams/desk/")
    page = browser.get(address)
    assert KEY in words(page) and link not in page.text


@pytest.mark.parametrize("ending", ["stop", "promote"])
def test_ending_keeps_the_figures_of_a_role_that_came_meanwhile(api, start, ending):
    address = f"experiments/{start()['id']}/"
    discard_changes(actor=OPERATOR)
    put("roles", "late", allow=["*"])
    publish()
    Log(records.agent("newcomer", "late"), release=2).ok("create_ticket")
    arms = api.get(address)["arms"]
    assert sum(arm["sessions"] for arm in arms) == 1
    assert api.post(f"{address}{ending}/")["arms"] == arms
    assert NEW in str(api.get(f"{address}preview/?arm=variant&role=late"))

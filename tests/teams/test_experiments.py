import pytest

from registry.models import Experiment
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from tests.support.pages import fields, values, words
from tests.support.policy import publish, put
from tests.teams.test_scope import browser

pytestmark = pytest.mark.usefixtures("teams")
OWN, OTHER = "billing/find", "desk/find"


def reword(*keys):
    for key in keys:
        put("tools", key, description=f"New words for {key}.")


def test_a_team_tries_and_promotes_its_own_wording_while_another_edits_and_a_second_person_is_required(member):
    put("safeguards", "publishing", second_person=True)
    publish()
    editor = member("payments:editor")
    reword(OWN)
    digest = editor.get("draft/")["digest"]
    reword(OTHER)
    for tools in ([OTHER], [OWN, OTHER], ["wiki/find"]):
        editor.post("experiments/", {"tools": tools}, 403)
    member("payments:viewer").post("experiments/", {"tools": [OWN]}, 403)
    number = editor.post("experiments/", {"tools": [OWN], "digest": digest})["id"]
    assert editor.post(f"experiments/{number}/promote/")["status"] == "promoted"
    assert [key for key in (OWN, OTHER) if live_snapshot().body("tools", key)] == [OWN]
    assert draft_snapshot().body("tools", OTHER)


def test_another_teams_experiment_is_neither_seen_nor_ended(member, api):
    reword(OTHER)
    started = api.post("experiments/", {"tools": [OTHER]})
    address, outsider, client = f"experiments/{started['id']}/", member("payments:admin"), browser("payments:admin")
    assert outsider.get("experiments/")["results"] == []
    for path in ("", "preview/?arm=variant&role=helper"):
        outsider.get(address + path, expect=404)
        assert client.get(f"/{address}{path}").status_code == 404
    for action in ("stop/", "promote/"):
        outsider.post(address + action, {}, 403)
        client.post(f"/{address}{action}")
    assert not any(OTHER in words(client.get(it)) for it in ("/experiments/", "/experiments/running/"))
    assert member("support:viewer").get(address)["status"] == "running"
    page = words(browser("payments:editor", "support:viewer").get(f"/{address}"))
    assert "Not enough evidence" in page and "Promote" not in page


def test_a_team_starts_and_stops_one_by_page():
    reword(OWN, OTHER)
    client = browser("payments:editor")
    page = client.get("/experiments/")
    assert values(page, "tools") == [OWN]
    started = client.post("/experiments/", fields(page) | {"tools": OWN}, follow=True)
    assert "Promote" in words(started) and OWN in words(client.get("/experiments/running/"))
    client.post(started.request["PATH_INFO"] + "stop/")
    assert Experiment.objects.get().status == "stopped"

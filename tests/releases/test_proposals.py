import pytest
import yaml
from click.testing import CliRunner
from django.db import connections
from django.test import Client

from console.cli.main import main
from registry.models import Delivery, Release
from registry.policy.errors import Refused
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Actor
from registry.services.releases.apply import accept_waiting
from registry.services.releases.proposals import approve_proposal
from tests.support import pages
from tests.support.clients import at_once
from tests.support.policy import person, publish, put
from tests.support.upstreams.fake import tool

WIDER = {"allow": ["*:read", "*:write"]}
pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def reviewer(api, api_as, published):
    """The safeguard is live as release 2, and `api` is an admin."""
    assert api.patch("safeguards/publishing/", {"second_person": True})["second_person_live"] is False
    api.post("releases/", {"digest": api.get("draft/")["digest"]})
    return api_as("reviewer")


def propose(api, restores=None):
    diff = api.get(f"releases/{restores}/rollback/" if restores else "draft/")
    assert diff["needs_second_person"]
    return f"proposals/{api.post('proposals/', {'digest': diff['digest'], 'restores': restores})['id']}/"


def browser_of(api):
    client = Client()
    client.force_login(api.user)
    return client


def test_a_widening_goes_live_only_when_a_second_person_approves(api, reviewer):
    api.post("channels/", {"name": "chat", "kind": "slack", "url": "http://127.0.0.1/unused"})
    api.patch("roles/reader/", WIDER)
    assert "proposals/" in api.post("releases/", {"digest": api.get("draft/")["digest"]}, 409)["detail"]
    api.post("draft/publish/", {"entries": [{"section": "roles", "key": "reader"}]}, 409)
    proposal = propose(api)
    assert propose(api) == proposal
    assert "You proposed" in api.post(f"{proposal}approve/", {}, 403)["detail"]
    assert live_snapshot().roles["reader"].allow == ("*:read",)
    assert reviewer.get(f"{proposal}diff/")["widenings"] == reviewer.get(proposal)["widenings"]

    assert reviewer.post(f"{proposal}approve/", {})["release"] == 3
    release = api.get("releases/3/")
    assert (release["author"], release["approved_by"]) == (api.user.username, reviewer.user.username)
    assert live_snapshot().roles["reader"].allow == ("*:read", "*:write")
    assert list(Delivery.objects.values_list("event", flat=True)) == ["release.decided", "release.proposed"]
    reviewer.post(f"{proposal}reject/", {}, 409)


def test_a_release_that_only_narrows_needs_nobody(api, reviewer):
    api.patch("roles/lead/", {"allow": ["*:read"]})
    digest = api.get("draft/")["digest"]
    api.post("proposals/", {"digest": digest}, 409)
    assert api.post("releases/", {"digest": digest})["approved_by"] is None


def test_nobody_who_made_its_edits_may_approve_even_under_later_edits_and_releases(api, api_as, reviewer):
    editor, earlier = api_as("editor"), api_as("admin")
    earlier.patch("roles/reader/", {"description": "Published before."})
    publish()
    api.patch("roles/reader/", WIDER)
    editor.patch("roles/reader/", {"description": "Reads."})
    editor.patch("roles/lead/", {"description": "Leads."})
    editor.post("draft/publish/", {"entries": [{"section": "roles", "key": "lead"}]})
    proposal = propose(editor)
    assert "had a hand" in api.post(f"{proposal}approve/", {}, 403)["detail"]
    earlier.post(f"{proposal}approve/", {})


def test_a_new_upstream_tool_waits_and_whoever_accepted_it_may_not_approve(api, api_as, reviewer, published):
    published.tools.append(tool("fresh"))
    api.post("upstreams/notes/sync/")
    admin = browser_of(api)
    assert Release.objects.count() == 2
    accept_waiting(actor=Actor.of(api.user), names=["notes"])
    proposal = propose(api_as("editor"))
    api.post(f"{proposal}approve/", {}, 403)
    assert "notes/fresh" not in live_snapshot().tools
    assert "waits for a second person" in admin.get("/publish/").text


def test_a_proposal_lapses_with_any_change_and_never_comes_back(api, reviewer):
    api.patch("roles/reader/", WIDER)
    proposal = propose(api)
    api.patch("roles/reader/", {"allow": ["*"]})
    api.patch("roles/reader/", WIDER)
    assert "lapsed" in reviewer.post(f"{proposal}approve/", {}, 409)["detail"]

    api.patch("roles/lead/", {"description": "Leads."})
    proposal = propose(api)
    api.post("draft/publish/", {"entries": [{"section": "roles", "key": "lead"}]})
    assert api.get(proposal)["status"] == "lapsed"


def test_switching_it_off_or_rolling_back_past_it_needs_a_second_person(api, reviewer):
    api.patch("safeguards/publishing/", {"second_person": False})
    api.post("draft/publish/", {"entries": [{"section": "safeguards", "key": "publishing"}]}, 409)
    assert reviewer.post(f"{propose(api)}reject/", {"reason": "Keep it."})["reason"] == "Keep it."
    api.post("draft/discard/", {})

    api.post("releases/1/rollback/", {}, 409)
    proposal = propose(api, restores=1)
    api.patch("roles/lead/", {"description": "Unpublished."})
    assert draft_snapshot().second_person
    reviewer.post(f"{proposal}approve/", {})
    assert api.get("safeguards/publishing/") == {"second_person": False, "second_person_live": False}
    assert api.get("releases/3/")["restores"] == 1
    assert [change["key"] for change in api.get("draft/")["changes"]] == ["lead"]


def test_a_scene_cannot_be_widened_by_deleting_it_and_making_it_again(api, reviewer):
    api.post("scenes/", {"name": "narrow", "tools": ["notes/echo"]})
    reviewer.post(f"{propose(api)}approve/", {})
    api.delete("scenes/narrow/")
    publish()
    api.post("scenes/", {"name": "narrow", "tools": ["*"]})
    with pytest.raises(Refused, match="second person"):
        publish()


def test_in_solo_mode_the_proposer_may_approve(api, reviewer, settings):
    settings.SOLO = True
    put("tools", "notes/delete_note", confirm=False)
    assert api.post(f"{propose(api)}approve/", {})["status"] == "approved"


@pytest.mark.both_databases
def test_reviewers_who_approve_at_once_publish_once(api, reviewer):
    api.patch("roles/reader/", WIDER)
    pk, people = api.get(propose(api))["id"], [Actor.of(person("reviewer")) for _ in range(4)]

    def approve(number):
        try:
            return approve_proposal(actor=people[number], proposal_id=pk).status
        except Refused:
            return "refused"
        finally:
            connections.close_all()

    assert sorted(at_once(4, approve)) == ["approved", "refused", "refused", "refused"]
    assert Release.objects.count() == 3


def test_the_console_proposes_lists_it_for_reviewers_and_publishes_on_approval(api, reviewer):
    admin, second = browser_of(api), browser_of(reviewer)
    put("tools", "notes/delete_note", confirm=False)
    proposed = pages.submit(admin, "/publish/", note=pages.MARKUP)
    url = proposed.redirect_chain[-1][0]
    assert pages.values(proposed, "decision") == ["withdraw"]
    assert admin.post(url, {"decision": "approve"}).status_code == 403
    assert "notes_delete_note no longer needs approval" in pages.words(second.get("/approvals/"))
    assert pages.MARKUP in pages.words(second.get(url))
    assert "Release 3 is live" in pages.submit(second, url, decision="approve").text
    assert f"approved by {reviewer.user.username}" in admin.get("/releases/3/").text

    url = pages.submit(admin, "/releases/1/rollback/").redirect_chain[-1][0]
    assert "Nothing was published" in pages.submit(admin, url, decision="withdraw").text
    assert "Ask a second person" in admin.post("/releases/safeguard/", {"second_person": "off"}, follow=True).text
    assert live_snapshot().second_person


def test_apply_and_publish_leave_one_proposal_and_exit_1_with_its_link(api, reviewer, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    config, file = yaml.safe_load(run("export").stdout), tmp_path / "toolweir.yaml"
    assert config.pop("safeguards") == {"publishing": {"second_person": True}}
    file.write_text(yaml.safe_dump(config))
    assert "needs a second person" in run("apply", file, "--force", "--check").output
    assert api.get("proposals/")["results"] == []

    results = [run("apply", file, "--force"), run("apply", file), run("publish")]
    (proposal,) = api.get("proposals/")["results"]
    assert [(it.exit_code, proposal["url"] in it.output) for it in results] == [(1, True)] * 3
    assert live_snapshot().second_person
    reviewer.post(f"proposals/{proposal['id']}/approve/", {})
    assert "No changes" in run("apply", file).output

    file.write_text(yaml.safe_dump(config | {"safeguards": {"publish": {"second_person": True}}}))
    assert "'publishing'" in run("apply", file).output


def test_whoever_used_the_command_line_cannot_approve(api, api_as, reviewer):
    def proposed(*flags):
        assert CliRunner().invoke(main, ["publish", *flags]).exit_code == 1
        return f"proposals/{api.get('proposals/')['results'][0]['id']}/"

    other = api_as("admin")
    put("roles", "reader", **WIDER)
    proposal = proposed()
    assert "may be your own" in api.post(f"{proposal}approve/", {}, 403)["detail"]
    pages.submit(browser_of(api), api.get(proposal)["url"], decision="sign")
    assert "You proposed" in api.post(f"{proposal}approve/", {}, 403)["detail"]
    other.post(f"{proposal}approve/", {})

    put("roles", "reader", allow=["*"])
    assert CliRunner().invoke(main, ["publish", "--as", "nobody"]).exit_code == 2
    proposal = proposed("--as", reviewer.user.username)
    reviewer.post(f"{proposal}approve/", {}, 403)
    api.post(f"{proposal}approve/", {})

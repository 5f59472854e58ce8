import json

import pytest

from registry.models import Agent, Release
from registry.selectors.releases.draft import draft_snapshot, live_snapshot, unpublished
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.access import Actor
from registry.services.identity.agents import revoke_agent
from registry.services.releases.draft import change_entries, save_entry
from registry.services.upstreams.editing import remove_upstream, save_upstream
from registry.services.upstreams.sync import upload_catalog
from tests.support.pages import MARKUP, elements, fields, query_count, signed_in, submit, values, words
from tests.support.policy import OPERATOR, add_catalog, connect, key_for, person, publish, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db


@pytest.fixture
def editor():
    add_catalog("notes", [tool("find"), tool("wipe", "destructive")])
    put("tools", "notes/find", description="Finds open notes.")
    put("roles", "reader", allow=["*:read"])
    publish()
    return signed_in("editor", "sample-editor")


def description(snapshot):
    return snapshot.tool("notes/find").policy.description


def test_the_review_shows_who_changed_what_and_publishing_makes_it_live(editor):
    author = Actor.of(person("editor", "sample-author"))
    save_entry(actor=author, section="tools", key="notes/find", body={"description": "Finds closed notes."})
    page = editor.get("/publish/")
    assert b"<del>open</del><ins>closed</ins>" in page.content
    assert "sample-author" in words(page)
    assert "1 changed" in words(page)
    assert "widens" not in words(page)
    assert "Release 2 is live" in words(submit(editor, "/publish/", note=MARKUP))
    assert description(live_snapshot()) == "Finds closed notes."

    put("tools", "notes/find", description="A later edit by someone else.")
    assert "sample-author" in words(editor.get("/releases/2/"))
    for page in map(editor.get, ("/releases/2/", "/releases/")):
        assert MARKUP in words(page)
        assert not elements(page, "img")


def test_a_widening_is_called_out(editor):
    put("roles", "reader", allow=["*"])
    assert "This widens access Role reader gains notes_wipe (destructive)." in words(editor.get("/publish/"))
    assert b"<del>*:read</del>" in editor.get("/publish/").content


def test_a_stale_review_is_shown_again_with_its_note(editor):
    put("tools", "notes/find", title="Find")
    form = fields(editor.get("/publish/")) | {"note": "Better title"}
    put("roles", "reader", allow=["*"])
    page = editor.post("/publish/", form)
    assert "changed while you were reviewing" in words(page)
    assert "gains notes_wipe" in words(page)
    assert editor.post("/publish/", {"note": "No digest"}).status_code == 422
    assert Release.objects.count() == 1
    editor.post("/publish/", fields(page))
    assert Release.objects.first().note == "Better title"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("roles", "reader", {"allow": ["*"], "max_tools": 1}), "past its max_tools of 1"),
        (("roles", "reader", {"max_tokens": 5}), "past its max_tokens of 5"),
        (("scenes", "tiny", {"tools": ["notes/*"], "max_tokens": 5}), "Scene tiny for role reader"),
        (("tools", "notes/wipe", {"name": "notes_find"}), "notes/find and notes/wipe clash"),
    ],
)
def test_ceilings_and_name_clashes_refuse(editor, edit, reason):
    put(*edit[:2], **edit[2])
    assert reason in words(editor.get("/publish/"))
    assert submit(editor, "/publish/").status_code == 422
    assert Release.objects.count() == 1


def test_one_change_or_all_are_discarded_but_never_one_that_was_not_shown(editor):
    put("tools", "notes/find", description="Changed.")
    put("roles", "extra", allow=["*"])
    page = editor.get("/publish/")
    everything, role, _ = values(page, "change")
    editor.post("/publish/discard/", fields(page) | {"change": role})
    assert [change.key for change in unpublished().changes] == ["notes/find"]
    editor.post("/publish/discard/", fields(page) | {"change": everything})
    editor.post("/publish/discard/", fields(editor.get("/publish/")))
    assert unpublished().changes
    assert "Nothing to publish" in words(
        editor.post("/publish/discard/", fields(editor.get("/publish/")) | {"change": everything}, follow=True)
    )


def test_a_rollback_shows_its_effect_first_and_keeps_unpublished_edits(editor):
    put("tools", "notes/find", description="Worse.")
    put("roles", "reader", allow=["*"])
    publish()
    put("tools", "notes/find", title="Unpublished")
    assert "1 lost" in words(editor.get("/releases/1/rollback/"))
    assert "Release 1 is live again, as release 3" in words(submit(editor, "/releases/1/rollback/"))
    assert description(live_snapshot()) == description(draft_snapshot()) == "Finds open notes."
    assert [(change.key, change.fields) for change in unpublished().changes] == [("notes/find", ["title"])]


def test_a_rollback_keeps_in_the_draft_an_upstream_that_unpublished_edits_need(editor):
    add_catalog("later", [tool("one"), tool("two")])
    publish()
    put("tools", "later/one", title="Unpublished")
    submit(editor, "/releases/1/rollback/")
    assert "later" not in live_snapshot().upstreams
    assert draft_snapshot().tool("later/one").policy.title == "Unpublished"
    assert "later/two" in draft_snapshot().tools


def test_a_rollback_leaves_nothing_of_an_upstream_that_the_draft_dropped(editor):
    put("tools", "notes/find", description=None)
    publish()
    remove_upstream(actor=OPERATOR, name="notes")
    submit(editor, "/releases/1/rollback/")
    assert not draft_snapshot().belonging_to(["notes"])


def test_a_stale_rollback_is_refused(editor):
    put("tools", "notes/find", description="Second.")
    publish()
    form = fields(editor.get("/releases/1/rollback/"))
    put("tools", "notes/find", description="Third.")
    publish()
    assert editor.post("/releases/1/rollback/", form).status_code == 422
    assert description(live_snapshot()) == "Third."


def test_a_rollback_brings_back_no_secret_and_no_revoked_key(editor, upstream):
    connect("remote", upstream, headers={"X-Kept": "first", "X-Dropped": "leaked"})
    key_for("reader", "sample-bot")
    publish()
    save_upstream(actor=OPERATOR, name="remote", body={"url": upstream.url, "headers": {"X-Kept": "second"}})
    revoke_agent(actor=OPERATOR, name="sample-bot")
    publish()
    assert "Secrets that remote would need are no longer stored" in words(editor.get("/releases/2/rollback/"))
    submit(editor, "/releases/2/rollback/")
    assert Release.objects.first().restores == 2
    assert [list(stored.values()) for stored in upstream_secrets().values()] == [["second"]]
    assert Agent.objects.get().revoked_at


@pytest.mark.parametrize("url", ["/releases/9/", "/releases/0/rollback/", f"/releases/{10**30}/"])
@pytest.mark.both_databases
def test_a_release_that_does_not_exist_is_not_found(editor, url):
    assert editor.get(url).status_code == 404


def test_over_a_thousand_tools_are_folded_and_cost_no_more_queries(editor):
    def measure(name, count):
        add_catalog(name, [tool(f"get_{n}") for n in range(count)])
        keys = [f"{name}/get_{n}" for n in range(count // 2)]
        change_entries(actor=OPERATOR, section="tools", keys=keys, change=lambda *_: {"title": "Get"})
        newer = json.dumps([tool(f"get_{n}", "read", "Reworded.") for n in range(count)]).encode()
        upload_catalog(actor=OPERATOR, name=name, data=newer, body={"catalog": f"{name}.json"}, create=False)
        review, counts = editor.get("/publish/"), [query_count(editor, "/publish/")]
        number = publish().number
        urls = [
            "/upstreams/",
            f"/upstreams/{name}/",
            "/inbox/",
            "/preview/",
            f"/releases/{number}/",
            "/releases/1/rollback/",
        ]
        return review, counts + [query_count(editor, url) for url in urls]

    (_, few), (review, many) = measure("few", 4), measure("many", 1100)
    assert many == few
    assert "1,100 definitions are folded" in words(review)
    assert "These are the first 100 of 1,100" in words(review)
    assert len(review.content) < 150_000

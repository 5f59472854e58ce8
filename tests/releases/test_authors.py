"""Two people in one draft: every change keeps its authors, and nobody ships or loses an edit unseen."""

import pytest
from django.db import connections
from django.test import Client

from registry.models import AuditEntry, Release
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.tools.preview import preview_surface
from tests.support.clients import at_once
from tests.support.command import toolweir
from tests.support.editing import save, stored
from tests.support.pages import elements, fields, submit, values, words
from tests.support.policy import add_catalog, publish, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db
ECHO, ENTRY = "tools/notes/echo/", {"section": "tools", "key": "notes/echo"}


@pytest.fixture
def person_in(api_as):
    def make(group):
        api = api_as(group)
        api.name, api.pages = api.user.username, Client()
        api.pages.force_login(api.user)
        return api

    return make


@pytest.fixture
def ann(person_in, catalog):
    return person_in("editor")


@pytest.fixture
def bo(person_in, catalog):
    return person_in("editor")


def authors(api, address="draft/"):
    return {change["key"]: change["authors"] for change in api.get(address)["changes"]}


def live_echo():
    return live_snapshot().body("tools", "notes/echo")


def test_save_and_publish_leaves_a_colleagues_edit_to_the_same_tool_in_the_draft(ann, bo):
    bo.patch(ECHO, {"title": "Not ready"})
    page = save(ann.pages, "/tools/notes/echo", description="Ready.", publish="1")
    assert "published as release 2" in words(page) and f"What {bo.name} changed here is not published" in words(page)
    assert live_echo() == {"description": "Ready."}
    assert (authors(ann), authors(ann, "releases/2/diff/")) == ({"notes/echo": [bo.name]}, {"notes/echo": [ann.name]})


@pytest.mark.parametrize("mine", [{"title": "Not ready, and more"}, {}])
def test_an_edit_that_cannot_be_told_from_a_colleagues_goes_to_the_review(ann, bo, mine):
    bo.patch(ECHO, {"title": "Not ready"})
    page = save(ann.pages, "/tools/notes/echo", mine, publish="1")
    assert f"not published. {bo.name} also edited notes/echo" in words(page)
    assert live_echo() is None


def test_the_row_names_every_author_and_one_can_discard_only_ones_own(ann, bo):
    bo.patch(ECHO, {"title": "Theirs"})
    ann.patch(ECHO, {"description": "Mine."})
    page = ann.pages.get("/publish/")
    assert f"{bo.name} (title), {ann.name} (description)" in words(page)
    discard = next(it for it in elements(page, "button") if it.get("name") == "change" and it["value"] != "all")
    assert bo.name in discard["data-confirm"]
    ann.pages.post("/publish/discard/", fields(page) | {"mine": values(page, "mine")[-1]})
    assert (stored("notes/echo"), authors(ann)) == ({"title": "Theirs"}, {"notes/echo": [bo.name]})


def test_rest_needs_the_digest_to_publish_a_colleagues_edit(ann, bo):
    address = "draft/publish/"
    bo.patch(ECHO, {"title": "Theirs"})
    ann.patch(ECHO, {"description": "Mine."})
    assert bo.name in ann.post(address, {"entries": [ENTRY]}, 409)["detail"]
    ann.post(address, {"mine": True})
    assert (stored("notes/echo")["title"], authors(ann)) == ("Theirs", {"notes/echo": [bo.name]})
    ann.post(address, {"entries": [ENTRY], "digest": ann.get("draft/")["digest"]})
    assert authors(ann) == {}


def test_rest_discards_anybodys_edit_and_says_whose_unless_its_digest_is_old(ann, bo):
    seen = ann.get("draft/")["digest"]
    bo.patch(ECHO, {"title": "Theirs"})
    ann.post("draft/discard/", {"digest": seen}, 409)
    assert ann.post("draft/discard/", {})["changes"] == []
    assert bo.name in AuditEntry.objects.get(action="draft.discarded").detail


@pytest.mark.parametrize(
    ("page", "action", "address", "edit"),
    [
        ("/roles/lead/", "/roles/lead/delete/", "roles/lead/", {"max_tools": 99}),
        ("/upstreams/notes/", "/upstreams/notes/remove/", ECHO, {"title": "Theirs"}),
    ],
)
def test_deleting_on_a_page_first_shows_the_edits_that_a_colleague_would_lose(
    person_in, bo, page, action, address, edit
):
    admin = person_in("admin").pages
    earlier = admin.get(page)
    bo.patch(address, edit)
    refused = admin.post(action, {"reviewed": values(earlier, "reviewed")[0]}, follow=True)
    assert f"would lose unpublished edits by {bo.name}" in words(refused)
    assert list(authors(bo).values()) == [[bo.name]]
    shown = admin.get(page)
    form = next(it for it in elements(shown, "form") if it.get("action") == action)
    assert f"{bo.name} ({next(iter(edit))}" in form["data-confirm"]
    admin.post(action, {"reviewed": values(shown, "reviewed")[0]})
    bo.get(address, expect=404)


def test_removing_a_glossary_term_first_shows_a_colleagues_edit(ann, bo):
    put("glossary", "SLA", meaning="A promise.")
    publish()
    bo.patch("glossary/SLA/", {"meaning": "Theirs."})
    refused = ann.pages.post("/quality/glossary/", {"remove": "SLA"}, follow=True)
    assert f"would lose unpublished edits by {bo.name}" in words(refused)
    shown = ann.pages.get("/quality/")
    assert any(f"{bo.name} (meaning)" in it.get("data-confirm", "") for it in elements(shown, "form"))
    ann.pages.post("/quality/glossary/", {"remove": "SLA", "reviewed": values(shown, "reviewed")[0]})
    bo.get("glossary/SLA/", expect=404)


def test_rest_may_replace_or_reset_a_colleagues_edit_and_the_audit_trail_names_them(ann, bo):
    seen = ann.get("draft/")["digest"]
    for replace in (lambda: ann.put(ECHO, {"description": "Mine."}), lambda: ann.delete(ECHO)):
        bo.patch(ECHO, {"title": "Theirs"})
        ann.delete(f"{ECHO}?digest={seen}", expect=409)
        replace()
        assert f'"replaces_unpublished_edits_by":["{bo.name}"]' in AuditEntry.objects.latest("pk").detail


def test_ones_own_widening_is_reviewed_and_published_while_a_colleague_works_on(ann, bo):
    ann.patch("roles/reader/", {"allow": ["*"]})
    bo.patch("roles/lead/", {"max_tools": 1})
    assert "widens" in ann.post("draft/publish/", {"mine": True}, 409)["detail"]
    page = ann.pages.get("/publish/?mine=1")
    assert "Role reader gains" in words(page) and "max_tools" not in words(page)
    assert values(page, "reviewed") == [ann.get("draft/?mine=true")["digest"]]
    bo.patch("roles/lead/", {"max_tools": 2})
    assert "Release 2 is live" in words(ann.pages.post("/publish/?mine=1", fields(page), follow=True))
    assert (live_snapshot().roles["reader"].allow, authors(ann)) == (("*",), {"lead": [bo.name]})


def test_a_chosen_tool_brings_its_new_upstream_and_the_overrides_that_hide_others(ann, bo):
    add_catalog("later", [tool("one"), tool("two")])
    bo.patch("tools/later/two/", {"hidden": True})
    bo.patch(ECHO, {"title": "Not chosen"})
    ann.patch("tools/later/one/", {"title": "One"})
    assert ann.get("draft/?mine=true")["changes"] == []
    choice = {"entries": [{"section": "tools", "key": "later/one"}]}
    ann.post("draft/publish/", choice, 409)
    review = ann.post("draft/review/", choice)
    assert bo.name in review["authors"]
    ann.post("draft/publish/", choice | {"digest": review["digest"]})
    assert [key for key in preview_surface("reader").by_key if "later" in key] == ["later/one"]
    assert list(authors(ann)) == ["notes/echo"]


def test_ticked_changes_are_reviewed_and_published_by_themselves(ann, bo):
    bo.patch(ECHO, {"title": "Chosen"})
    bo.patch("roles/lead/", {"description": "Left."})
    chosen = values(ann.pages.get("/publish/"), "only")[-1]
    forms = elements(ann.pages.get("/publish/", {"only": chosen}), "form")
    (url,) = (it["action"] for it in forms if "release-bar" in it.get("class", ""))
    submit(ann.pages, url)
    assert (live_echo(), list(authors(ann))) == ({"title": "Chosen"}, ["lead"])


def test_a_proposal_of_ones_own_edits_outlives_other_work_and_ships_only_them(ann, bo, person_in):
    put("safeguards", "publishing", second_person=True)
    publish()
    ann.patch("roles/reader/", {"allow": ["*"]})
    admin = person_in("admin")
    admin.patch("roles/reader/", {"description": "Not ready."})
    proposal = ann.post("proposals/", {"mine": True, "digest": ann.get("draft/?mine=true")["digest"]})
    assert proposal["part"] == [{"section": "roles", "key": "reader", "fields": ["allow"]}]
    bo.patch(ECHO, {"title": "Elsewhere"})
    admin.post(f"proposals/{proposal['id']}/approve/", {})
    assert (live_snapshot().body("roles", "reader"), live_echo()) == ({"allow": ["*"]}, None)


def test_a_rollback_makes_nobody_an_author_of_what_stays_in_the_draft(ann, bo, person_in):
    ann.patch(ECHO, {"description": "Worse."})
    ann.post("roles/", {"name": "fresh", "allow": ["*:read"]})
    ann.patch("roles/reader/", {"allow": ["*:read", "*:write"]})
    publish()
    bo.patch(ECHO, {"title": "Unpublished"})
    bo.patch("roles/fresh/", {"description": "Unpublished."})
    bo.patch("roles/reader/", {"allow": ["*:read", "*:write", "special"]})
    admin = person_in("admin")
    admin.post("releases/1/rollback/", {})
    assert authors(ann) == {"fresh": [ann.name, bo.name], "reader": [bo.name], "notes/echo": [bo.name]}
    assert stored("reader", "roles")["allow"] == ["*:read", "special"]
    assert ann.get("releases/3/diff/")["authors"] == [admin.name]


def test_an_edit_that_is_undone_has_no_author(ann, bo):
    bo.patch(ECHO, {"title": "Theirs"})
    bo.patch(ECHO, {"title": None})
    ann.patch(ECHO, {"title": "Mine"})
    assert authors(ann) == {"notes/echo": [ann.name]}


def test_an_editor_is_offered_only_the_discard_that_they_may_make(ann):
    add_catalog("later", [tool("one")])
    assert values(ann.pages.get("/publish/"), "change") == []
    ann.patch("tools/later/one/", {"title": "One"})
    page = ann.pages.get("/publish/")
    assert "Discard, except upstreams" in words(page) and "Discard all" not in words(page)
    page = ann.pages.post("/publish/discard/", fields(page) | {"change": "all"}, follow=True)
    assert "1 change discarded, and 2 left" in words(page)
    assert draft_snapshot().tool("later/one").policy.title is None


def test_a_newcomers_first_role_is_published_with_the_tools_that_it_showed(person_in):
    add_catalog("notes", [tool("find"), tool("wipe", "destructive"), tool("plain", None)])
    add_catalog("unused", [tool("send", "write")])
    put("tools", "notes/plain", effect="read")
    page = save(person_in("admin").pages, "/roles/_new/", name="reader", allow="*:read", publish="1")
    assert "published as release 1, with the tools of notes" in words(page)
    assert list(preview_surface("reader").by_key) == ["notes/find", "notes/plain"]
    assert list(live_snapshot().upstreams) == ["notes"]


def test_a_first_role_goes_live_with_the_rules_and_composites_that_it_showed(person_in):
    add_catalog("notes", [tool("find")])
    put("rules", "private", tools=["notes/*"], mask=["email"])
    put("composites", "all", uses=["notes/find"], script='await call("notes/find")')
    save(person_in("admin").pages, "/roles/_new/", name="reader", allow="*:read", publish="1")
    assert preview_surface("reader").text == preview_surface("reader", draft=True).text
    assert (list(live_snapshot().rules), list(live_snapshot().composites)) == (["private"], ["all"])


def test_a_part_of_the_draft_says_which_guards_and_composites_it_leaves_behind(ann, bo):
    ann.post("roles/", {"name": "fresh", "allow": ["notes/echo"]})
    put("rules", "private", tools=["notes/*"], mask=["email"])
    put("composites", "twice", uses=["notes/echo"], script='await call("notes/echo")')
    page = words(ann.pages.get("/publish/?mine=1"))
    assert "role fresh would gain 1 tool of notes without the draft's rule private" in page
    assert "role fresh would lack the composite twice" in page
    assert "role reader would" not in page
    bo.patch(ECHO, {"confirm": True})
    assert "without the approval that the draft asks for" in words(ann.pages.get("/publish/?mine=1"))
    assert "would gain" not in words(ann.pages.get("/publish/"))


def test_a_first_role_does_not_ship_a_colleagues_shaping_unseen(person_in):
    add_catalog("notes", [tool("find")])
    person_in("editor").patch("tools/notes/find/", {"title": "Theirs"})
    admin = person_in("admin").pages
    assert "also edited notes/find" in words(save(admin, "/roles/_new/", name="reader", allow="*:read", publish="1"))
    assert not Release.objects.exists()
    submit(admin, "/publish/")
    assert list(preview_surface("reader").by_key) == ["notes/find"]


@pytest.mark.parametrize(
    ("url", "typed", "said"),
    [
        ("/roles/_new/", {"name": "fresh", "allow": "later:read"}, "role fresh would lack 1 tool of later"),
        ("/scenes/_new/", {"name": "fresh", "tools": "later/*"}, "scene fresh would lack 1 tool of later"),
        ("/tools/notes/echo", {"description": "Or use [[later/one]]."}, "There is no tool 'later/one'"),
    ],
)
def test_what_needs_an_unpublished_upstream_is_not_published_without_it(ann, url, typed, said):
    add_catalog("later", [tool("one")])
    page = save(ann.pages, url, typed, publish="1")
    assert said in words(page) and page.redirect_chain[-1][0] == "/publish/"
    assert Release.objects.count() == 1


@pytest.mark.parametrize("by_link", [True, False])
def test_an_edit_that_lands_on_a_page_already_read_stops_the_release(ann, bo, by_link):
    add_catalog("many", [tool(f"get_{n:02}") for n in range(60)])
    publish()
    ann.patch("tools/", {"tools": [f"many/get_{n:02}" for n in range(60)], "overrides": {"title": "Get"}})
    (link,) = (it["href"] for it in elements(ann.pages.get("/publish/"), "a") if it.get("rel") == "next")
    bo.patch("tools/many/get_00/", {"description": "Unseen."})
    if by_link:
        ann.pages.get("/publish/")  # In another window.
    second = ann.pages.get(f"/publish/{link}" if by_link else "/publish/?page=2")
    assert "has changed since you began" in words(second)
    assert ann.pages.post("/publish/", fields(second)).status_code == 422
    assert "Release 3 is live" in words(
        ann.pages.post("/publish/", fields(ann.pages.get("/publish/?page=2")), follow=True)
    )


def test_the_command_line_can_leave_a_colleagues_edit_in_the_draft(bo):
    bo.patch(ECHO, {"title": "Theirs"})
    put("tools", "notes/echo", description="The operator's.")
    assert f"by (operator), {bo.name}" in toolweir("publish", "--check").stdout
    toolweir("publish", "--mine")
    assert (live_echo(), authors(bo)) == ({"description": "The operator's."}, {"notes/echo": [bo.name]})


def test_publish_spells_out_a_colleagues_edit_and_asks_only_at_a_terminal(bo, monkeypatch):
    bo.patch(ECHO, {"title": "First"})
    assert "title: (none) -> First" in toolweir("publish").stdout
    monkeypatch.setattr("console.cli.terminal.is_attended", lambda: True)
    bo.patch(ECHO, {"title": "Second"})
    declined = toolweir("publish", input="n\n", expect=1)
    assert "title: First -> Second" in declined.stdout and "--mine" in declined.stderr
    assert live_echo() == {"title": "First"}
    for flags, answer in (([], "y\n"), (["--yes"], None), (["--as", bo.name], None)):
        bo.patch(ECHO, {"title": str(flags)})
        toolweir("publish", *flags, input=answer)
        assert live_echo() == {"title": str(flags)}


@pytest.mark.django_db(transaction=True)
@pytest.mark.both_databases
def test_people_who_publish_their_own_fields_of_one_tool_at_once_each_get_a_release(catalog, person_in):
    people = {field: person_in("editor") for field in ("title", "description", "use_when", "avoid_when", "name")}

    def work(index):
        field, api = list(people.items())[index]
        try:
            api.patch(ECHO, {field: "mine"})
            number = api.post("draft/publish/", {"mine": True})["number"]
            (change,) = api.get(f"releases/{number}/diff/")["changes"]
            return (change["changed_fields"], change["authors"]) == ([field], [api.name])
        finally:
            connections.close_all()

    assert all(at_once(len(people), work))
    assert live_echo() == dict.fromkeys(people, "mine")

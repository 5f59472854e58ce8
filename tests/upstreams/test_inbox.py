import pytest

from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.tools.preview import preview_surface
from registry.selectors.upstreams.status import inbox
from tests.support.pages import MARKUP, elements, signed_in, values, words
from tests.support.policy import connect, publish, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db
FIND = tool("find", "read", "Finds open notes.", query="string")


@pytest.fixture
def editor():
    return signed_in("editor")


@pytest.fixture
def offer(upstream, editor):
    """Make the upstream list these tools, sync it, and give the inbox's page."""
    upstream.tools = [FIND]
    connect("notes", upstream)
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"])
    publish()

    def offer(*tools):
        upstream.tools = list(tools)
        editor.post("/upstreams/notes/sync/", follow=True)
        return editor.get("/inbox/")

    return offer


def served(role="lead"):
    return {it["name"]: it for it in preview_surface(role).definitions}


def test_new_wording_is_shown_word_by_word_and_served_only_once_accepted_and_published(editor, offer):
    page = offer(FIND | {"description": "Finds closed notes."})
    assert b"<del>open</del><ins>closed</ins>" in page.content
    assert "Pin kept" in words(page)
    editor.post("/inbox/accept/", {"selected": values(page, "selected")})
    assert served()["notes_find"]["description"] == "Finds open notes."
    publish()
    assert served()["notes_find"]["description"] == "Finds closed notes."


def test_a_changed_schema_suspends_the_tool_even_when_dismissed(editor, offer):
    page = offer(tool("find", "read", "Finds open notes.", query={"type": "string", "const": None}))
    assert "Suspended" in words(page)
    assert "inputSchema.properties.query.const null" in words(page)
    editor.post("/inbox/dismiss/", {"one": values(page, "one")[0]})
    assert "Nothing is waiting" in words(editor.get("/inbox/"))
    assert not served()
    editor.post("/inbox/accept/", {"one": values(editor.get("/inbox/?show=dismissed"), "one")[0]})
    assert not served()
    publish()
    assert list(served()) == ["notes_find"]


def test_a_suspension_ends_when_the_upstream_goes_back(offer):
    assert "No longer offered" in words(offer())
    assert not served()
    assert "Nothing is waiting" in words(offer(FIND))
    assert served()


def test_a_new_destructive_tool_stays_out_and_names_the_roles_it_would_reach(offer):
    page = offer(FIND, tool("wipe", "destructive"))
    assert "Hidden: no agent sees it. If accepted, it would reach lead." in words(page)
    put("roles", "lead", description="Something else to publish.")
    publish()
    assert list(served()) == ["notes_find"]


def test_overrides_survive_a_sync_and_an_accepted_change(editor, offer):
    put("tools", "notes/find", description="Ours.", parameters={"query": {"description": "Our words."}})
    page = offer(tool("find", "read", "Theirs.", query="string", limit="integer"))
    editor.post("/inbox/accept/", {"selected": values(page, "selected")})
    publish()
    found = served()["notes_find"]
    assert found["description"] == "Ours."
    assert found["inputSchema"]["properties"]["query"]["description"] == "Our words."
    assert "limit" in found["inputSchema"]["properties"]


@pytest.mark.parametrize(("later", "answer"), [([tool("new", "write")], "changed again"), ([], "no longer waits")])
def test_only_what_was_shown_can_be_accepted(editor, offer, later, answer):
    shown = values(offer(FIND, tool("new"), tool("other")), "selected")
    offer(FIND, tool("other"), *later)
    assert answer in words(editor.post("/inbox/accept/", {"selected": shown}, follow=True))
    assert list(draft_snapshot().tools) == ["notes/find"]


def test_a_rows_button_leaves_the_ticked_rows_alone(editor, offer):
    first, second = values(offer(FIND, tool("a"), tool("b")), "selected")
    editor.post("/inbox/accept/", {"one": first, "selected": [second]})
    assert [it.key for it in inbox()] == ["notes/b"]


def test_a_dismissed_change_returns_when_it_changes_again(editor, offer):
    editor.post("/inbox/dismiss/", {"selected": values(offer(FIND, tool("new")), "selected")})
    assert not values(offer(FIND, tool("new")), "selected")
    assert values(offer(FIND, tool("new", "write")), "selected")


def test_hostile_text_stays_text_and_can_be_decided_on(editor, offer):
    name = f'{MARKUP}"%41: x'
    page = offer(FIND, tool(name, "read", f"{MARKUP}\u202e"))
    assert f"{MARKUP}U+202E" in words(page)
    assert not elements(page, "img")
    editor.post("/inbox/accept/", {"selected": values(page, "selected")})
    assert f"notes/{name}" in draft_snapshot().tools
    for url in ("/publish/", "/preview/", "/upstreams/notes/"):
        assert not elements(editor.get(url), "img")


def test_an_unusable_tool_gives_its_reason_and_cannot_be_accepted(editor, offer):
    page = offer(FIND, FIND)
    assert "has the same name" in words(page)
    assert "cannot be accepted" in words(
        editor.post("/inbox/accept/", {"selected": values(page, "selected")}, follow=True)
    )


def test_filters_narrow_the_list_and_a_viewer_gets_no_buttons(editor, offer):
    offer(tool("new"))
    assert len(values(editor.get("/inbox/?change=new&upstream=notes"), "selected")) == 1
    assert "Nothing matches" in words(editor.get("/inbox/?q=absent"))
    assert not values(signed_in("viewer").get("/inbox/"), "one")

import pytest

from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.tools.preview import preview_surface
from tests.support.editing import HTMX, form_of, marked, opened, save, stored
from tests.support.pages import elements, signed_in, words
from tests.support.policy import add_catalog, key_for, publish, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db
READER = "/roles/reader/"


@pytest.fixture
def editor():
    add_catalog("notes", [tool("find"), tool("list"), tool("add", "write")])
    put("roles", "reader", allow=["*:read"])
    publish()
    return signed_in("editor")


def test_one_rule_makes_a_role_and_a_scene_only_narrows_it(editor):
    save(editor, "/roles/_new/", name="auditor", allow="*:read")
    page = save(editor, "/scenes/_new/", name="intake", tools="notes/find\r\nnotes/add\r\n")
    assert "/mcp/intake" in words(page)
    assert list(preview_surface("auditor", draft=True).by_key) == ["notes/find", "notes/list"]
    assert list(preview_surface("auditor", "intake", draft=True).by_key) == ["notes/find"]
    assert "auditor unpublished" in words(editor.get("/roles/"))
    assert "notes/find notes/add" in words(editor.get("/scenes/"))
    assert opened(editor, "/scenes/_new/?copy=intake")["tools"] == "notes/find\r\nnotes/add"


@pytest.mark.parametrize(
    ("control", "text"), [("name", "reader"), ("name", "a/b"), ("name", ""), ("max_tools", "0"), ("deny", "x" * 301)]
)
def test_bad_input_marks_its_control_and_keeps_the_rest(editor, control, text):
    page = save(editor, "/roles/_new/", {"name": "new", "allow": "*", control: text})
    assert (page.status_code, marked(page), form_of(page)["allow"]) == (422, [control], "*")
    assert list(draft_snapshot().roles) == ["reader"]


def test_the_impact_tells_gains_losses_and_idle_patterns_without_saving(editor):
    sent = opened(editor, READER) | {"allow": "*\r\nnotes:raed", "deny": "notes/list"}
    text = words(editor.post(f"{READER}outlook/", sent, headers=HTMX))
    assert "gained notes_add" in text and "lost notes_list" in text and "no tool" in text
    assert stored("reader", "roles") == {"allow": ["*:read"]}


def test_a_list_past_its_ceiling_is_saved_but_not_published(editor):
    assert "past its max_tools of 1" in words(save(editor, READER, max_tools="1", publish="1"))
    assert "Past a ceiling" in words(editor.get(READER))
    assert live_snapshot().roles["reader"].max_tools is None


def test_a_cell_ticked_meanwhile_is_not_lost_to_an_older_form(editor):
    mine = opened(editor, READER)
    signed_in("editor").post("/tool-access/notes/add?role=reader&grant=1", headers=HTMX)
    editor.post(READER, mine | {"description": "Reads."})
    assert stored("reader", "roles") == {"description": "Reads.", "allow": ["*:read", "notes/add"]}
    page = editor.post(READER, mine | {"allow": "notes:read"})
    assert (marked(page), stored("reader", "roles")["allow"]) == (["allow"], ["*:read", "notes/add"])
    assert "Keep both" in words(page)
    editor.post(READER, form_of(page))
    assert stored("reader", "roles")["allow"] == ["notes/add", "notes:read"]


def test_two_peoples_additions_to_one_role_are_both_kept(editor):
    mine = opened(editor, READER)
    save(signed_in("editor"), READER, allow="*:read\r\nnotes/add")
    assert editor.post(READER, mine | {"allow": "*:read\r\nspecial"}).status_code == 302
    assert stored("reader", "roles")["allow"] == ["*:read", "notes/add", "special"]


def test_deleting_names_the_agents_and_an_open_form_can_bring_the_role_back(editor):
    key_for("reader", "bot")
    mine = opened(editor, READER)
    assert "get no tools: bot." in words(editor.post(f"{READER}delete/", follow=True))
    page = editor.post(READER, mine | {"description": "Typed with care."})
    assert "Someone deleted this role" in words(page)
    editor.post("/roles/_new/", form_of(page))
    assert stored("reader", "roles") == {"description": "Typed with care.", "allow": ["*:read"]}


def test_a_viewer_changes_nothing(editor):
    viewer = signed_in("viewer")
    assert viewer.get(READER).status_code == 200
    assert [viewer.post(url).status_code for url in (READER, f"{READER}delete/", "/scenes/_new/")] == [403] * 3


def test_every_tool_that_the_impact_links_to_has_a_page(editor):
    put("roles", "reader", scripts=True)
    page = editor.get(READER)
    links = {it["href"] for it in elements(page, "a") if it.get("href", "").startswith("/tools/")}
    assert "toolweir_run_script" in words(page) and "/tools/notes/find" in links
    assert {editor.get(link).status_code for link in links} == {200}


@pytest.mark.parametrize(
    ("deleted", "address", "title"),
    [
        ("roles/reader/", READER, "role reader"),
        ("upstreams/notes/", "/tools/notes/find", "tool notes/find"),
    ],
)
def test_the_page_of_what_only_the_draft_lacks_says_that_it_is_still_live(editor, api, deleted, address, title):
    api.delete(deleted)
    page = editor.get(address)
    assert f"The {title} is removed in the draft, and stays live until that is published." in words(page)
    assert "Review the draft" in words(page)
    publish()
    page = editor.get(address)
    assert (page.status_code, "There is no" in words(page), "stays live" in words(page)) == (404, True, False)

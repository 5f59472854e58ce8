import httpx2
import pytest

from registry.models import AuditEntry, Call
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.tools.preview import preview_surface
from tests.support.clients import at_once
from tests.support.editing import HTMX, form_of, marked, opened, save, stored
from tests.support.pages import MARKUP, elements, signed_in, words
from tests.support.policy import add_catalog, publish, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db
URL, IMPACT = "/tools/notes/find", "/tool-outlook/notes/find"
FIND = tool("find", "read", "Finds notes.\n  In any folder. ", query="string", limit="integer", owner="string")


@pytest.fixture
def editor():
    add_catalog("notes", [FIND, tool("purge", "destructive")])
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"])
    publish()
    return signed_in("editor", "ada")


def served(role, key="notes/find"):
    return preview_surface(role, draft=True).by_key[key].definition


def test_every_control_reaches_the_served_definition(editor):
    typed = {"name": "search", "title": "Search", "description": "Searches.", "use_when": "Asked.", "tags": "a, b"}
    typed |= {"avoid_when": "Known id.", "confused_with": "notes/purge", "caveats": "Slow.\r\n\r\nOld."}
    typed |= {"effect": "write", "idempotent": "true", "open_world": "false", "max_result_tokens": "4,000"}
    typed |= {"parameters-query-description": "Words.", "parameters-limit-value": "5"}
    assert "Saved to the draft" in words(save(editor, URL, typed | {"parameters-owner-from_caller": "name"}))
    assert served("lead") == {
        "name": "search",
        "title": "Search",
        "description": "Searches.\nUse when: Asked.\nAvoid when: Known id.\nDo not confuse with: notes_purge\n"
        "Caveat: Slow.\nCaveat: Old.",
        "inputSchema": {"type": "object", "properties": {"query": {"type": "string", "description": "Words."}}},
        "annotations": {
            "readOnlyHint": False,
            "destructiveHint": False,
            "idempotentHint": True,
            "openWorldHint": False,
        },
    }
    assert (stored("notes/find")["max_result_tokens"], stored("notes/find")["tags"]) == (4000, ["a", "b"])
    assert live_snapshot().tools["notes/find"].name == "notes_find"
    assert AuditEntry.objects.filter(action="tool.edited", subject="notes/find").count() == 1


def test_an_untouched_form_overrides_nothing_and_the_original_text_removes_the_override(editor):
    assert "nothing to publish" in words(save(editor, URL))
    save(editor, URL, description="")
    assert stored("notes/find") == {"description": ""}
    save(editor, URL, description=FIND["description"])
    assert stored("notes/find") == {}


def test_a_fixed_value_takes_the_type_of_its_parameter(editor):
    save(editor, URL, {"parameters-query-value": "007", "parameters-owner-value": "5", "parameters-limit-value": "5"})
    assert stored("notes/find")["parameters"] == {
        "limit": {"value": 5},
        "owner": {"value": "5"},
        "query": {"value": "007"},
    }


@pytest.mark.parametrize(
    ("control", "text"),
    [
        ("name", "two words"),
        ("title", "a\x00b"),
        ("description", "x" * 20_001),
        ("use_when", "Not for [[notes/gone]]."),
        ("confused_with", "notes/prge"),
        ("effect", "harmless"),
        ("max_result_tokens", "9" * 5000),
        ("parameters-limit-value", "many"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_input_marks_its_control_and_keeps_what_was_typed(editor, control, text):
    sent = opened(editor, URL) | {control: text, "avoid_when": "Typed with care."}
    assert editor.post(IMPACT, sent, headers=HTMX).status_code == 200
    page = editor.post(URL, sent)
    assert (page.status_code, marked(page)) == (422, [control])
    assert form_of(page)["avoid_when"] == "Typed with care."
    assert stored("notes/find") == {}


def test_the_impact_shows_the_definition_and_who_loses_the_tool_without_saving(editor):
    sent = opened(editor, URL) | {"description": "Looks.", "permission": "notes:audit", "name": "notes_purge"}
    text = words(editor.post(IMPACT, sent, headers=HTMX))
    assert '"description": "Looks."' in text
    assert "reader loses it" in text and "lead loses it" not in text
    assert "Another tool is served as notes_purge" in text
    assert stored("notes/find") == {}


def test_a_reference_follows_a_rename_and_is_dropped_where_its_tool_is_hidden(editor):
    save(editor, URL, description="Finds notes. Then use [[notes/purge]].")
    save(editor, "/tools/notes/purge", name="wipe")
    assert served("lead")["description"] == "Finds notes. Then use wipe."
    assert served("reader")["description"] == "Finds notes."
    assert "which reader cannot see" in words(editor.get(f"{URL}?role=reader"))
    assert [it["data-key"] for it in elements(editor.get("/tool-suggestions/?q=wip"), "li")] == ["notes/purge"]


def test_save_and_publish_takes_only_this_tool_and_sends_a_widening_to_review(editor):
    put("tools", "notes/purge", title="Not ready")
    assert "published as release 2" in words(save(editor, URL, title="Ready", publish="1"))
    assert [it.policy.title for it in live_snapshot().tools.values()] == ["Ready", None]
    page = save(editor, "/tools/notes/purge", effect="read", publish="1")
    assert page.redirect_chain[-1][0] == "/publish/"
    assert (stored("notes/purge")["effect"], live_snapshot().tools["notes/purge"].effect) == ("read", "destructive")


def test_two_people_who_change_the_same_text_see_both_and_lose_nothing_else(editor):
    other, mine = signed_in("editor", "bo"), opened(editor, URL)
    save(other, URL, description="Theirs.", title="Their title")
    page = editor.post(URL, mine | {"description": "Mine.", "use_when": "Always."})
    assert (page.status_code, marked(page)) == (422, ["description"])
    assert "bo changed description" in words(page) and "Theirs." in words(page)
    assert stored("notes/find") == {"title": "Their title", "description": "Theirs."}
    editor.post(URL, form_of(page))
    assert stored("notes/find") == {"title": "Their title", "description": "Mine.", "use_when": "Always."}


@pytest.mark.django_db(transaction=True)
def test_saves_of_different_controls_at_the_same_moment_all_hold(editor, server):
    controls = ["title", "use_when", "avoid_when", "parameters-query-description", "parameters-owner-description"]
    form = opened(editor, URL)
    cookies = {name: morsel.value for name, morsel in editor.cookies.items()}

    def send(index):
        data = form | {controls[index]: f"Edit {index}."}
        return httpx2.post(server.url + URL, data=data, cookies=cookies, trust_env=False, timeout=60).status_code

    assert at_once(len(controls), send) == [302] * len(controls)
    assert [opened(editor, URL)[name] for name in controls] == [f"Edit {index}." for index in range(len(controls))]


@pytest.mark.parametrize("name", ["a/../b", "?x#y %2F", MARKUP])
def test_any_name_that_an_upstream_chooses_opens_and_stays_text(editor, name):
    add_catalog("odd", [tool(name, "read", MARKUP, **{MARKUP: "string"})])
    matrix = editor.get("/tools/?upstream=odd")
    [url] = [it["href"] for it in elements(matrix, "a") if "data-open" in it]
    page = save(editor, url, title=MARKUP)
    assert stored(f"odd/{name}") == {"title": MARKUP}
    assert not elements(matrix, "img") and not elements(page, "img")


def test_a_viewer_can_look_but_neither_save_nor_try(editor):
    viewer = signed_in("viewer")
    assert "You can look, but not edit" in words(viewer.get(URL))
    assert viewer.post(URL, {"title": "x"}).status_code == 403
    assert viewer.post("/tool-trial/notes/find", {"role": "lead"}).status_code == 403


@pytest.mark.django_db(transaction=True)
def test_trying_a_tool_runs_the_real_pipeline_on_the_draft_or_the_release(published):
    editor = signed_in("editor")

    def attempt(name, arguments, role="lead", policy="draft"):
        sent = {"arguments": arguments, "role": role, "policy": policy}
        return words(editor.post(f"/tool-trial/notes/{name}", sent, headers=HTMX))

    put("tools", "notes/echo", parameters={"text": {"value": "fixed"}})
    assert "Added by Toolweir" in attempt("echo", "")
    assert "typed" in attempt("echo", '{"text": "typed"}', policy="live")
    assert "not JSON" in attempt("echo", "{")
    assert "does not see" in attempt("write_note", "{}", role="reader")
    attempt("write_note", '{"text": 5}')
    attempt("delete_note", '{"id": 1}')
    assert published.calls == [("echo", {"text": "fixed"}), ("echo", {"text": "typed"})]
    outcomes = list(Call.objects.order_by("id").values_list("outcome", flat=True))
    assert outcomes[:3] == ["ok", "ok", "invalid_arguments"] and outcomes[3] != "ok"

import pytest

from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.tools.preview import preview_surface
from tests.support.editing import HTMX, opened, stored
from tests.support.pages import elements, query_count, signed_in, values, words
from tests.support.policy import add_catalog, add_shared_catalogs, publish, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db


@pytest.fixture
def editor():
    find = tool("find", "read", "Looks through the archive, folder by folder, for the given words.", query="string")
    add_catalog("notes", [find, tool("add", "write"), tool("purge", "destructive")])
    add_catalog("wiki", [tool("read"), tool("vague", None)])
    put("roles", "reader", allow=["*:read"])
    put("scenes", "tidy", tools=["notes/p*"])
    publish()
    return signed_in("editor")


def listed(client, query=""):
    return [it["title"] for it in elements(client.get(f"/tools/?{query}"), "a") if "data-open" in it]


def held(role):
    return list(preview_surface(role, draft=True).by_key)


def test_each_filter_and_order_has_an_address(editor):
    put("tools", "notes/add", tags=["daily"])
    for query, keys in {
        "q=ARCHIVE+notes": ["notes/find"],
        "upstream=wiki&effect=read": ["wiki/read"],
        "state=unclassified": ["wiki/vague"],
        "state=gated": ["notes/purge", "wiki/vague"],
        "state=unpublished": ["notes/add"],
        "tag=daily": ["notes/add"],
        "role=reader&sort=-tokens": ["notes/find", "wiki/read"],
        "role=reader&sort=-name": ["wiki/read", "notes/find"],
        "scene=tidy": ["notes/purge"],
        "role=nobody&sort=sideways&page=x": [],
    }.items():
        assert listed(editor, query) == keys, query


def test_a_cell_makes_an_exception_and_takes_it_back_and_the_totals_follow(editor):
    assert f"2 tools {preview_surface('reader').tokens} tokens" in words(editor.get("/tools/"))
    cell = editor.post("/tool-access/notes/add?role=reader&grant=1", headers=HTMX)
    assert f"3 tools {preview_surface('reader', draft=True).tokens} tokens" in words(cell)
    assert elements(cell, "button")[0]["aria-pressed"] == "true"
    editor.post("/tool-access/wiki/read?role=reader&grant=0", headers=HTMX)
    assert held("reader") == ["notes/add", "notes/find"]
    editor.post("/tool-access/notes/add?role=reader&grant=0", headers=HTMX)
    editor.post("/tool-access/wiki/read?role=reader&grant=1", headers=HTMX)
    assert stored("reader", "roles") == {"allow": ["*:read"]}


def test_a_cell_that_cannot_be_granted_says_why(editor):
    add_catalog("odd", [tool("*", "write"), tool("other", "write")])
    put("tools", "notes/add", permission="notes:author")
    for key, reason in {"notes/add": "needs the permission notes:author", "odd/*": "may match other tools"}.items():
        refusal = editor.post(f"/tool-access/{key}?role=reader&grant=1", headers=HTMX)
        assert refusal.status_code == 409 and reason in words(refusal)
    assert stored("reader", "roles") == {"allow": ["*:read"]}


def test_each_bulk_edit_changes_the_ticked_tools_only(editor):
    def apply(action, value=""):
        sent = {"key": ["notes/add", "wiki/vague"], "action": action, f"value-{action}": value}
        assert "done for 2 tools" in words(editor.post("/tool-bulk/", sent, follow=True))

    apply("grant", "reader")
    assert held("reader") == ["notes/add", "notes/find", "wiki/read", "wiki/vague"]
    for edit in [("remove", "reader"), ("effect", "write"), ("tag", "a, b"), ("untag", "a"), ("cap", "2,000")]:
        apply(*edit)
    for edit in [("permission", "team:edit"), ("hide",), ("scene", "tidy")]:
        apply(*edit)
    expected = {"tags": ["b"], "effect": "write", "permission": "team:edit", "max_result_tokens": 2000}
    assert stored("notes/add") == stored("wiki/vague") == expected | {"hidden": True}
    apply("show")
    assert stored("notes/add") == expected
    assert list(draft_snapshot().texts("tools")) == ["notes/add", "wiki/vague"]
    assert stored("tidy", "scenes")["tools"] == ["notes/p*", "notes/add", "wiki/vague"]


def test_an_edit_of_all_that_match_never_reaches_a_tool_that_was_not_counted(editor):
    def hide(page):
        sent = {"scope": "matching", "fingerprint": values(page, "fingerprint"), "action": "hide"}
        return editor.post("/tool-bulk/?effect=read", sent, headers=HTMX)

    stale = editor.get("/tools/?effect=read")
    put("tools", "wiki/vague", effect="read")
    assert (hide(stale).status_code, listed(editor, "state=hidden")) == (409, [])
    assert hide(editor.get("/tools/?effect=read"))["HX-Redirect"] == "/tools/?effect=read"
    assert listed(editor, "state=hidden") == ["notes/find", "wiki/read", "wiki/vague"]


def test_a_bad_bulk_edit_changes_nothing(editor):
    for sent in [
        {"action": "permission", "value-permission": "two words"},
        {"action": "cap", "value-cap": "lots"},
        {"action": "tag", "value-tag": "\x00"},
        {"action": "grant", "value-grant": "nobody\x00"},
        {"action": "explode"},
        {"action": "hide", "key": ["notes/add", "notes/gone"]},
    ]:
        assert editor.post("/tool-bulk/", {"key": "notes/add", **sent}, headers=HTMX).status_code in {400, 404}, sent
    assert not draft_snapshot().texts("tools")


def test_a_viewer_sees_the_matrix_and_cannot_change_it(editor):
    viewer = signed_in("viewer")
    assert len(listed(viewer)) == 5 and not values(viewer.get("/tools/"), "key")
    assert viewer.post("/tool-bulk/", {"key": "notes/add", "action": "hide"}).status_code == 403
    assert viewer.post("/tool-access/notes/add?role=reader&grant=1").status_code == 403


def test_with_every_public_catalog_the_pages_make_no_more_queries(editor):
    pages = ["/tools/", "/tools/notes/find", "/preview/", "/roles/", "/roles/reader/", "/scenes/", "/scenes/tidy/"]
    few = [query_count(editor, url) for url in pages]
    add_shared_catalogs()
    put("roles", "lead", allow=["*"])
    publish()
    assert len(draft_snapshot().tools) > 300
    assert [query_count(editor, url) for url in pages] == few

    for upstream in draft_snapshot().upstreams:
        tools = [it for it in draft_snapshot().tools.values() if it.upstream == upstream]
        largest = max(tools, key=lambda it: len(str(it.original)))
        url = f"/tools/{largest.key}"
        assert (editor.post(url, opened(editor, url)).status_code, stored(largest.key)) == (302, {})

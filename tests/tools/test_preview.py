import re

import pytest

from registry.selectors.tools.preview import preview_surface
from tests.support.clients import RawClient
from tests.support.pages import MARKUP, elements, signed_in, words
from tests.support.policy import add_catalog, add_shared_catalogs, key_for, publish, put
from tests.support.upstreams.fake import tool


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


@pytest.fixture
def policy(db):
    add_catalog("notes", [tool("find", "read", MARKUP, **{MARKUP: "string"}), tool("get"), tool("wipe", "destructive")])
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"])
    put("scenes", "lookup", tools=["notes/get"])
    publish()


def names(viewer, query):
    return [it["name"] for it in viewer.get(f"/preview/tools.json?{query}").json()["tools"]]


def test_the_download_is_what_a_client_is_served(published, server):
    put("tools", "notes/echo", description="Only in the draft.")
    download = signed_in("viewer").get("/preview/tools.json?role=reader&source=live")
    assert download.json()["tools"] == RawClient(f"{server.url}/mcp", key_for("reader")).tools()
    assert "tools-reader-live.json" in download["Content-Disposition"]


def test_role_scene_and_source_come_from_the_address(viewer, policy):
    put("tools", "notes/find", hidden=True)
    assert names(viewer, "role=reader") == ["notes_get"]
    assert names(viewer, "role=reader&source=live") == ["notes_find", "notes_get"]
    assert names(viewer, "role=lead&source=live&scene=lookup") == ["notes_get"]
    assert "notes_find" not in words(viewer.get("/preview/?role=reader"))


@pytest.mark.parametrize("view", ["", "&view=json", "&order=tokens"])
def test_each_view_shows_the_figures_and_keeps_text_as_text(viewer, policy, view):
    page, seen = viewer.get(f"/preview/?role=reader{view}"), preview_surface("reader")
    assert f"Tokens, whole{seen.tokens}" in words(page)
    assert f"Tokens, core{seen.core_tokens}" in words(page)
    assert MARKUP in words(page)
    assert "notes_wipe" not in words(page)
    assert not elements(page, "img")


def test_two_roles_are_compared_by_tools_and_by_wording(viewer, policy):
    put("tools", "notes/get", confused_with=["notes/wipe"])
    page = words(viewer.get("/preview/?role=reader&compare=lead"))
    assert "3 tools, 1 only here" in page
    assert "1 tool is the same in both" in page
    assert "Do not confuse with: notes_wipe" in page


def test_a_role_that_is_not_live_points_to_the_draft(viewer, policy):
    put("roles", "fresh", allow=["*"])
    assert "Look in the draft" in words(viewer.get("/preview/?role=fresh&source=live"))
    assert viewer.get("/preview/tools.json?role=fresh&source=live").status_code == 404


def test_with_no_roles_it_says_what_to_do(viewer):
    assert "Create a role first" in words(viewer.get("/preview/"))


def test_the_real_catalogs_show_client_limits_and_what_pruning_saves(viewer):
    add_shared_catalogs()
    put("roles", "lead", allow=["*"])
    put("roles", "notion", allow=["notion:*"])
    assert "VS Code takes 128 tools" in words(viewer.get("/preview/?role=lead"))
    saved = re.search(r"Tokens saved([\d,]+)", words(viewer.get("/preview/?role=notion")))[1]
    assert 11_000 < int(saved.replace(",", "")) < 13_500


@pytest.mark.parametrize("query", ["role=seeker", "role=reader&compare=seeker"])
def test_the_built_in_tools_link_to_no_upstream(viewer, policy, query):
    put("roles", "seeker", allow=["*"], discovery="search")
    page = viewer.get(f"/preview/?{query}")
    assert "toolweir built in" in words(page)
    assert "/upstreams/toolweir/" not in page.text

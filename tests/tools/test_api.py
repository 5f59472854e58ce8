import pytest

pytestmark = pytest.mark.usefixtures("catalog")
ECHO = "tools/notes/echo/"


def served(api, query="role=reader"):
    return {tool["name"]: tool for tool in api.get(f"preview/?{query}")["tools"]}


def test_an_edit_is_reviewed_published_and_rolled_back(api):
    before = api.get(ECHO)
    after = api.patch(ECHO, {"description": "Echoes."})
    assert (after["served"]["description"], after["unpublished"]) == ("Echoes.", True)
    assert after["tokens"] < before["tokens"]
    assert after["original"] == before["original"]
    assert served(api)["notes_echo"] == before["served"]
    assert served(api, "role=reader&draft=true")["notes_echo"] == after["served"]

    diff = api.get("draft/")
    assert [(it["key"], it["changed_fields"]) for it in diff["changes"]] == [("notes/echo", ["description"])]
    assert [role["changed"] for role in diff["roles"]] == [["notes/echo"]] * 2
    release = api.post("releases/", {"digest": diff["digest"], "note": "Shorter"}, 201)
    assert (release["number"], release["live"], release["author"]) == (2, True, api.user.username)
    assert api.get("releases/2/diff/")["changes"] == diff["changes"]
    assert served(api)["notes_echo"] == after["served"]

    api.post("releases/1/rollback/", {"digest": "stale"}, 409)
    assert api.post("releases/1/rollback/", {"digest": api.get("releases/1/rollback/")["digest"]})["restores"] == 1
    assert served(api)["notes_echo"] == before["served"]


def test_publishing_needs_the_digest_of_the_present_draft(api):
    api.patch(ECHO, {"title": "One"})
    digest = api.get("draft/")["digest"]
    api.patch(ECHO, {"title": "Two"})
    assert "digest" in api.post("releases/", {}, 400)["fields"]
    api.post("releases/", {"digest": digest}, 409)
    assert api.column("releases/", "number") == [1]


def test_a_blocker_is_shown_and_stops_publishing(api):
    api.patch("roles/lead/", {"max_tools": 2})
    diff = api.get("draft/")
    assert diff["blockers"][0] in api.post("releases/", {"digest": diff["digest"]}, 409)["detail"]


def test_chosen_entries_are_published_unless_they_widen_access(api):
    api.patch(ECHO, {"title": "Echo"})
    api.post("roles/reader/access/", {"tools": ["notes/write_note"], "granted": True}, 204)
    assert api.get("tools/notes/write_note/")["roles"] == ["lead", "reader"]
    role, tool = {"section": "roles", "key": "reader"}, {"section": "tools", "key": "notes/echo"}
    assert api.get("draft/")["widenings"][0] in api.post("draft/publish/", {"entries": [role]}, 409)["detail"]
    api.post("draft/publish/", {"entries": [tool]}, 201)
    assert "roles: reader" in api.post("draft/discard/", {"entries": [role | {"section": "role"}]}, 404)["detail"]
    assert api.post("draft/discard/", {"entries": [role]})["changes"] == []
    assert served(api)["notes_echo"]["title"] == "Echo"


def test_patch_merges_put_replaces_and_delete_resets(api):
    api.patch(ECHO, {"title": "Echo", "tags": ["a"], "parameters": {"text": {"value": "fixed"}}})
    overrides = api.patch(ECHO, {"title": None, "parameters": {"text": {"description": "What."}}})["overrides"]
    assert overrides == {"tags": ["a"], "parameters": {"text": {"description": "What.", "value": "fixed"}}}
    assert api.patch(ECHO, {"parameters": {"text": None}})["overrides"] == {"tags": ["a"]}
    assert api.put(ECHO, {"name": "say"})["overrides"] == {"name": "say"}
    api.delete(ECHO, expect=204)
    assert api.get(ECHO)["name"] == "notes_echo"


@pytest.mark.parametrize("method", ["put", "patch"])
def test_with_a_base_two_editors_lose_nothing(api, api_as, method):
    api_as("editor").patch(ECHO, {"title": "Theirs"})
    save = getattr(api, method)
    assert save(ECHO, {"use_when": "Mine", "base": {}})["overrides"] == {"title": "Theirs", "use_when": "Mine"}
    assert save(ECHO, {"title": "Mine", "base": {}}, 409)["theirs"] == {"title": "Theirs"}
    assert api.get(ECHO)["overrides"]["title"] == "Theirs"


def test_a_mistake_names_the_field_and_the_nearest(api):
    assert "'description'" in api.patch(ECHO, {"descripton": None}, 400)["fields"]["descripton"]
    assert "'text'" in api.patch(ECHO, {"parameters": {"txt": {"value": 1}}}, 400)["fields"]["parameters.txt"]
    assert "base.titel" in api.patch(ECHO, {"base": {"titel": "x"}}, 400)["fields"]
    assert "'notes/echo'" in api.get("tools/notes/eco/", expect=404)["detail"]
    assert "'reader'" in api.get("preview/?role=reeder", expect=404)["detail"]
    assert "role" in api.get("preview/", expect=400)["fields"]


def test_a_bulk_edit_changes_all_or_none(api):
    api.patch("tools/", {"tools": ["notes/echo", "notes/absent"], "overrides": {"hidden": True}}, 404)
    assert api.column("tools/?hidden=true", "key") == []
    api.patch("tools/", {"tools": ["notes/echo", "notes/big"], "overrides": {"hidden": True}}, 204)
    assert api.column("tools/?hidden=true", "roles") == [[], []]


def test_tools_are_searched_by_their_words(api):
    assert api.column("tools/?q=NOTE+good", "key") == ["notes/delete_note"]


def test_a_role_can_be_sent_back_as_it_was_read(api):
    read = api.post("roles/", {"name": "writer", "allow": ["*:write"]}, 201)
    assert read["tool_count"] == 2
    api.patch("roles/writer/", {"description": "Theirs"})
    saved = api.put("roles/writer/", read | {"allow": ["*"], "base": read})
    assert (saved["tool_count"], saved["description"]) == (9, "Theirs")
    assert "name" in api.put("roles/writer/", read | {"name": "other"}, 400)["fields"]
    assert "name" in api.post("roles/", {"name": "writer"}, 400)["fields"]
    api.delete("roles/writer/", expect=204)
    api.patch("roles/writer/", {}, 404)


def test_a_scene_narrows_the_preview(api):
    assert api.post("scenes/", {"name": "small", "tools": ["notes/echo", "notes/drop"]})["tool_count"] == 2
    preview = api.get("preview/?role=reader&scene=small&draft=true")
    assert list(preview["by_tool"]) == [tool["name"] for tool in preview["tools"]] == ["notes_echo"]
    assert [(share["upstream"], share["tools"]) for share in preview["by_upstream"]] == [("notes", 1)]
    assert 0 < preview["core_tokens"] < preview["tokens"]


def test_the_preview_warns_of_a_clients_limit(api):
    api.patch(ECHO, {"name": "e" * 60})
    assert [it["client"] for it in api.get("preview/?role=reader&draft=1")["warnings"]] == ["Cursor"]

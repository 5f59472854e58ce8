import json

import pytest

from registry.selectors.releases.draft import draft_snapshot
from registry.services.upstreams.editing import save_upstream
from registry.services.upstreams.listings import record_health
from registry.upstreams.protocol import Unavailable
from tests.support.policy import OPERATOR
from tests.support.upstreams.fake import stdio_command, tool


def test_an_upstream_is_added_and_synced_and_its_secret_is_never_shown(api, upstream):
    made = api.post("upstreams/", {"name": "notes", "url": upstream.url, "headers": {"X-Key": "sample-secret"}}, 201)
    assert (made["health"], made["kind"], made["tool_count"]) == ("up", "url", 9)
    upstream.headers.clear()
    assert api.put("upstreams/notes/", made | {"prefix": "n_"})["prefix"] == "n_"
    assert "sample-secret" in str([dict(headers) for headers in upstream.headers])
    for address in ("upstreams/", "draft/", "audit/"):
        assert "sample-secret" not in api.send("get", address).text
    api.delete("upstreams/notes/", expect=204)
    assert api.column("tools/", "key") == []


def test_a_command_is_neither_shown_nor_set_and_survives_an_edit(api):
    command = stdio_command()
    assert "on the server" in api.post("upstreams/", {"name": "local", "command": command}, 403)["detail"]
    save_upstream(actor=OPERATOR, name="local", body={"command": command}, create=True)
    read = api.get("upstreams/local/")
    assert not {"command", "env", "cwd"} & set(read)
    api.patch("upstreams/local/", {"command": [*command, "--other"]}, 403)
    assert api.put("upstreams/local/", read | {"timeout": 5, "base": read})["timeout"] == 5
    assert list(draft_snapshot().upstreams["local"].command) == command


def test_a_failed_sync_is_reported_and_keeps_the_tools(api, upstream):
    api.post("upstreams/", {"name": "notes", "url": upstream.url})
    upstream.intercept = lambda request: (503, {}, b"")
    report = api.post("upstreams/notes/sync/")
    assert report["error"]
    assert report["tools"] == 9
    assert api.column("upstreams/?health=down", "name") == ["notes"]


def test_only_admins_read_the_detail_of_a_failure(api, api_as, catalog):
    record_health(name="notes", error=Unavailable("It is down.", detail="Its last output."))
    editor = api_as("editor")
    assert api.column("upstreams/", "error_detail") == ["Its last output."]
    assert editor.column("upstreams/", "error_detail") == [""]
    assert editor.column("upstreams/?error_detail=Its+last+output.", "name") == []
    assert editor.post("upstreams/notes/sync/")["error_detail"] == ""


def test_changes_wait_in_the_inbox_until_accepted_or_dismissed(api, upstream):
    upstream.tools = [tool("find")]
    api.post("upstreams/", {"name": "notes", "url": upstream.url})
    upstream.tools = [tool("find", description="Reworded."), tool("extra")]
    assert api.post("upstreams/notes/sync/")["waiting"] == 2
    change = api.get("changes/notes/find/")
    assert (change["change"], change["pinned"], change["offered"]) == ("wording", tool("find"), upstream.tools[0])
    api.post("changes/accept/", {"changes": {"notes/find": "stale"}}, 409)
    api.post("changes/accept/", {"changes": {"notes/find": change["digest"]}}, 204)
    api.post("changes/dismiss/", {"changes": {"notes/extra": None}}, 204)
    assert api.column("tools/", "original") == upstream.tools[:1]
    assert (api.column("changes/", "key"), api.column("changes/?dismissed=true", "key")) == ([], ["notes/extra"])


def test_a_tool_that_is_set_aside_for_a_line_break_in_its_name_has_its_address(api, upstream):
    upstream.tools = [tool("find"), tool("a\nb")]
    api.post("upstreams/", {"name": "notes", "url": upstream.url})
    assert api.get("changes/")["results"] == [api.get("changes/notes/a%0Ab/")]


def test_a_catalog_is_uploaded_and_its_suggested_effects_accepted(api):
    saved = json.dumps({"tools": [tool("list_files", None), tool("dir/delete file", None)]}).encode("utf-16")
    assert api.put("upstreams/files/catalog/", saved)["tools"] == 2
    assert api.get("tools/files/dir/delete%20file/")["unclassified"]
    suggested = {row["key"]: row["suggested_effect"] for row in api.get("tools/?unclassified=true")["results"]}
    assert api.post("upstreams/files/classify/")["effects"] == suggested
    assert api.get("tools/files/list_files/")["effect"] == "read"
    assert api.get("upstreams/files/")["unclassified"] == 0


def test_a_catalog_is_never_a_path_and_never_replaces_a_server(api, upstream):
    assert "catalog" in api.post("upstreams/", {"name": "files", "catalog": "tools.json"}, 400)["fields"]
    api.post("upstreams/", {"name": "notes", "url": upstream.url})
    api.put("upstreams/notes/catalog/", [], 409)


@pytest.mark.django_db(transaction=True)
@pytest.mark.both_databases
def test_trying_a_tool_calls_the_draft_and_is_logged(api, published):
    api.patch("tools/notes/echo/", {"parameters": {"text": {"value": "fixed"}}})
    call = api.post("tools/notes/echo/try/", {"role": "reader"})
    assert (call["outcome"], call["supplied"], call["release"]) == ("ok", {"text": "fixed"}, None)
    assert published.calls == [("echo", {"text": "fixed"})]
    assert api.get(f"calls/?session={call['session']}")["results"] == [call]
    api.post("tools/notes/write_note/try/", {"role": "reader"}, 409)
    for arguments in ({"text": "\0\ud800"}, {"\ud800\0": 10**40}):
        assert (
            api.post("tools/notes/write_note/try/", {"role": "lead", "arguments": arguments})["arguments"] == arguments
        )


def test_isolation_is_set_for_each_agent_or_session_and_filtered_on(api, upstream):
    for name, isolated in (("agents", True), ("sessions", "session"), ("shared", False)):
        assert (
            api.post("upstreams/", {"name": name, "url": upstream.url, "isolated": isolated}, 201)["isolated"]
            == isolated
        )
    assert api.column("upstreams/?isolated=true", "name") == ["agents", "sessions"]
    assert api.column("upstreams/?isolated=false", "name") == ["shared"]
    assert "session" in json.dumps(api.patch("upstreams/shared/", {"isolated": "chat"}, 400))

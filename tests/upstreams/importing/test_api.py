import json

from registry.selectors.releases.draft import draft_snapshot
from tests.support.upstreams.protected import Protected

ADDRESS = "upstreams/-/import/"


def test_variables_come_from_the_request_and_never_from_our_environment(api, upstream, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "the operator's")
    body = {"settings": json.dumps({"mcpServers": {"notes": {"url": upstream.url, "headers": {"X": "${TEAM_KEY}"}}}})}

    (checked,) = api.post(ADDRESS, body | {"check": True})["servers"]
    (failed,) = api.post(ADDRESS, body)["servers"]
    assert (checked["status"], checked["needs"], failed["status"]) == ("ready", ["TEAM_KEY"], "failed")
    assert upstream.headers == []

    (connected,) = api.post(ADDRESS, body | {"values": {"TEAM_KEY": "given"}, "only": ["notes"]})["servers"]
    assert (connected["status"], connected["tools"]) == ("connected", len(upstream.tools))
    assert upstream.headers[-1]["x"] == "given"
    assert "Did you mean 'notes'" in json.dumps(api.post(ADDRESS, body | {"only": ["ntoes"]}, 400))


def test_the_address_rules_apply_and_commands_are_left_out(api, upstream, settings):
    settings.LISTENS_ON_LOOPBACK = False
    text = json.dumps({"mcpServers": {"notes": {"url": upstream.url}, "local": {"command": "cat"}}})
    assert [server["status"] for server in api.post(ADDRESS, {"settings": text})["servers"]] == ["failed", "skipped"]
    assert (upstream.headers, draft_snapshot().upstreams) == ([], {})


def test_a_server_behind_mcp_remote_that_wants_a_sign_in_is_added_with_the_link_to_do_so(api, upstream):
    text = json.dumps({"mcpServers": {"notes": {"command": "npx", "args": ["mcp-remote", upstream.url]}}})
    with Protected(upstream):
        (added,) = api.post(ADDRESS, {"settings": text})["servers"]
    assert (added["status"], added["connect_url"].endswith("/me/connections/notes/")) == ("added", True)
    assert draft_snapshot().upstreams["notes"].credential == "personal_oauth"

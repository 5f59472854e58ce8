import pytest

from tests.support.clients import outcome_of, text_of
from tests.support.pages import words
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.records import client_of
from tests.support.upstreams.fake import tool


@pytest.fixture
def git(server, upstream):
    upstream.tools = [tool("by_login", "read", login="string"), tool("by_number", "read", uid="integer")]
    connect("git", upstream, prefix="")
    connect("wiki", upstream)
    put("roles", "lead", allow=["*"])
    return upstream


def test_identity_is_who_the_person_is_in_that_upstream_and_is_never_guessed(server, git, api):
    put("tools", "git/by_login", parameters={"login": {"from_caller": "identity"}})
    put("tools", "git/by_number", parameters={"uid": {"from_caller": "identity"}})
    publish()
    agent = server.client(key_for("lead", username=person(None, "sample-alice").username))

    def known_as(upstream, handle):
        api.post("users/sample-alice/identities/", {"upstream": upstream, "handle": handle})

    known_as("wiki", "another")
    for caller in (agent, server.client(key_for("lead"))):
        assert "needs the identity in git" in text_of(caller.call("by_login"))
    known_as("git", "alice")
    assert [outcome_of(agent.call("by_login", login="bob")), outcome_of(agent.call("by_number"))] == ["ok", "blocked"]
    known_as("git", "7")
    agent.call("by_number")
    assert git.calls == [("by_login", {"login": "alice"}), ("by_number", {"uid": 7})]


@pytest.mark.parametrize(("field", "warned"), [("id", True), ("identity", False)])
def test_our_own_number_is_warned_of_in_the_editor_the_review_and_lint(git, api, field, warned):
    put("tools", "git/by_number", parameters={"uid": {"from_caller": field}})
    editor = words(client_of(api.user).get("/tools/git/by_number"))
    for shown in (editor, api.get("draft/")["warnings"], api.get("lint/")):
        assert ("may be someone else's" in str(shown)) == warned

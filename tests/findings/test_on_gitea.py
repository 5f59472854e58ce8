import itertools
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from registry.models import Session
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.upstreams.gitea import gitea


def answer(result):
    assert not result.get("isError"), result
    return json.loads(result["content"][0]["text"])


def closed_issues(count):
    """A repository whose issues were closed by its owner and, every third, by a colleague."""
    owner, colleague = gitea().user(), gitea().user()
    owner.api.post("user/repos", json={"name": "sample"}).raise_for_status()
    repo = f"repos/{owner.name}/sample"
    owner.api.put(f"{repo}/collaborators/{colleague.name}", json={"permission": "write"}).raise_for_status()
    for number in range(1, count + 1):
        owner.api.post(f"{repo}/issues", json={"title": f"Sample issue {number}"}).raise_for_status()
        closer = owner if number % 3 else colleague
        closer.api.patch(f"{repo}/issues/{number}", json={"state": "closed"}).raise_for_status()
    return owner


def the_long_way(agent, repo, since):
    me = answer(agent.call("gitea_userGetCurrent"))["login"]
    for page in itertools.count(1):
        issues = answer(agent.call("gitea_issueListIssues", **repo, state="closed", limit=50, page=page))
        for issue in (issue for issue in issues if datetime.fromisoformat(issue["closed_at"]) >= since):
            events = answer(agent.call("gitea_issueGetCommentsAndTimeline", **repo, index=issue["number"]))
            if [event["user"]["login"] for event in events if event["type"] == "close"][-1] == me:
                yield issue["number"]
        if len(issues) < 50:
            return


def the_short_way(agent, repo, since):
    asked = {"state": "closed", "closed_by": "me", "closed_since": since.isoformat()}
    found = answer(agent.call("gitea_issueListIssues", **repo, **asked))
    assert found["complete"]
    return [issue["number"] for issue in found["rows"]]


@pytest.mark.parametrize("count", [30, 105], ids=["one page", "three pages"])
def test_which_issues_did_i_close_last_week(server, api, count):
    owner = closed_issues(count)
    connect("gitea", openapi=gitea().document_url, base_url=gitea().base_url, auth={"bearer": owner.token})
    put("roles", "reader", allow=["*:read"])
    publish()
    key = key_for("reader", username=person(None, "sample-kim").username)
    api.post("users/sample-kim/identities/", {"upstream": "gitea", "handle": owner.name})

    def ask(way):
        agent, started = server.client(key, headers={"X-Toolweir-Session": way.__name__}), time.perf_counter()
        numbers = sorted(way(agent, {"owner": owner.name, "repo": "sample"}, datetime.now(UTC) - timedelta(days=7)))
        session, seconds = Session.objects.get(label=way.__name__), time.perf_counter() - started
        print(f"{count} issues, {session}: {session.call_count} calls, {session.result_tokens} tokens, {seconds:.1f} s")
        assert numbers == [number for number in range(1, count + 1) if number % 3]
        return session

    before = ask(the_long_way)
    api.post("findings/analyze/")
    (found,) = api.get("findings/?kind=n_plus_one")["results"]
    assert found["tools"] == ["gitea_issueListIssues", "gitea_issueGetCommentsAndTimeline"]
    assert found["evidence"]["join_field"] == "number" and "closed_by" in found["evidence"]["missing_fields"]
    (oversized,) = api.get("findings/?kind=oversized_result")["results"]
    for finding in (found, oversized):
        api.post(f"findings/{finding['id']}/fix/")
    publish()
    after = ask(the_short_way)
    assert before.call_count > 30 and after.call_count == 1
    assert after.result_tokens < before.result_tokens / 5

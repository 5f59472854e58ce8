import pytest

from registry.services.identity.accounts import create_api_token
from tests.support.api import Api
from tests.support.clients import outcome_of, text_of
from tests.support.pages import query_count
from tests.support.policy import OPERATOR, key_for, person, publish, put


@pytest.fixture
def owner(transactional_db):
    return person("reviewer", "sample-owner")


@pytest.fixture
def agent(server, published, owner):
    return server.client(key_for("lead", "bot", username=owner.username))


def ask(agent, **arguments):
    return agent.call("notes_delete_note", **arguments)["_meta"]["toolweir/approval"]


@pytest.mark.both_databases
def test_requests_are_decided_and_filtered_by_what_came_of_them(agent, api_as, owner):
    api, viewer = api_as("reviewer"), api_as("viewer")
    agent.call("notes_echo", text="first")
    ran, refused, waiting = ask(agent, id=1), ask(agent, id=2), ask(agent, id=3, password="planted-password")
    assert api.column("approvals/?status=pending", "id") == [waiting, refused, ran]

    own = Api(create_api_token(actor=OPERATOR, user=owner))
    assert "your own agent" in own.post(f"approvals/{ran}/approve/", expect=403)["detail"]
    assert "reason" in api.post(f"approvals/{ran}/approve/", {"reason": "x" * 2001}, 400)["fields"]
    assert api.post(f"approvals/{ran}/approve/")["status"] == "approved"
    assert "no longer waiting" in api.post(f"approvals/{ran}/approve/", expect=409)["detail"]
    assert outcome_of(agent.call("notes_delete_note", id=1)) == "ok"
    api.post(f"approvals/{refused}/reject/", {"reason": "Keep it.\0\ud800"})
    assert "Keep it." in text_of(agent.call("notes_delete_note", id=2))

    done = viewer.get(f"approvals/{ran}/")
    assert (done["status"], done["outcome"], done["user"], done["arguments"]) == (
        "used",
        "ok",
        "sample-owner",
        {"id": 1},
    )
    assert [(it["user"], it["approves"]) for it in done["verdicts"]] == [(api.user.username, True)]
    assert viewer.get("approvals/?outcome=ok")["results"] == [done]
    for query, found in {
        "status=rejected": [refused],
        f"decided_by={api.user.username}": [refused, ran],
        "user=sample-owner&agent=bot&arguments=password": [waiting],
        "q=delete+nobody": [],
    }.items():
        assert viewer.column(f"approvals/?{query}", "id") == found

    review = api.get(f"approvals/{waiting}/review/")
    assert (review["arguments"]["password"], review["cannot_approve"]) == ("planted-password", "")
    assert review["approvers"] == [api.user.username]
    assert viewer.get(f"calls/{review['lead_up'][0]}/")["tool"] == "notes_echo"
    assert "planted" not in str([viewer.get(f"approvals/{waiting}/review/"), api.get("approvals/")])
    assert query_count(api.client, "/api/v1/approvals/") == query_count(api.client, "/api/v1/approvals/?outcome=ok")


def test_an_admin_puts_people_in_the_groups_that_gates_name(api, catalog):
    person("reviewer", "sample-owner")
    edit = {"groups": ["reviewer", "finance"]}
    assert "no group" in api.patch("users/sample-owner/", edit, 400)["fields"]["groups"]
    put("tools", "notes/delete_note", confirm={"reviewers": "finance"})
    publish()
    api.patch("users/sample-owner/", edit)
    assert api.column("users/?groups=finance", "username") == ["sample-owner"]
    assert api.get("groups/?built_in=false")["results"] == [
        {"name": "finance", "built_in": False, "members": ["sample-owner"]}
    ]
    api.get("users/?groups=finanse", expect=400)

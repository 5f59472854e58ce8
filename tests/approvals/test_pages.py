from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import Approval, Call
from registry.services.identity.agents import block
from tests.support.clients import outcome_of, text_of
from tests.support.pages import MARKUP, elements, query_count, signed_in, values, words
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.records import client_of


@pytest.fixture
def owner(transactional_db):
    return person("reviewer", "sample-owner")


@pytest.fixture
def agent(server, published, owner):
    return server.client(key_for("lead", "bot", username=owner.username))


@pytest.fixture
def reviewer(transactional_db):
    return signed_in("reviewer", "sample-rita")


def ask(agent, **arguments):
    """The address of the request."""
    return f"/approvals/{agent.call('notes_delete_note', **arguments)['_meta']['toolweir/approval']}/"


def decide(client, address, decision, reason=""):
    return client.post(address, {"decision": decision, "reason": reason}, follow=True)


def links(response):
    return [link["href"] for link in elements(response, "a")]


def test_a_tool_that_has_only_a_name_and_a_schema_can_be_decided(server, upstream, reviewer):
    upstream.tools = [{"name": "delete_note", "inputSchema": {"type": "object"}}]
    connect("notes", upstream)
    put("roles", "lead", allow=["*"])
    put("tools", "notes/delete_note", effect="destructive")
    publish()
    assert decide(reviewer, ask(server.client(key_for("lead"))), "approve").status_code == 200
    assert Approval.objects.get().status == "approved"


def test_a_request_and_its_call_link_to_the_tool_only_while_the_draft_has_it(agent, reviewer, api):
    addresses, editor = [ask(agent, id=1), f"/calls/{Call.objects.get().pk}/"], "/tools/notes/delete_note"
    assert all(editor in links(reviewer.get(address, follow=True)) for address in addresses)
    api.delete("upstreams/notes/")
    assert reviewer.get(editor).status_code == 404
    for address in addresses:
        page = reviewer.get(address, follow=True)
        assert "notes/delete_note" in words(page)
        assert editor not in links(page)


def test_a_request_shows_who_asks_what_will_be_sent_and_what_led_there(agent, reviewer, owner):
    agent.call("notes_echo", text="looked first")
    address = ask(agent, id=1, path="a\u202etxt.exe\u200b\u00a0", note=MARKUP, password="planted-password")
    agent.call("notes_echo", text="looked later")
    assert address in links(reviewer.get("/approvals/"))
    overview = words(reviewer.get("/"))
    assert "Approvals1" in overview
    assert "1 call waits for approval" in overview

    page = reviewer.get(address)
    for shown in ("bot for sample-owner", "aU+202Etxt.exeU+200BU+00A0", "Holds 3 invisible", MARKUP, "looked first"):
        assert shown in words(page)
    assert "looked later" not in words(page)
    assert "\u202e" not in page.text
    assert not elements(page, "img")
    assert ("planted-password" in page.text, values(page, "decision")) == (True, ["reject", "approve"])

    viewer = signed_in("viewer")
    page = viewer.get(address)
    assert ("planted-password" in page.text, values(page, "decision")) == (False, [])
    assert decide(viewer, address, "approve").status_code == 403
    assert values(client_of(owner).get(address), "decision") == ["reject"]
    assert decide(client_of(owner), address, "approve").status_code == 403
    assert Approval.objects.get().status == "pending"


def test_the_history_says_who_decided_and_what_came_of_it(agent, reviewer):
    ran, refused, lapsed, waiting = (ask(agent, id=number) for number in range(4))
    for address, following in ((refused, lapsed), (waiting, ran)):
        assert following in links(reviewer.get(address))
    assert "as soon as the agent calls again" in words(decide(reviewer, ran, "approve"))
    for _ in range(2):
        agent.call("notes_delete_note", id=0)
    decide(reviewer, refused, "reject", "Still needed.")
    assert "Still needed." in text_of(agent.call("notes_delete_note", id=1))
    Approval.objects.filter(pk=lapsed.split("/")[2]).update(expires_at=timezone.now())

    def history(query=""):
        found = links(reviewer.get(f"/approvals/history/?{query}"))
        return [address for address in found if address in (ran, refused, lapsed, waiting)]

    assert history() == [lapsed, refused, ran]
    assert history("reviewer=sample-rita") == [refused, ran]
    assert (history("outcome=ok"), history("status=expired")) == ([ran], [lapsed])
    assert history("status=approved") == history("status=used") == [ran]
    assert "deleted" in words(reviewer.get(ran))
    late = decide(reviewer, lapsed, "approve", "Typed with care.")
    assert late.status_code == 422
    assert "it is expired" in words(late)
    assert "Typed with care." in words(late)

    timeline = reviewer.get(f"/sessions/{Call.objects.last().session_id}/")
    assert ran in links(timeline)
    assert "replay" in words(timeline)

    few = [query_count(reviewer, address) for address in ("/approvals/", "/approvals/history/")]
    for number in range(10, 14):
        decide(reviewer, ask(agent, id=number), "reject")
        ask(agent, id=number + 10)
    assert [query_count(reviewer, address) for address in ("/approvals/", "/approvals/history/")] == few


def test_a_lost_call_is_unknown_and_its_repeat_comes_with_a_warning(agent, reviewer):
    first = ask(agent, id=1)
    decide(reviewer, first, "approve")
    agent.call("notes_delete_note", id=1)
    past = timezone.now() - timedelta(seconds=1)
    Call.objects.filter(outcome="ok").update(outcome="unknown", duration_ms=None, result="", deadline=past)
    Approval.objects.update(expires_at=past)
    assert "may or may not have taken effect" in words(reviewer.get(first))
    assert first in links(reviewer.get("/approvals/history/?outcome=unknown"))
    assert "with the outcome “unknown”" in words(reviewer.get(ask(agent, id=1)))


def test_a_request_that_can_no_longer_run_says_why(agent, reviewer):
    address, approved = ask(agent, id=1), ask(agent, id=2)
    assert "It runs once" in words(decide(reviewer, approved, "approve"))
    assert "cannot run" not in words(reviewer.get(address))
    block(actor=OPERATOR, kind="upstream", target="notes")
    assert "blocked the upstream notes" in words(reviewer.get(address))
    assert values(reviewer.get(address), "decision") == ["reject"]
    assert decide(reviewer, address, "approve").status_code == 422
    assert "It runs once" not in words(reviewer.get(approved))
    put("roles", "lead", allow=["*:read"])
    publish()
    assert "no longer served to bot" in words(reviewer.get(address))
    put("tools", "notes/delete_note", description="Deletes the whole notebook.")
    publish()
    assert "tool was changed" in words(reviewer.get(address))


def test_a_request_that_a_newer_rule_refuses_or_changes_cannot_be_approved(agent, reviewer):
    low, high = ask(agent, id=1), ask(agent, id=9)
    put("rules", "low", tools=["notes/delete_note"], require=[{"argument": "id", "at_most": 5}])
    publish()
    assert "The rule low now refuses this call" in words(reviewer.get(high))
    assert decide(reviewer, high, "approve").status_code == 422
    assert "It runs once" in words(decide(reviewer, low, "approve"))
    put("rules", "low", set={"id": 2})
    publish()
    assert "sets another value for id" in words(reviewer.get(low))


def test_an_admin_staffs_a_named_group_and_two_of_it_approve(agent, reviewer, published):
    put("tools", "notes/delete_note", confirm={"reviewers": "finance", "approvals": 2})
    publish()
    address, admin = ask(agent, id=1), signed_in("admin")
    assert "nobody can approve them" in words(admin.get("/people/"))
    page = reviewer.get(address)
    assert "Too few people" in words(page)
    assert values(page, "decision") == []

    first, second = person("reviewer"), person("reviewer")
    assert "finance" in values(admin.get(f"/people/{first.pk}/"), "groups")
    for member in (first, second):
        admin.post(f"/people/{member.pk}/", {"groups": ["reviewer", "finance"]})
    assert "nobody can approve" not in words(admin.get("/people/"))
    page = decide(client_of(first), address, "approve")
    assert "needs one more" in words(page)
    assert values(page, "decision") == ["reject"]
    assert "1 of 2 approvals" in words(reviewer.get("/approvals/"))
    assert "Withdraw the approval" in words(decide(client_of(second), address, "approve"))
    decide(client_of(first), address, "reject", "On second thoughts, no.")
    assert outcome_of(agent.call("notes_delete_note", id=1)) == "approval_rejected"
    assert published.calls == []


def test_a_person_with_no_group_follows_the_link_that_their_agent_gives_them(server, published, reviewer):
    user = person(None)
    address, own = ask(server.client(key_for("lead", username=user.username)), id=1), client_of(user)
    assert "Send the address of this page to sample-rita" in words(own.get(address))
    assert (decide(own, address, "approve").status_code, signed_in(None).get(address).status_code) == (403, 403)
    decide(reviewer, address, "reject", "Still needed.")
    assert "Still needed." in words(own.get(address))
    assert "Rejected by sample-rita: Still needed." in words(own.get("/me/"))

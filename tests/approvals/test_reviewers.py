"""Whose approval counts, and the way on when nobody can decide."""

import pytest
from django.db import connection

from registry.models import Approval
from registry.policy.errors import Forbidden
from registry.services.access import Actor
from registry.services.approvals.decisions import approve_request
from registry.services.identity.accounts import update_user
from tests.support.clients import at_once, outcome_of
from tests.support.pages import signed_in, words
from tests.support.policy import OPERATOR, key_for, person, publish, put
from tests.support.records import client_of

LEAVING = [{"active": False}, {"groups": ["viewer", "finance"]}, {"groups": ["reviewer"]}]


@pytest.fixture
def agent(server, published):
    put("tools", "notes/delete_note", confirm={"reviewers": "finance", "approvals": 2})
    publish()
    return server.client(key_for("lead"))


@pytest.fixture
def reviewers(agent):
    names = [person(None).username for _ in range(3)]
    return [Actor.of(update_user(actor=OPERATOR, username=name, groups=["reviewer", "finance"])) for name in names]


def delete(agent, number=1):
    return agent.call("notes_delete_note", id=number)


def approve(actor, result):
    return approve_request(actor=actor, approval_id=result["_meta"]["toolweir/approval"])


@pytest.mark.parametrize("change", LEAVING)
def test_an_approval_stops_counting_when_its_giver_could_no_longer_give_it(agent, published, reviewers, change):
    first, second, third = reviewers
    half, whole = delete(agent, 1), delete(agent, 2)
    for actor, held in ((first, half), (first, whole), (second, whole)):
        approve(actor, held)
    update_user(actor=OPERATOR, username=first.name, **change)
    assert approve(second, half).status == "pending"
    assert {outcome_of(delete(agent, number)) for number in (1, 2)} == {"approval_pending"}
    assert "Not counted" in words(client_of(third.user).get(Approval.objects.first().url))

    update_user(actor=OPERATOR, username=first.name, active=True, groups=["reviewer", "finance"])
    assert published.calls == []
    assert (approve(first, half).status, approve(third, whole).status) == ("approved", "approved")
    assert {outcome_of(delete(agent, number)) for number in (1, 2)} == {"ok"}


def test_an_approval_that_was_used_stays_on_record(agent, reviewers):
    held = delete(agent)
    for actor in reviewers[:2]:
        approve(actor, held)
    delete(agent)
    update_user(actor=OPERATOR, username=reviewers[0].name, active=False)
    assert len(Approval.objects.get(status="used").approved_by) == 2


@pytest.mark.both_databases
def test_approving_while_being_deactivated_never_counts(agent, reviewers):
    def race(index):
        try:
            if index % 2:
                return update_user(actor=OPERATOR, username=reviewers[index // 2].name, active=False)
            return approve(reviewers[index // 2], held)
        except Forbidden:
            return None
        finally:
            connection.close()

    held = delete(agent)
    at_once(4, race)
    assert (Approval.objects.get().status, Approval.objects.get().approved_by) == ("pending", [])


def test_the_only_reviewer_is_told_how_to_get_a_second(server, published, api):
    held = delete(server.client(key_for("lead", username=api.user.username)))
    address, admin = f"approvals/{held['_meta']['toolweir/approval']}/", client_of(api.user)
    assert "only one who can review" not in words(admin.get("/people/"))
    for page in (admin.post("/people/add/", {"username": "sample-vic", "groups": "viewer"}), admin.get("/people/")):
        assert "only one who can review" in words(page)
    for advice in (words(admin.get(f"/{address}")), api.post(f"{address}approve/", expect=403)["detail"]):
        assert "the group reviewer under People, or start Toolweir with TOOLWEIR_SOLO=1" in advice
    signed_in("reviewer", "sample-rita")
    assert "Ask sample-rita." in words(admin.get(f"/{address}"))

"""A paused run as its own person, the only admin and the history see it."""

import pytest

from registry.models import Escalation
from tests.support.clients import outcome_of
from tests.support.pages import elements, signed_in, words
from tests.support.policy import key_for, person, publish, put
from tests.support.records import client_of
from tests.support.runs import Caller


@pytest.fixture
def paused(server, published):
    put("profiles", "careful", limits={"clarifications": 0}, on_trip="escalate")
    publish()

    def start(user):
        run = Caller(server.url, key_for("lead", orchestrator=True, username=user.username)).start(profile="careful")
        run.clarify("size", "How large?")
        return run, f"/escalations/{Escalation.objects.first().pk}/"

    return start


def test_the_only_admin_is_told_how_their_run_can_be_answered(paused, api):
    person("viewer")
    _, address = paused(api.user)
    refusal = api.post(f"{address[1:]}answer/", {"answer": 9}, 403)["detail"]
    for advice in (words(client_of(api.user).get(address)), refusal):
        assert "Nobody else can. Have an admin give someone the group reviewer" in advice


def test_a_person_with_no_group_sees_their_own_run_and_nobody_elses(paused):
    user, reviewer = person(None), signed_in("reviewer", "sample-rita")
    run, address = paused(user)
    for page in (address, f"/runs/{run.id}/"):
        assert "Send the address of this page to sample-rita" in words(client_of(user).get(page))
        assert "chain waiting for a person" in words(client_of(user).get(page))
        assert signed_in(None).get(page).status_code == 403
    assert client_of(user).post(address, {"answer": "9"}).status_code == 403
    reviewer.post(address, {"answer": "9"})
    assert "Decided by sample-rita" in words(client_of(user).get(address))


def test_the_history_lists_answered_runs_beside_calls(paused):
    reviewer = signed_in("reviewer", "sample-rita")
    (run, answered), (_, ended), (_, waiting) = (paused(person(None)) for _ in range(3))
    reviewer.post(answered, {"answer": "9"})
    reviewer.post(ended, {"decision": "end"})
    call = f"/approvals/{run.mcp.call('notes_delete_note', id=1)['_meta']['toolweir/approval']}/"
    reviewer.post(call, {"decision": "approve"})
    assert outcome_of(run.mcp.call("notes_delete_note", id=1)) == "ok"

    def history(query=""):
        found = [link["href"] for link in elements(reviewer.get(f"/approvals/history/?{query}"), "a")]
        return [address for address in found if address in (answered, ended, waiting, call)]

    assert history() == history("reviewer=sample-rita") == [call, ended, answered]
    assert history("kind=run") == history("q=size") == [ended, answered]
    assert (history("status=answered"), history("status=approved"), history("outcome=ok")) == (
        [answered],
        [call],
        [call],
    )
    assert history("kind=release&outcome=ok") == []

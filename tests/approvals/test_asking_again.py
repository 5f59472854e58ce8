"""What an agent and a reviewer are told when time has passed, and what is kept of a request."""

from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import Approval, Call
from registry.services.approvals.decisions import close_lapsed_requests
from tests.support.clients import at_once, text_of
from tests.support.pages import words
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.records import client_of
from tests.support.runs import Caller
from tests.support.upstreams.fake import tool


@pytest.fixture
def shop(server, upstream):
    def open_shop(**settings):
        upstream.tools = [tool("purge", "destructive", tag="string"), tool("count", "read", tag="string")]
        upstream.handlers["count"] = lambda call: f"{len(upstream.calls)} would go"
        connect("shop", upstream, prefix="", **settings)
        put("roles", "lead", allow=["*:destructive"])
        put("tools", "shop/purge", dry_run={"tool": "shop/count"})
        publish()
        return server.client(key_for("lead", username=person(None, "sample-owner").username))

    return open_shop


def ask(agent):
    result = agent.call("purge", tag="payroll")
    return f"approvals/{result['_meta']['toolweir/approval']}/", result


def lapse():
    Approval.objects.update(expires_at=timezone.now())


@pytest.mark.parametrize("swept", [False, True])
def test_a_new_request_says_what_became_of_the_last(shop, api, swept):
    def ask_later():
        lapse()
        if swept:
            close_lapsed_requests()
        return ask(agent)

    agent = shop()
    _, first = ask(agent)
    assert "new request:" not in text_of(first)
    address, second = ask_later()
    assert "expired before anyone had decided it" in text_of(second)
    assert second["_meta"]["toolweir/previousApproval"] == first["_meta"]["toolweir/approval"]
    api.post(f"{address}approve/")
    address, result = ask_later()
    assert "the approval expired unused" in text_of(result)
    api.post(f"{address}reject/")
    address, result = ask_later()
    assert "was rejected" in text_of(result)
    api.post(f"{address}approve/")
    agent.call("purge", tag="payroll")
    assert "was approved and sent" in text_of(ask_later()[1])
    put("tools", "shop/purge", description="Purges everything.")
    publish()
    assert "the tool was changed" in text_of(ask(agent)[1])
    assert len(api.column("approvals/?decision=approved", "id")) == 2


def test_a_reviewer_has_the_dry_run_made_again_until_the_request_is_decided(shop, api, api_as, upstream):
    address, _ = ask(shop())
    assert "2 would go" in str(api.post(f"{address}dry-run/")["dry_run_result"])
    assert "3 would go" in words(client_of(api.user).post(f"/{address}dry-run/", follow=True))
    api_as("viewer").post(f"{address}dry-run/", expect=403)
    api.post(f"{address}approve/")
    api.post(f"{address}dry-run/", expect=409)
    assert upstream.calls == [("count", {"tag": "payroll"})] * 3


def test_no_dry_run_is_made_under_another_definition(shop, api, upstream):
    address, _ = ask(shop())
    put("tools", "shop/purge", dry_run=None, confirm=False)
    publish()
    assert "tool was changed" in api.post(f"{address}dry-run/", expect=409)["detail"]
    assert len(upstream.calls) == 1


@pytest.mark.both_databases
def test_an_old_dry_run_is_made_again_once_however_often_the_agent_tries(shop, api, upstream):
    address, _ = ask(agent := shop())
    ask(agent)
    Approval.objects.update(previewed_at=timezone.now() - timedelta(minutes=2))
    at_once(6, lambda _: ask(agent))
    assert (len(upstream.calls), "2 would go" in str(api.get(address)["dry_run_result"])) == (2, True)


def test_a_request_whose_run_has_ended_cannot_be_approved(shop, server, api):
    shop()
    run = Caller(server.url, key_for("lead", orchestrator=True)).start()
    address, _ = ask(run.mcp)
    client_of(api.user).post(f"/runs/{run.id}/stop/")
    assert "which has ended" in api.post(f"{address}approve/", expect=409)["detail"]


def test_payloads_that_are_not_logged_are_shown_only_to_a_reviewer_and_only_while_it_is_open(shop, api_as):
    address, _ = ask(shop(capture=False))
    reviewer, viewer, call = api_as("reviewer"), api_as("viewer"), Call.objects.get(kind="dry_run")

    def shown(api, *more):
        pages = (client_of(api.user).get(f"/{it}").text for it in (address, *more))
        text = str([api.get(address), api.get(f"{address}review/"), *pages])
        return "payroll" in text, "would go" in text

    assert shown(reviewer) == (True, True)
    assert shown(viewer, "approvals/", f"sessions/{call.session_id}/?call={call.pk}") == (False, False)
    stored = str([list(Approval.objects.values()), list(Call.objects.values())])
    assert ("payroll" in stored, "would go" in stored) == (False, False)
    reviewer.post(f"{address}reject/")
    assert shown(reviewer, "approvals/history/") == (False, False)
    lapse()
    close_lapsed_requests()
    assert Approval.objects.values_list("sealed_arguments", "sealed_dry_run").get() == ("", "")


def test_my_page_marks_a_dry_run_and_withholds_the_one_made_for_the_reviewer(shop):
    agent = shop()
    agent.call("purge", tag="payroll", dryRun=True)
    ask(agent)
    own, reviewers = Call.objects.filter(kind="dry_run").order_by("id")
    browser, address = client_of(own.agent.user), f"/me/sessions/{own.session_id}/?call="
    page = words(browser.get(f"{address}{own.pk}"))
    assert ("This was a dry run" in page, "1 would go" in page) == (True, True)
    assert "would go" not in words(browser.get(f"{address}{reviewers.pk}"))

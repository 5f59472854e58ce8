import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import Agent, Approval, Call
from registry.policy.errors import Forbidden, Invalid, Refused
from registry.services.access import Actor
from registry.services.approvals.decisions import (
    approve_request,
    close_lapsed_requests,
    exact_arguments,
    reject_request,
)
from registry.services.approvals.holds import MAX_PENDING_PER_AGENT
from registry.services.identity.accounts import update_user
from registry.services.identity.agents import block, create_agent, revoke_agent
from registry.services.releases.draft import save_entry
from registry.services.releases.state import bump
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.policy import OPERATOR, add_catalog, connect, key_for, person, publish, put
from tests.support.runs import Caller
from tests.support.upstreams.fake import tool, wait_until


@pytest.fixture
def agent(server, published):
    person("reviewer", "sample-owner")
    return server.client(key_for("lead", "bot", username="sample-owner"))


@pytest.fixture
def reviewer(transactional_db):
    return Actor.of(person("reviewer"))


def ask(agent, **arguments):
    result = agent.call("notes_delete_note", **(arguments or {"id": 1}))
    assert outcome_of(result) == "approval_pending"
    return result["_meta"]["toolweir/approval"]


def lapse():
    Approval.objects.update(expires_at=timezone.now() - timedelta(seconds=1))


def test_a_gated_call_waits_runs_once_and_is_then_replayed(agent, published, reviewer):
    served = next(it for it in agent.tools() if it["name"] == "notes_delete_note")
    assert "Needs a person's approval" in served["description"]
    pending = agent.call("notes_delete_note", id=1)
    request = pending["_meta"]["toolweir/approval"]
    assert f"/approvals/{request}/" in text_of(pending)
    assert ask(agent) == request
    approve_request(actor=reviewer, approval_id=request)
    assert published.calls == []

    ran, again = agent.call("notes_delete_note", id=1), agent.call("notes_delete_note", id=1)
    assert (text_of(ran), again["content"][0], again["_meta"]["toolweir/replay"]) == (
        "deleted",
        ran["content"][0],
        True,
    )
    assert published.calls == [("delete_note", {"id": 1})]
    assert Approval.objects.get().call.outcome == "ok"
    assert [call.kind for call in Call.objects.filter(outcome="ok").order_by("id")] == ["call", "replay"]

    lapse()
    assert ask(agent) != request


@pytest.mark.both_databases
def test_a_call_approved_while_it_is_held_returns_the_real_result(agent, published, reviewer, settings):
    settings.APPROVAL_WAIT = 120
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(agent.call, "notes_delete_note", id=1)
        approve_request(actor=reviewer, approval_id=wait_until(Approval.objects.first).pk)
        assert text_of(held.result()) == "deleted"
    assert Call.objects.get().outcome == "ok"


@pytest.mark.parametrize(
    ("held_for", "preference"), [(600, "wait=0"), (600, 'respond-async, Wait="0"'), (0, "wait=600"), (0, "wait=soon")]
)
def test_a_client_can_shorten_the_hold_but_not_lengthen_it(agent, settings, held_for, preference):
    settings.APPROVAL_WAIT, agent.headers["Prefer"] = held_for, preference
    assert outcome_of(agent.call("notes_delete_note", id=1)) == "approval_pending"


def test_a_held_call_goes_on_in_the_role_that_its_caller_has_by_then(agent, published, reviewer, settings):
    put("roles", "frugal", allow=["*"], budget={"calls": 1, "per": "month"})
    publish()
    settings.APPROVAL_WAIT = 120
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(agent.call, "notes_delete_note", id=1)
        request = wait_until(Approval.objects.first)
        Agent.objects.filter(name="bot").update(role="frugal")
        bump("live_version")
        assert outcome_of(agent.call("notes_echo", text="the one call")) == "ok"
        approve_request(actor=reviewer, approval_id=request.pk)
        assert outcome_of(held.result()) == "budget_exceeded"
    assert Call.objects.get(tool="notes_delete_note").role == "frugal"
    assert [name for name, _ in published.calls] == ["echo"]


def test_many_held_calls_leave_the_gateway_free(agent, published, reviewer, settings):
    settings.APPROVAL_WAIT = 120
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(at_once, 60, lambda _: agent.call("notes_delete_note", id=1))
        request = wait_until(Approval.objects.first)
        assert outcome_of(agent.call("notes_echo", text="meanwhile")) == "ok"
        reject_request(actor=reviewer, approval_id=request.pk, reason="That note is still needed.")
        results = held.result()
    assert {outcome_of(result) for result in results} == {"approval_rejected"}
    assert "That note is still needed." in text_of(results[0])
    assert Approval.objects.count() == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda: revoke_agent(actor=OPERATOR, name="bot"),
        lambda: update_user(actor=OPERATOR, username="sample-owner", active=False),
        lambda: block(actor=OPERATOR, kind="tool", target="notes/delete_note"),
        lambda: (put("roles", "lead", allow=["*:read"]), publish()),
        lambda: (put("tools", "notes/delete_note", description="Deletes the whole notebook."), publish()),
    ],
    ids=["revoked key", "deactivated person", "blocked tool", "role lost the tool", "changed definition"],
)
@pytest.mark.parametrize("held", [False, True], ids=["before the retry", "while held"])
@pytest.mark.both_databases
def test_an_approval_does_not_outlive_what_it_was_given_for(agent, published, reviewer, settings, change, held):
    call = {"name": "notes_delete_note", "arguments": {"id": 1}}
    settings.APPROVAL_WAIT = 2 if held else 0
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(agent.post, "tools/call", call)
        request = wait_until(Approval.objects.first)
        change() if held else first.result()
        if held:
            with pytest.raises(Refused, match=r"cannot run now|it is cancelled"):
                approve_request(actor=reviewer, approval_id=request.pk)
        else:
            approve_request(actor=reviewer, approval_id=request.pk)
            change()
    settings.APPROVAL_WAIT = 0
    agent.post("tools/call", call)
    assert published.calls == []


def test_an_approval_is_for_one_agent_one_set_of_arguments_and_a_limited_time(server, agent, published, reviewer):
    request = ask(agent)
    approve_request(actor=reviewer, approval_id=request)
    others = {ask(agent, id=2), ask(agent, id=1, confirm=True), ask(server.client(key_for("lead")))}
    lapse()
    assert len({request, *others, ask(agent)}) == 5
    assert published.calls == []
    with pytest.raises(Refused, match="expired"):
        approve_request(actor=reviewer, approval_id=min(others))


def test_an_approval_is_for_one_run(server, published, reviewer):
    key = key_for("lead", orchestrator=True)
    asker, other = (Caller(server.url, key).start() for _ in range(2))
    request = ask(asker.mcp)
    approve_request(actor=reviewer, approval_id=request)
    assert len({request, ask(other.mcp), ask(server.client(key))}) == 3
    assert published.calls == []
    assert outcome_of(asker.mcp.call("notes_delete_note", id=1)) == "ok"


def test_an_agent_that_acts_for_nobody_belongs_to_whoever_made_its_key(server, published, reviewer):
    admin = Actor.of(person("admin"))
    request = ask(server.client(create_agent(actor=admin, name="stray", role="lead")[1]))
    with pytest.raises(Forbidden, match="your own agent"):
        approve_request(actor=admin, approval_id=request)


def test_nobody_approves_their_own_agent_unless_solo(agent, reviewer, settings):
    request = ask(agent)
    owner = Actor.of(Approval.objects.get().agent.user)
    with pytest.raises(Forbidden, match="your own agent"):
        approve_request(actor=owner, approval_id=request)
    with pytest.raises(Forbidden):
        approve_request(actor=Actor.of(person("editor")), approval_id=request)
    settings.SOLO = True
    assert approve_request(actor=owner, approval_id=request).status == "approved"


def test_the_only_user_may_approve_their_own_agent(agent):
    request = ask(agent)
    assert approve_request(actor=Actor.of(Approval.objects.get().agent.user), approval_id=request).status == "approved"


def test_a_gate_can_name_a_group_and_need_two_people(agent, published, reviewer):
    put("tools", "notes/delete_note", confirm={"reviewers": "finance", "approvals": 2})
    publish()
    first, second = (
        Actor.of(update_user(actor=OPERATOR, username=person(None).username, groups=["reviewer", "finance"]))
        for _ in range(2)
    )
    request = ask(agent)
    with pytest.raises(Forbidden, match="finance"):
        approve_request(actor=reviewer, approval_id=request)
    approve_request(actor=first, approval_id=request)
    with pytest.raises(Refused, match="already"):
        approve_request(actor=first, approval_id=request)
    assert ask(agent) == request
    approve_request(actor=second, approval_id=request)
    assert outcome_of(agent.call("notes_delete_note", id=1)) == "ok"


def test_a_gate_can_hold_some_roles_and_some_arguments(server, agent, published):
    put("roles", "owner", allow=["*"])
    put("tools", "notes/delete_note", confirm={"roles": ["lead"], "when": [{"argument": "id", "above": 1000}]})
    publish()
    owner = server.client(key_for("owner"))
    assert "when id is above 1000" in json.dumps(agent.tools())
    assert "approval" not in json.dumps(owner.tools())
    assert outcome_of(owner.call("notes_delete_note", id=5000)) == "ok"
    assert outcome_of(agent.call("notes_delete_note", id=1000)) == "ok"
    assert ask(agent, id=1001)
    assert outcome_of(agent.call("notes_delete_note")) == "approval_pending"


@pytest.mark.both_databases
def test_a_looping_agent_cannot_flood_the_inbox(agent):
    outcomes = at_once(MAX_PENDING_PER_AGENT + 15, lambda index: outcome_of(agent.call("notes_delete_note", id=index)))
    assert outcomes.count("approval_pending") == Approval.objects.count() == MAX_PENDING_PER_AGENT
    assert outcomes.count("blocked") == 15


def test_an_approval_is_kept_when_the_upstream_was_never_reached(agent, published, reviewer):
    approve_request(actor=reviewer, approval_id=ask(agent))
    published.stop()
    wait_until(lambda: outcome_of(agent.call("notes_echo", text="x")) == "upstream_unavailable")
    assert outcome_of(agent.call("notes_delete_note", id=1)) == "upstream_unavailable"
    published.start()
    wait_until(lambda: outcome_of(agent.call("notes_delete_note", id=1)) == "ok")
    assert published.calls.count(("delete_note", {"id": 1})) == 1


def test_a_reviewer_sees_exact_arguments_and_the_history_keeps_redacted_ones(agent, reviewer):
    ask(agent, id=1, password="planted-password")
    approval = Approval.objects.get()
    assert "planted-password" in exact_arguments(actor=reviewer, approval=approval)
    assert "planted" not in exact_arguments(actor=Actor.of(person("viewer")), approval=approval)
    assert "planted" not in str(Approval.objects.values().get())
    lapse()
    close_lapsed_requests()
    assert Approval.objects.values_list("status", "sealed_arguments").get() == ("expired", "")


@pytest.fixture
def shop(server, upstream):
    upstream.tools = [
        tool("erase", "destructive", id="integer", simulate="boolean"),
        tool("purge", "destructive", tag="string", force="boolean") | {"outputSchema": {"type": "object"}},
        tool("count", "read", tag="string"),
        tool("own", "destructive", dryRun="boolean"),
    ]
    connect("shop", upstream, prefix="")
    put("roles", "lead", allow=["*:destructive"])
    put("tools", "shop/erase", dry_run={"argument": "simulate"})
    put("tools", "shop/purge", dry_run={"tool": "shop/count"})
    publish()
    return server.client(key_for("lead"))


def test_a_mapped_argument_is_served_as_dry_run_and_needs_no_approval(shop, upstream):
    assert list(shop.tools()[0]["inputSchema"]["properties"]) == ["id", "dryRun"]
    assert outcome_of(shop.call("erase", id=1, dryRun=True)) == "ok"
    assert outcome_of(shop.call("erase", id=1, dryRun=True, simulate=False)) == "ok"
    assert outcome_of(shop.call("erase", id=1, dryRun=True, Simulate=False)) == "ok"
    assert outcome_of(shop.call("erase", id=1, dryRun="false")) == "invalid_arguments"
    assert upstream.calls == [("erase", {"id": 1, "simulate": True})] * 3
    assert not Approval.objects.exists()


def test_a_request_carries_its_dry_run_and_the_real_call_drops_the_switch(shop, upstream, reviewer):
    upstream.handlers["count"] = lambda call: "12 would go"
    shop.call("purge", tag="old", force=True, dryRun=False)
    approval = Approval.objects.get()
    assert "12 would go" in approval.dry_run.result
    assert json.loads(approval.arguments) == {"tag": "old", "force": True}
    approve_request(actor=reviewer, approval_id=approval.pk)
    shop.call("purge", tag="old", force=True)
    assert upstream.calls == [("count", {"tag": "old"}), ("purge", {"tag": "old", "force": True})]
    assert "count" not in json.dumps(shop.tools())


def test_without_a_mapping_a_dry_run_is_refused_or_stays_gated(shop, upstream):
    put("tools", "shop/erase", dry_run=None, confirm=False)
    publish()
    for name in ("dryRun", "dry_run"):
        assert outcome_of(shop.call("erase", id=1, **{name: True})) == "invalid_arguments"
    assert outcome_of(shop.call("own", dryRun=True)) == "approval_pending"
    assert upstream.calls == []


def test_a_sibling_that_stops_being_a_read_is_no_longer_a_dry_run(shop, upstream):
    put("tools", "shop/count", effect="write")
    publish()
    assert outcome_of(shop.call("purge", tag="old", dryRun=True)) == "blocked"
    assert upstream.calls == []


def test_only_an_admin_maps_a_dry_run_and_only_to_what_exists(shop):
    with pytest.raises(Invalid, match="would ignore it and run"):
        put("tools", "shop/own", dry_run={"argument": "pretend"})
    with pytest.raises(Invalid, match="a read that needs no approval"):
        put("tools", "shop/own", dry_run={"tool": "shop/erase"})
    with pytest.raises(Forbidden):
        save_entry(
            actor=Actor.of(person("editor")), section="tools", key="shop/own", body={"dry_run": {"argument": "dryRun"}}
        )


@pytest.mark.parametrize(
    "schema", [{"properties": {"mode": {}}, "required": ["mode"]}, {"properties": {"mode": {"default": "plan"}}}]
)
def test_a_dry_run_is_not_mapped_where_the_real_call_could_never_run(db, schema):
    add_catalog("ops", [{"name": "deploy", "inputSchema": {"type": "object", **schema}}])
    with pytest.raises(Invalid, match="The real call leaves mode out"):
        put("tools", "ops/deploy", dry_run={"argument": "mode", "value": "plan"})

import json

import pytest

from registry.gateway.trial import try_tool
from registry.models import Approval, Call
from registry.policy.errors import Forbidden
from registry.services.access import Actor
from registry.services.approvals.decisions import approve_request
from tests.support.clients import outcome_of, text_of
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.upstreams.library import Library


def enforce(name, rule):
    put("rules", name, **rule)
    publish()


def served(agent, name):
    return next(it for it in agent.tools() if it["name"] == name)


def verdicts():
    return {it["rule"]: it["result"] for it in json.loads(Call.objects.latest("id").rules or "[]")}


def test_a_refusal_names_the_rule_and_what_is_allowed_and_nothing_is_sent(agent, server, files, own_folder):
    enforce("own-folder", own_folder | {"message": "Ask the platform team for more."})
    refusal = agent.call("files_read", path="/srv/b/plan.txt")

    assert (outcome_of(refusal), refusal["_meta"]["toolweir/rule"]) == ("denied", "own-folder")
    assert "own-folder" in text_of(refusal)
    assert "Allowed only when path is within /srv/a. Ask the platform team" in text_of(refusal)
    assert (files.calls, verdicts()) == ([], {"own-folder": "denied"})
    assert "Allowed only when path is within /srv/a." in served(agent, "files_read")["description"]
    assert outcome_of(agent.call("files_read")) == "denied"
    assert outcome_of(agent.call("files_move", source="/srv/a/x", destination="/srv/b/x")) == "denied"
    assert not Approval.objects.exists()

    assert not agent.call("files_read", path="/srv/a/plan.txt").get("isError")
    assert verdicts() == {"own-folder": "passed"}
    other = server.client(key_for("b", "sample-b"))
    assert not other.call("files_read", path="/srv/b/plan.txt").get("isError")
    assert (verdicts(), "/srv/a" in served(other, "files_read")["description"]) == ({}, False)


@pytest.mark.both_databases
def test_a_rule_that_observes_is_recorded_and_changes_nothing(agent, files, own_folder):
    before = agent.tools()
    put("rules", "owner", tools=["files/repos"], set={"owner": "a"}, mode="observe")
    enforce("own-folder", own_folder | {"mode": "observe"})

    assert agent.tools() == before
    agent.call("files_read", path="/srv/b/x")
    assert verdicts() == {"own-folder": "would_deny"}
    agent.call("files_repos", owner="b")
    assert verdicts() == {"owner": "would_deny"}
    assert files.calls == [("read", {"path": "/srv/b/x"}), ("repos", {"owner": "b"})]


def test_two_teams_share_a_tool_whose_parameter_is_set_for_each(agent, server, files):
    put("rules", "b", tools=["files/repos"], roles=["b"], set={"owner": "team-b"})
    enforce("a", {"tools": ["files/r*s"], "roles": ["a"], "set": {"owner": "team-a"}})

    definition = served(agent, "files_repos")
    assert "owner" not in json.dumps(definition["inputSchema"]) and "team-a" not in json.dumps(definition)
    agent.call("files_repos", owner="team-b", Owner="team-b")
    server.client(key_for("b", "sample-b")).call("files_repos")
    assert outcome_of(agent.call("files_roots")) == "denied"
    assert files.calls == [("repos", {"owner": "team-a"}), ("repos", {"owner": "team-b"})]


def test_a_held_call_runs_once_approved_and_a_script_cannot_ask(agent, files, own_folder):
    enforce("own-folder", own_folder | {"action": "confirm"})
    held = agent.call("files_read", path="/srv/b/x")
    assert (outcome_of(held), held["_meta"]["toolweir/rule"]) == ("approval_pending", "own-folder")
    assert "own-folder" in Approval.objects.get().cause

    script = agent.call("toolweir_run_script", code='await call("files_read", {"path": "/srv/b/y"})')
    assert "own-folder" in text_of(script) and Approval.objects.count() == 1
    approve_request(actor=Actor.of(person("reviewer")), approval_id=held["_meta"]["toolweir/approval"])
    assert not agent.call("files_read", path="/srv/b/x").get("isError")
    assert files.calls == [("read", {"path": "/srv/b/x"})]


def test_an_approval_does_not_outlast_a_rule_that_refuses_the_call(agent, files, own_folder):
    arguments = {"source": "/srv/b/x", "destination": "/srv/b/y"}
    request = agent.call("files_move", **arguments)["_meta"]["toolweir/approval"]
    approve_request(actor=Actor.of(person("reviewer")), approval_id=request)
    enforce("own-folder", own_folder)
    assert (outcome_of(agent.call("files_move", **arguments)), files.calls) == ("denied", [])


def test_a_rule_that_holds_keeps_the_reviewers_of_the_tools_gate(agent):
    put("tools", "files/write", confirm={"reviewers": "security", "approvals": 2})
    enforce("all", {"tools": ["files:write"], "action": "confirm"})
    agent.call("files_write", path="/x")
    assert Approval.objects.values_list("reviewers", "needed").get() == ("security", 2)


@pytest.mark.parametrize("covered", ["files/write", "files/read"])
def test_a_dry_run_meets_the_rules_of_its_tool_and_of_the_one_that_answers(agent, files, own_folder, covered):
    put("tools", "files/write", dry_run={"tool": "files/read"})
    enforce("own-folder", own_folder | {"tools": [covered]})
    assert outcome_of(agent.call("files_write", path="/srv/b/x", dryRun=True)) == "denied"
    agent.call("files_write", path="/srv/a/x", dryRun=True)
    assert files.calls == [("read", {"path": "/srv/a/x"})]


def test_a_trial_meets_the_rules_of_the_role_that_is_tried(server, files, own_folder):
    put("rules", "own-folder", **own_folder)
    tried = [try_tool(actor=OPERATOR, key="files/read", role=it, arguments={"path": "/srv/b/x"}) for it in "ab"]
    assert [it.outcome for it in tried] == ["denied", "ok"]


@pytest.mark.parametrize(
    "eased", [{"mode": "observe"}, {"except": ["files/read"]}, {"roles": ["b"]}, {"action": "confirm"}]
)
def test_a_trial_cannot_get_round_a_live_rule_by_editing_it(server, files, own_folder, eased):
    enforce("own-folder", own_folder)
    put("rules", "own-folder", **eased)
    with pytest.raises(Forbidden, match="own-folder is stricter"):
        try_tool(actor=OPERATOR, key="files/read", role="a", arguments={"path": "/srv/b/x"})


def test_an_argument_that_the_tool_does_not_take_stands_in_for_none_that_is_missing(agent, files, own_folder):
    enforce("own-folder", own_folder)
    assert (outcome_of(agent.call("files_read", source="/srv/a")), files.calls) == ("denied", [])


def test_a_rule_that_sets_the_switch_cannot_turn_a_dry_run_into_the_real_call(agent, files):
    put("tools", "files/write", dry_run={"argument": "check"}, confirm=True)
    enforce("off", {"tools": ["files/write"], "set": {"check": False}})
    assert (outcome_of(agent.call("files_write", path="/x", dryRun=True)), files.calls) == ("blocked", [])


def test_resources_are_no_way_round_a_rule_and_can_have_one_of_their_own(agent, own_folder):
    with Library() as library:
        library.resources = {"file:///srv/a/x": "mine", "file:///srv/b/x": "theirs"}
        connect("docs", library, resources=True)

        def read(team):
            return str(agent.rpc("resources/read", {"uri": f"toolweir://docs/file:///srv/{team}/x"}))

        enforce("own-folder", own_folder | {"tools": ["docs/*"]})
        assert "the rule own-folder refuses it" in read("b")
        enforce("own-folder", {"require": [{"argument": "uri", "matches": "toolweir://docs/file:///srv/a/*"}]})
        assert "mine" in read("a") and "the rule own-folder refuses it" in read("b")


def test_resources_that_a_rule_refuses_are_not_listed(agent, server):
    with Library() as library:
        library.resources = {"file:///srv/a/x": "mine", "file:///srv/b/x": "theirs"}
        connect("docs", library, resources=True)
        own = {"argument": "uri", "matches": "toolweir://docs/file:///srv/a/*"}
        enforce("own-folder", {"tools": ["docs/*"], "roles": ["a"], "require": [own]})

        mine, all_of_them = (str(it.rpc("resources/list", {})) for it in (agent, server.client(key_for("b"))))
        assert "srv/a/x" in mine and "srv/b/x" not in mine and "srv/b/x" in all_of_them


def test_repeating_a_refused_call_is_a_loop_and_the_corrected_call_runs(agent, own_folder):
    put("roles", "a", loops={"error": {"mode": "enforce", "after": 2}})
    enforce("own-folder", own_folder)
    outcomes = [outcome_of(agent.call("files_read", path=f"/srv/{team}/x")) for team in "bbba"]
    assert outcomes == ["denied", "denied", "loop_detected", "ok"]

import pytest

from registry.policy.config.export import write_config
from registry.policy.config.sections import DEFINITIONS, clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.diff import Diff
from registry.policy.text.jsontext import dumps
from tests.support.upstreams.fake import tool

FOLDER = {"argument": ["path"], "within": ["/srv/a"]}
SQL = {"argument": ["sql"], "sql": ["read_only"], "tables": ["a", "b"]}
RULE = {"tools": ["t:read"], "roles": ["a", "b"], "require": [FOLDER, SQL], "set": {"owner": "a"}, "drop": ["pay"]}


def policy(rules, **overrides):
    entries = {
        ("upstreams", "t"): {"catalog": "t.json"},
        **{(DEFINITIONS, f"t/{name}"): tool(name, path="string", sql="string", owner="string") for name in "xy"},
        **{("roles", name): {"allow": ["*"]} for name in "abc"},
        **{("rules", name): clean("rules", rule) for name, rule in rules.items()},
        ("tools", "t/x"): overrides,
    }
    return Snapshot({address: dumps(body) for address, body in entries.items()})


def widenings(was, now):
    return Diff(policy({"r": was} if was else {}), policy({"r": now} if now else {})).widenings


@pytest.mark.parametrize(
    "looser",
    [
        {"mode": "observe"},
        {"action": "confirm"},
        {"roles": ["a"]},
        {"tools": ["t/x"]},
        {"except": ["t/y"]},
        {"drop": []},
        {"set": {}},
        {"require": [FOLDER]},
        {"require": [FOLDER | {"within": ["/srv"]}, SQL]},
        {"require": [FOLDER, SQL | {"tables": None}]},
        {"require": [FOLDER, SQL | {"functions": ["f"]}]},
        {"require": [FOLDER, SQL | {"sql": ["read_only", "delete"]}]},
    ],
)
def test_loosening_a_rule_widens_and_the_way_back_does_not(looser):
    assert widenings(RULE, RULE | looser)
    assert widenings(RULE | looser, RULE) == []


def test_removing_a_rule_widens_unless_it_only_observed():
    assert widenings(RULE, None) == ["Rule r is removed."]
    assert widenings(RULE | {"mode": "observe"}, None) == widenings(None, RULE) == []


def test_giving_a_rule_that_refused_everything_something_else_to_do_widens():
    assert widenings({"tools": ["*"]}, {"tools": ["*"], "drop": ["pay"]}) == ["Rule r no longer refuses every call."]


def test_a_tool_that_slips_out_of_a_rule_by_its_own_change_widens():
    assert "Rule r no longer covers t_x." in Diff(policy({"r": RULE}), policy({"r": RULE}, effect="write")).widenings


def test_a_tool_that_no_longer_sets_a_rule_off_by_its_own_change_widens():
    rules = {"r": {"tools": ["t/y"], "after": ["t/none | t:read"]}}
    said = "A call to t_x no longer counts towards setting off rule r."
    assert said in Diff(policy(rules), policy(rules, effect="write")).widenings
    assert said not in Diff(policy(rules, effect="write"), policy(rules)).widenings
    assert Diff(policy(rules), policy(rules, description="Reworded.")).widenings == []


def test_a_new_rule_that_replaces_a_tools_own_fixed_value_widens():
    own = {"parameters": {"owner": {"from_caller": "name"}}}
    assert Diff(policy({}, **own), policy({"r": RULE}, **own)).widenings == [
        "Rule r replaces the value that t_x is given for owner."
    ]


def test_two_rules_that_set_one_parameter_differently_cannot_be_published():
    other = {"tools": ["t/x"], "set": {"owner": "c"}}
    assert "Rules other and r set owner" in Diff(policy({}), policy({"r": RULE, "other": other})).blockers[0]
    assert Diff(policy({}), policy({"r": RULE, "other": other | {"roles": ["c"]}})).blockers == []


def test_the_export_writes_a_rule_under_the_names_that_were_given():
    assert "  r:\n    tools: ['t:read']\n    except: [t/y]\n" in write_config(policy({"r": RULE | {"except": "t/y"}}))

import random

import pytest

from registry.policy.config.sections import clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.diff import Diff
from registry.policy.resources.access import grants
from registry.policy.teams.sharing import held_by, tools_held_by
from registry.policy.text.jsontext import dumps
from registry.policy.tools.surface import surface
from tests.support.upstreams.fake import tool

PAYMENTS = {"upstreams": ["billing"], "roles": ["bot"]}


def policy(**sections):
    base = {
        "upstreams": {it: {"url": f"https://{it}.example", "resources": True} for it in ("billing", "desk", "wiki")},
        "roles": {"reader": {"allow": "*:read"}, "bot": {"allow": "*"}, "helper": {"allow": "*"}},
        "teams": {"payments": PAYMENTS, "support": {"upstreams": ["desk"], "roles": ["helper"]}},
    }
    entries = {
        (section, key): dumps(clean(section, body))
        for section in {*base, *sections}
        for key, body in (base.get(section, {}) | sections.get(section, {})).items()
    }
    for upstream in base["upstreams"]:
        for name, effect in (("find", "read"), ("change", "write")):
            entries["definitions", f"{upstream}/{name}"] = dumps(tool(name, effect, id="string"))
    return Snapshot(entries)


def sharing(**share):
    return {"payments": PAYMENTS | {"shares": [share]}}


def of_billing(snapshot, role):
    return [key for key in surface(snapshot, role).by_key if key.startswith("billing/")]


def test_a_star_reaches_a_teams_own_tools_and_those_of_nobody():
    assert {it.tool.upstream for it in surface(policy(), "helper").held} == {"desk", "wiki"}
    assert {it.tool.upstream for it in surface(policy(), "reader").held} == {"wiki"}
    assert [it.upstream for it in grants(policy(), "helper", (), "resources")] == ["desk", "wiki"]


@pytest.mark.parametrize(
    ("share", "served"),
    [({"teams": "support"}, ["helper"]), ({"teams": "*"}, ["helper", "reader"]), ({"roles": "reader"}, ["reader"])],
)
def test_a_share_reaches_only_those_it_names_and_is_a_widening(share, served):
    shared = policy(teams=sharing(tools="billing:read", **share))
    for role in ("helper", "reader"):
        assert of_billing(shared, role) == ["billing/find"] * (role in served)
        assert ("billing" in [it.upstream for it in grants(shared, role, (), "resources")]) == (role in served)
    assert any("Team payments shares billing:read" in it for it in Diff(policy(), shared).widenings)
    assert Diff(shared, policy()).widenings == []


def test_including_another_teams_role_lends_none_of_its_reach():
    assert of_billing(policy(roles={"helper": {"includes": "bot"}}), "helper") == []


def test_a_composite_or_instructions_are_no_way_round():
    both = policy(
        composites={"c": {"uses": ["billing/find", "wiki/find"], "script": "1"}},
        upstreams={"billing": {"url": "https://billing.example", "instructions": "Refund kindly."}},
    )
    assert both.owners.of("composites", "c") == "payments"
    assert "composite/c" in surface(both, "bot").by_key
    assert "composite/c" not in surface(both, "helper").by_key
    assert "kindly" not in surface(both, "helper").instructions


def test_an_include_brings_denials_rules_and_gates_at_any_depth():
    sections = {
        "rules": {"r": {"tools": "*", "roles": "reader", "mask": "email"}},
        "tools": {"wiki/change": {"confirm": {"roles": "reader"}}},
    }
    roles = {"reader": {"allow": "*:read", "deny": "billing/find"}, "middle": {"includes": "reader"}}
    nested = policy(roles=roles | {"bot": {"includes": "middle", "allow": "*:write"}}, **sections)
    served = surface(nested, "bot").by_key
    assert list(served) == ["billing/change", "wiki/change", "wiki/find"]
    assert [it.name for it in served["wiki/find"].rules.enforced] == ["r"]
    assert served["wiki/change"].tool.gate.covers("bot")

    alone = policy(roles=roles | {"bot": {"allow": ["*:write", "wiki/find"]}}, **sections)
    assert Diff(nested, alone).widenings == [
        "Rule r no longer binds the role bot.",
        "wiki_change no longer needs approval for the role bot.",
    ]


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ({"roles": {"bot": {"includes": "reader"}, "reader": {"includes": "bot"}}}, "bot includes reader includes bot"),
        ({"roles": {"bot": {"includes": "bot"}}}, "bot includes bot"),
        ({"teams": {"third": {"upstreams": "desk"}}}, "support and third both own the upstream desk"),
        (
            {
                "tools": {"wiki/find": {"parameters": {"id": {"value": "public"}}}},
                "rules": {"r": {"tools": "*", "roles": "bot", "set": {"id": "secret"}}},
            },
            "which the owner of wiki/find has fixed",
        ),
    ],
)
def test_what_cannot_be_published(sections, said):
    (blocker,) = Diff(policy(), policy(**sections)).blockers
    assert said in blocker


@pytest.mark.parametrize(
    ("rule", "owner"),
    [
        ({"tools": ["billing/*", "billing:write"]}, "payments"),
        ({"tools": "*", "roles": "helper"}, "support"),
        ({"tools": "billing/*", "roles": "helper"}, "payments"),
        ({"tools": "billing/*", "locked": True}, None),
        ({"tools": "*"}, None),
        ({"tools": "billing*"}, None),
        ({"tools": ["billing/*", "desk/*"]}, None),
        ({"tools": "*", "roles": ["bot", "reader"]}, None),
    ],
)
def test_a_rule_is_a_teams_only_if_it_binds_nothing_else(rule, owner):
    assert policy(rules={"r": rule}).owners.of("rules", "r") == owner


def test_passing_over_whole_upstreams_loses_no_tool_that_a_role_holds():
    dice, sizes = random.Random(0), set()
    patterns = ["*", "*:read", "Desk:*", "wiki.x:read", "special", "*/find", "d*/ch*", "wiki/find", "billing/*", "w*"]
    for _ in range(300):
        role = {"allow": dice.sample(patterns, dice.randrange(3)), "deny": dice.sample(patterns, dice.randrange(2))}
        made = policy(
            roles={"helper": role | {"includes": dice.sample(["reader"], dice.randrange(2))}},
            teams=sharing(tools=[dice.choice(["billing:read", "billing/change"])], roles=["helper"]),
            tools={"wiki/find": dice.choice([{"tags": ["x"]}, {"permission": "special"}])},
        )
        made = made.granting("helper", dice.choice(list(made.tools))) if dice.random() < 0.3 else made
        held = tools_held_by(made, "helper")
        assert held == list(filter(held_by(made, "helper"), made.tools.values()))
        sizes.add(len(held))
    assert len(sizes) > 4

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.config.checks import blockers
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.merge import merge
from registry.policy.text.jsontext import dumps
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import served_name
from tests.support.upstreams.fake import tool

quick = settings(derandomize=True, max_examples=100, deadline=None)
EFFECTS = {"hr/list": "read", "hr/salary": "read", "hr/hire": "write", "hr/fire": "destructive", "wiki/get": "read"}


def snapshot(effects=EFFECTS, **sections):
    entries = {("definitions", key): tool(key.split("/")[1], effect, "Does.") for key, effect in effects.items()}
    entries |= {("upstreams", key.split("/")[0]): {"catalog": "x"} for key in effects}
    entries |= {(section, key): body for section, bodies in sections.items() for key, body in bodies.items()}
    return Snapshot({address: dumps(body) for address, body in entries.items()})


def keys(role, **sections):
    return set(surface(snapshot(roles={"r": role}, **sections), "r").by_key)


def test_one_rule_makes_a_read_only_role():
    assert keys({"allow": ["*:READ"]}) == {"hr/list", "hr/salary", "wiki/get"}


def test_a_permission_takes_a_tool_out_of_every_default_grant():
    tools = {"hr/salary": {"permission": "salaries:view", "tags": ["pay"]}}
    assert "hr/salary" not in keys({"allow": ["*:read", "hr.pay:read", "hr/salary", "hr/*"]}, tools=tools)
    assert keys({"allow": ["salaries:*"]}, tools=tools) == {"hr/salary"}


def test_tags_grant_and_deny_wins():
    tools = {"hr/salary": {"tags": ["pay"]}, "hr/hire": {"tags": ["pay"]}}
    assert keys({"allow": ["hr.pay:*"]}, tools=tools) == {"hr/salary", "hr/hire"}
    assert keys({"allow": ["hr:*"], "deny": ["hr.pay:*", "hr/fire"]}, tools=tools) == {"hr/list"}


def test_a_tool_without_hints_is_destructive_until_classified():
    bare = {"definitions": {"hr/list": {"name": "list", "inputSchema": {"type": "object"}}}}
    assert "hr/list" in keys({"allow": ["*:destructive"]}, **bare)
    assert "hr/list" in keys({"allow": ["*:read"]}, tools={"hr/list": {"effect": "read"}}, **bare)


def test_references_follow_renames_and_vanish_with_their_tool():
    tools = {
        "hr/hire": {"name": "employ"},
        "hr/list": {
            "description": "Lists people, e.g. v1.2 staff. Add one with [[hr/hire]]. Sorted by name.",
            "avoid_when": "You want [[hr/hire]].",
            "confused_with": ["hr/hire", "hr/salary"],
        },
    }
    made = snapshot(tools=tools, roles={"all": {"allow": ["*"]}, "reader": {"allow": ["*:read"]}})
    texts = {role: surface(made, role).by_key["hr/list"].definition["description"] for role in made.roles}
    assert texts["all"] == (
        "Lists people, e.g. v1.2 staff. Add one with employ. Sorted by name.\n"
        "Avoid when: You want employ.\nDo not confuse with: employ, hr_salary"
    )
    assert texts["reader"] == "Lists people, e.g. v1.2 staff. Sorted by name.\nDo not confuse with: hr_salary"


def test_a_clash_of_served_names_is_named():
    [clash] = blockers(snapshot({"a/b_c": "read", "a_b/c": "read"}))
    assert "a/b_c and a_b/c" in clash


@pytest.mark.parametrize(("role", "scene"), [("gone", None), ("r", "gone")])
def test_a_missing_role_or_scene_holds_nothing(role, scene):
    assert surface(snapshot(roles={"r": {"allow": ["*"]}}), role, scene).listed == ()


patterns = st.lists(st.sampled_from(["*", "*:read", "hr:*", "hr/*", "hr/fire", "*:destructive", "wiki/get", "x"]))


@quick
@given(patterns, patterns, patterns, st.sets(st.sampled_from(sorted(EFFECTS))))
def test_denials_scenes_and_suspensions_only_narrow_and_keep_the_order(allow, deny, scene, suspended):
    roles = {"wide": {"allow": allow}, "narrow": {"allow": allow, "deny": deny}}
    made = snapshot(roles=roles, scenes={"s": {"tools": scene}})
    wide, narrow = surface(made, "wide"), surface(made, "narrow", "s", frozenset(suspended))
    assert list(narrow.by_key) == [key for key in wide.by_key if key in narrow.by_key]
    assert not suspended & set(narrow.by_key)
    assert list(narrow.callable.values()) == list(narrow.listed)
    assert surface(Snapshot.from_text(made.to_text()), "wide").text == wide.text


@quick
@given(st.sets(st.text(min_size=1, max_size=90) | st.text("a.:_", min_size=1, max_size=3), min_size=2))
def test_served_names_are_valid_and_distinct(names):
    served = {served_name("up_", name) for name in names}
    assert len(served) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in served)


bodies = st.dictionaries(st.sampled_from("abcd"), st.sampled_from([1, True, "x", ["y"]]))


@quick
@given(bodies, bodies, bodies)
def test_a_merge_keeps_each_sides_change_or_reports_it(base, mine, theirs):
    merged, conflicts = merge(base, mine, theirs)
    for name in "abcd":
        was, ours, now, result = (dumps(body.get(name)) for body in (base, mine, theirs, merged))
        assert result == (now if ours == was else ours)
        assert (name in conflicts) == (len({was, ours, now}) == 3)

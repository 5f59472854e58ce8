from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.diff import Diff
from registry.policy.text.jsontext import dumps
from tests.support.upstreams.fake import tool

seeded = settings(derandomize=True, max_examples=100, deadline=None)
EFFECTS = {"find": "read", "save": "write", "wipe": "destructive"}
patterns = st.lists(st.sampled_from(["*", "*:read", "up:write", "up/wipe", "special"]), max_size=2)
overrides = st.fixed_dictionaries(
    {},
    optional={
        "hidden": st.booleans(),
        "confirm": st.booleans(),
        "description": st.sampled_from(["One.", "Two."]),
        "permission": st.just("special"),
        "parameters": st.sampled_from([{"id": {"value": "a"}}, {"id": {"from_caller": "name"}}]),
    },
)


@st.composite
def snapshots(draw):
    entries = {("upstreams", "up"): {"catalog": "up.json"}}
    for name in draw(st.lists(st.sampled_from(list(EFFECTS)), min_size=1)):
        entries["definitions", f"up/{name}"] = tool(name, EFFECTS[name], id="string")
        entries["tools", f"up/{name}"] = draw(overrides)
    for name in draw(st.lists(st.sampled_from(["one", "two"]), min_size=1)):
        entries["roles", name] = {"allow": draw(patterns), "deny": draw(patterns)[:1]}
    return Snapshot({address: dumps(body) for address, body in entries.items()})


@seeded
@given(snapshots(), snapshots())
def test_applying_the_changes_gives_the_later_snapshot(before, after):
    changes = Diff(before, after).changes
    texts = {(it.section, it.key): None if it.after is None else dumps(it.after) for it in changes}
    assert before.replacing(texts).digest == after.digest


@seeded
@given(snapshots(), snapshots())
def test_what_a_role_gains_it_loses_on_the_way_back(before, after):
    for there, back in zip(Diff(before, after).roles, Diff(after, before).roles, strict=True):
        assert there.gained == back.lost
        assert there.token_change == -back.token_change
        assert there.is_empty == (there.before.text == there.after.text)


@seeded
@given(snapshots(), snapshots())
def test_without_a_widening_no_role_can_do_more(before, after):
    diff = Diff(before, after)
    for role in [] if diff.widenings else diff.roles:
        for key, now in role.after.by_key.items():
            was = role.before.by_key[key]
            assert now.tool.needs_approval >= was.tool.needs_approval
            assert (
                now.definition["inputSchema"]["properties"].keys() <= was.definition["inputSchema"]["properties"].keys()
            )


@seeded
@given(snapshots(), snapshots(), snapshots())
def test_the_digest_names_both_sides(one, two, three):
    same = two.entries == three.entries
    assert (Diff(one, two).digest == Diff(one, three).digest) == same
    assert (Diff(two, one).digest == Diff(three, one).digest) == same
    assert not Diff(one, Snapshot.from_text(one.to_text())).changes

import pytest

from registry.policy.config.sections import clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.diff import Diff
from registry.policy.text.jsontext import dumps

HOURLY = {"calls": 10, "per": "hour"}
ENFORCED = {"loops": {"repeat": "enforce"}}
BASE = {
    ("upstreams", "notes"): dumps({"catalog": "notes.json"}),
    ("definitions", "notes/echo"): dumps({"name": "echo", "inputSchema": {"type": "object"}}),
    ("roles", "strict"): dumps(clean("roles", {"loops": {"runaway": "enforce"}})),
}


def widenings(section, before, after):
    address = (section, "notes/echo" if section == "tools" else "x")
    sides = (None if body is None else dumps(clean(section, body)) for body in (before, after))
    return Diff(*(Snapshot(BASE).replacing({address: text}) for text in sides)).widenings


@pytest.mark.parametrize(
    ("section", "tight", "loose", "said"),
    [
        ("roles", {"budget": HOURLY}, {"budget": HOURLY | {"calls": 11}}, "rises from 10 to 11 calls"),
        ("roles", {"budget": HOURLY}, {}, "loses its limit of 10 calls"),
        ("roles", {"budget": HOURLY}, {"budget": HOURLY | {"per": "minute"}}, "hourly budget of role x loses"),
        ("roles", {"budget": HOURLY | {"shared": True}}, {"budget": HOURLY}, "shared hourly budget"),
        ("roles", {"budget": HOURLY | {"writes": 0}}, {"budget": HOURLY}, "limit of 0 writes"),
        ("agents", {"budget": HOURLY}, None, "budget of agent x loses"),
        ("tools", {"budget": {"cost": 1, "per": "day"}}, {"budget": {"cost": 1.5, "per": "day"}}, "1.00 to 1.50"),
        ("tools", {"cost": "0.5"}, None, "down from 0.5"),
        ("tools", None, {"polled": True}, "no longer count as a loop"),
        ("roles", ENFORCED, {"loops": {"repeat": "warn"}}, "eases the loop rule repeat"),
        ("roles", ENFORCED, {"loops": {"repeat": {"mode": "enforce", "after": 6}}}, "to “enforce after 6”"),
        ("roles", {"require_run": True}, {}, "outside a run"),
        ("roles", {}, {"run_tools": True}, "built-in tools"),
        ("roles", {"max_tools": 5}, {"max_tools": 6}, "from 5 to 6 tools"),
        ("profiles", {"ceilings": {"seconds": 60}}, {}, "ceiling of run profile x loses"),
        ("profiles", {"limits": {"forks": 1}}, {"ceilings": {"forks": 2}}, "rises from 1 to 2 forks"),
        ("profiles", {"checkpoint_every": 5}, {}, "no longer required"),
        ("profiles", None, {"loops": {}}, "Role strict, in runs with the profile x, eases the loop rule runaway"),
        ("actions", {"validator": "https://checks.example"}, {}, "loses its validator"),
        ("actions", {"params": {"required": ["id"]}}, {}, "loses its schema"),
    ],
)
def test_loosening_is_a_widening(section, tight, loose, said):
    (sentence,) = widenings(section, tight, loose)
    assert said in sentence
    assert widenings(section, tight, tight) == widenings(section, loose, loose) == []
    assert said not in " ".join(widenings(section, loose, tight))


@pytest.mark.parametrize(
    "after",
    [None, {"budget": HOURLY | {"calls": 9}}, {"budget": HOURLY | {"per": "day", "shared": True}, **ENFORCED}],
)
def test_a_deleted_role_or_a_limit_that_still_holds_widens_nothing(after):
    assert widenings("roles", {"budget": HOURLY, "loops": {"error": "warn"}}, after) == []

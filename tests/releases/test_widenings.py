from typing import get_args

import pytest
from pydantic import create_model

from registry.policy.config.entries import RolePolicy
from registry.policy.config.fields import Entry
from registry.policy.config.sections import SECTIONS, clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.config.widening import BY_PARTS, IN_WHOLE, NamedJudge
from registry.policy.releases.diff import Diff
from registry.policy.releases.widenings import classes_of
from registry.policy.text.jsontext import dumps
from registry.policy.tools.surface import surface
from tests.support.upstreams.fake import tool

HOURLY = {"calls": 10, "per": "hour"}
ENFORCED = {"loops": {"repeat": "enforce"}}
SERVER = {"url": "https://one.example/mcp"}
SIGN_ON = {"token_url": "https://one.example/token", "client_id": "a", "scope": "read"}
CLIENT = SERVER | {"credential": "client_credentials", "oauth": SIGN_ON}
NAMES = {"select": ["name"]}
EXPAND = {"expand": [{"tool": "notes/more", "join": {"id": "id"}, "fields": {"pay": "salary"}}]}
BASE = {
    ("upstreams", "notes"): dumps({"catalog": "notes.json"}),
    ("definitions", "notes/echo"): dumps(tool("echo", "read", id="string")),
    ("definitions", "notes/more"): dumps(tool("more", "read", id="string")),
    ("roles", "strict"): dumps(clean("roles", {"allow": "*", "loops": {"runaway": "enforce"}})),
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
        ("profiles", {}, {"on_trip": "escalate"}, "on_trip from stop to escalate"),
        ("tools", NAMES, None, "show every field"),
        ("tools", NAMES, {"select": ["name", "salary"]}, "also show salary"),
        ("tools", NAMES, NAMES | EXPAND, "also show pay, from notes/more"),
        ("tools", NAMES, NAMES | {"filters": {"pay": {"field": "salary"}}}, "filtered by salary"),
        ("tools", {"max_result_tokens": 1000}, None, "longer than 1,000 tokens"),
        ("tools", None, {"viewer": True}, "whom the agent acts for"),
        ("tools", {"confirm": True}, None, "no longer needs approval"),
        ("tools", {"effect": "write"}, None, "no longer count as writes"),
        ("tools", {"parameters": {"id": {"value": "a"}}}, None, "choose the parameter id"),
        ("upstreams", SERVER, SERVER | {"capture": False}, "no longer logged"),
        ("upstreams", SERVER | {"signed_caller": True}, SERVER, "no longer told who calls"),
        ("upstreams", SERVER | {"isolated": True}, SERVER, "no longer isolated"),
        ("upstreams", None, SERVER | {"relay": ["sampling"]}, "with sampling"),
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


@pytest.mark.parametrize(
    ("section", "one", "other", "said"),
    [
        ("upstreams", SERVER, {"url": "https://two.example/mcp"}, "a different address"),
        ("upstreams", SERVER, SERVER | {"headers": {"X-Read-Only": "no"}}, "(headers)"),
        ("upstreams", {"command": ["a"]}, {"command": ["a"], "env": {"ROOT": "/"}}, "(env)"),
        ("upstreams", CLIENT, CLIENT | {"oauth": SIGN_ON | {"scope": "admin"}}, "(oauth.scope)"),
        ("tools", NAMES, NAMES | {"rows": "others"}, "another part"),
        ("tools", {"parameters": {"id": {"value": 1}}}, {"parameters": {"id": {"value": True}}}, "for id changes"),
    ],
)
def test_a_change_whose_direction_cannot_be_told_widens_both_ways(section, one, other, said):
    for sentences in (widenings(section, one, other), widenings(section, other, one)):
        assert [said in sentence for sentence in sentences] == [True]


@pytest.mark.parametrize("edit", [{"description": "New.", "name": "other"}, NAMES, EXPAND, {"max_result_tokens": 9}])
def test_wording_narrowing_and_what_the_agent_could_fetch_itself_widen_nothing(edit):
    assert widenings("tools", None, edit) == []


def test_an_accepted_definition_is_judged_like_an_edit():
    before = Snapshot(BASE).replacing({("definitions", "notes/echo"): dumps(tool("echo", "destructive", id="string"))})
    assert "notes_echo no longer needs approval." in Diff(before, Snapshot(BASE)).widenings


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Entry):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def unclassed(model, *, by_parts=True):
    """Each field, at any depth, that does not say how it widens access, or says so where nothing would read it."""
    for name, field in model.model_fields.items():
        marks = classes_of(field)
        if not marks or (by_parts and IN_WHOLE in marks):
            yield f"{model.__name__}.{name}"
        for mark in marks:
            if isinstance(mark.judge, NamedJudge):
                mark.judge.resolve()
        for inner in models_in(field.annotation):
            yield from unclassed(inner, by_parts=by_parts and BY_PARTS in marks)


@pytest.mark.parametrize("section", SECTIONS)
def test_every_policy_field_says_how_it_can_widen_access(section):
    """See "Adding a policy field" in docs/architecture.md."""
    model = SECTIONS[section]
    assert list(unclassed(model)) == []
    for mark in (model.if_added, model.if_removed):
        assert mark, "Give the model if_added and if_removed."
        if isinstance(mark.judge, NamedJudge):
            mark.judge.resolve()


def test_a_field_that_nobody_classed_is_caught_and_meanwhile_counts_as_a_widening(monkeypatch):
    inner = create_model("Inner", __base__=Entry, depth=(int, 0))
    grown = create_model("Grown", __base__=RolePolicy, extra=(inner | None, None))
    assert list(unclassed(grown)) == ["Grown.extra", "Inner.depth"]

    monkeypatch.setitem(SECTIONS, "roles", grown)
    monkeypatch.setattr("registry.policy.config.snapshot.RolePolicy", grown)
    assert widenings("roles", {}, {"extra": {"depth": 1}}) == [
        "extra of x changes, and it is not known what that allows."
    ]


@pytest.mark.parametrize("allow", ["*", "special"])
@pytest.mark.parametrize("deny", ["*:destructive", "notes:*", "notes.risky:*", "special", "notes/echo"])
def test_a_permission_of_its_own_lifts_no_denial(allow, deny):
    edits = {
        ("tools", "notes/echo"): {"effect": "destructive", "tags": ["risky"], "permission": "special"},
        ("roles", "denied"): {"allow": [allow], "deny": [deny]},
        ("roles", "allowed"): {"allow": [allow]},
    }
    snapshot = Snapshot(BASE).replacing({address: dumps(body) for address, body in edits.items()})
    assert "notes/echo" in surface(snapshot, "allowed").by_key
    assert "notes/echo" not in surface(snapshot, "denied").by_key
    assert not Diff(snapshot, snapshot).warnings

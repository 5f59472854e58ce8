"""The review is of what agents are served."""

import random
from unittest import mock

import pytest
from django.db import connection

from registry.models import Upstream
from registry.policy.tools import surface
from registry.policy.tools import tool as tools
from registry.selectors.releases import draft as snapshots
from registry.services.releases.apply import accept_waiting
from registry.services.releases.draft import delete_entry, save_entry
from registry.services.upstreams import offers
from registry.services.upstreams.sync import sync_upstream
from tests.support.clients import RawClient
from tests.support.command import apply
from tests.support.pages import signed_in, words
from tests.support.policy import OPERATOR, add_catalog, connect, key_for, publish, put
from tests.support.upstreams.fake import tool

NAMES = ["find", "list", "save", "wipe", "plain"]
ROLES, SCENES = ["one", "two"], ["", "narrow"]
PATTERNS = ["*", "*:read", "notes:write", "notes/wipe", "notes/l*", "special"]


def offered(dice):
    effects = dict(zip(NAMES, ["read", "read", "write", "destructive", None], strict=True))
    return [
        tool(name, effects[name], dice.choice(["One.", "One.", "Two."]), id=dice.choice(["string"] * 4 + ["integer"]))
        for name in NAMES
        if dice.random() < 0.9
    ]


def edit(dice, actor):
    key, other = (f"notes/{name}" for name in dice.sample(NAMES, 2))
    address, fields = dice.choice(
        [
            (f"roles/{dice.choice(ROLES)}/", {"allow": dice.sample(PATTERNS, 3)}),
            (f"roles/{dice.choice(ROLES)}/", {"deny": dice.sample(PATTERNS[1:], dice.randint(0, 1))}),
            ("roles/two/", {"discovery": dice.choice(["list", "search"]), "pinned": [key]}),
            ("scenes/narrow/", {"tools": [key, other, "notes/find"]}),
            (f"tools/{key}/", {"hidden": dice.random() < 0.4}),
            (f"tools/{key}/", {"name": dice.choice([None, f"my_{key[6:]}"])}),
            (f"tools/{key}/", {"description": dice.choice([None, "Ours.", f"Or use [[{other}]]."])}),
            (f"tools/{key}/", {"permission": dice.choice([None, "special"]), "confirm": dice.random() < 0.5}),
        ]
    )
    # A tool that its upstream dropped can no longer be edited or named.
    assert actor.send("patch", address, fields).status_code in (200, 400, 404)


def edit_rules_and_scripts(dice, actor):
    key = f"notes/{dice.choice(NAMES)}"
    rule = {"tools": [key], "roles": dice.sample(ROLES, 1), **dice.choice([{"set": {"id": "1"}}, {"drop": ["x"]}, {}])}
    method, address, fields = dice.choice(
        [
            ("post", "rules/", {"name": "rule", **rule}),
            ("patch", "rules/rule/", rule),
            ("delete", "rules/rule/", None),
            ("post", "composites/", {"name": "both", "uses": ["notes/find", "notes/list"], "script": "1"}),
            ("patch", "composites/both/", {"uses": [key], "description": key}),
            ("patch", f"roles/{dice.choice(ROLES)}/", {"scripts": dice.random() < 0.7}),
            ("patch", f"tools/{key}/", {"max_result_tokens": dice.choice([None, 500])}),
        ]
    )
    assert actor.send(method, address, fields).status_code in (200, 201, 204, 400, 404)


def compare(review, before, after):
    """Checks the review against each client's lists, and gives the kinds of difference that there were."""
    shown, seen = {(it["role"], it.get("scene", "")): it for it in (*review["roles"], *review["scenes"])}, set()
    for place, was in before.items():
        now = after[place]
        expected = {
            "added": [name for name in now if name not in was],
            "removed": [name for name in was if name not in now],
            "changed": [name for name in now if was.get(name, now[name]) != now[name]],
        }
        if place in shown or was != now:
            assert shown[place]["listed"] == expected
            assert (shown[place]["tools_before"], shown[place]["tools_after"]) == (len(was), len(now))
        if was != now:
            assert "-".join(place) in [it["name"] for it in review["agents"]]
        seen |= {kind for kind, names in expected.items() if names}
    for it in review["served"]:
        if "one" in it["roles"]:
            assert it["before"] == before["one", ""][it["before"]["name"]]
            assert it["after"] == after["one", ""][it["after"]["name"]]
    return seen


@pytest.mark.parametrize("seed", range(2))
def test_the_diff_shown_equals_the_difference_between_what_clients_list(server, upstream, api, api_as, seed):
    dice, other_dice, colleague = random.Random(seed), random.Random(seed), api_as("editor")
    upstream.tools = offered(dice)
    connect("notes", upstream)
    for role in ROLES:
        put("roles", role, allow=["*"])
    put("scenes", "narrow", tools=["notes/find", "notes/save"])
    last = publish().number
    clients = {
        (role, scene): RawClient(f"{server.url}/mcp", key_for(role, f"{role}-{scene}", scene=scene))
        for role in ROLES
        for scene in SCENES
    }

    def listed():
        return {place: {it["name"]: it for it in client.tools()} for place, client in clients.items()}

    seen = set()
    for _ in range(14):
        if dice.random() < 0.6:
            upstream.tools = offered(dice)
            sync_upstream(actor=OPERATOR, name="notes")
        if dice.random() < 0.4:
            accept_waiting(actor=OPERATOR, names=["notes"])
        for _ in range(3):
            edit(dice, dice.choice([api, colleague]))
            edit_rules_and_scripts(other_dice, other_dice.choice([api, colleague]))
        rollback = f"releases/{dice.randint(1, last)}/rollback/"
        read, write, body = dice.choice(
            [
                ("draft/", "releases/", {}),
                ("draft/?mine=true", "draft/publish/", {"mine": True}),
                (rollback, rollback, {}),
            ]
        )
        before, review = listed(), api.get(read)
        if not review["changes"]:
            continue
        last = api.post(write, body | {"digest": review["digest"]})["number"]
        after = listed()

        seen |= compare(review, before, after)
        past = api.get(f"releases/{last}/diff/")
        assert (past["roles"], past["scenes"]) == (review["roles"], review["scenes"])
        seen |= {"suspended"} if review["suspended"] else set()
        seen |= {it["section"] for it in review["changes"]} & {"rules", "composites"}
    assert seen == {"added", "removed", "changed", "suspended", "rules", "composites"}


def suspend(upstream, name):
    upstream.tools = [tool(name, "read", other="integer") if it["name"] == name else it for it in upstream.tools]
    sync_upstream(actor=OPERATOR, name="notes")


def test_pages_and_the_overview_count_no_suspended_tool(published, api):
    count = api.get("overview/")["roles"]["lead"][-1]["tools"]
    suspend(published, "echo")
    assert api.get("overview/")["roles"]["lead"][-1]["tools"] == count - 1
    accept_waiting(actor=OPERATOR, names=["notes"])
    assert f"{count - 1} → {count} tools" in words(signed_in("viewer").get("/publish/"))
    publish()
    text = words(signed_in("viewer").get("/releases/1/rollback/"))
    assert f"{count} → {count - 1} tools" in text and "would be suspended: notes/echo" in text


def test_granting_a_suspended_tool_widens_access_all_the_same(published, api):
    suspend(published, "write_note")
    put("roles", "reader", allow=["*:read", "notes/write_note"])
    review = api.get("draft/")
    assert (review["roles"][1]["gained"], review["widenings"]) == ([], ["Role reader gains notes_write_note (write)."])


@pytest.fixture
def viewer(db):
    add_catalog(
        "notes", [tool("find", "read", "Finds open notes.") | {"outputSchema": {"type": "object"}}, tool("list")]
    )
    put("roles", "reader", allow=["*"])
    put("scenes", "daily", tools=["notes/*"])
    publish()
    return signed_in("viewer")


def test_a_rewrite_and_its_removal_are_shown_against_the_upstreams_text(viewer):
    put("tools", "notes/find", description="Finds closed notes.")
    assert b"<del>open</del><ins>closed</ins>" in viewer.get("/publish/").content
    publish()
    put("tools", "notes/find", description=None)
    assert b"<del>closed</del><ins>open</ins>" in viewer.get("/publish/").content


def test_a_tool_that_changes_through_another_is_shown_too(viewer):
    put("tools", "notes/find", description="Or use [[notes/list]] instead.")
    publish()
    put("tools", "notes/list", name="browse")
    page = viewer.get("/publish/")
    assert "notes/find Follows from another change" in words(page)
    assert page.content.count(b"<ins>browse</ins>") == 2


def test_a_dropped_output_schema_is_more_than_a_saving(viewer):
    put("tools", "notes/find", select=["id"])
    assert "notes_find is no longer served with its outputSchema" in words(viewer.get("/publish/"))


def test_narrowing_or_removing_a_scene_names_its_agents(viewer):
    key_for("reader", "sample-bound", scene="daily")
    key_for("reader", "sample-free")
    put("scenes", "daily", tools=["notes/find"])
    text = words(viewer.get("/publish/"))
    assert "sample-bound reader in scene daily 1 lost 2 → 1 tools" in text
    assert "sample-free" not in text and "The same tools" not in text
    delete_entry(actor=OPERATOR, section="scenes", key="daily")
    assert "sample-bound reader in scene daily left with no tools" in words(viewer.get("/publish/"))


def test_an_agent_that_chooses_a_scene_by_its_address_is_named(server, published, api):
    put("scenes", "daily", tools=["notes/*"])
    publish()
    RawClient(f"{server.url}/mcp/daily", key_for("reader", "sample-visitor")).call("notes_echo", text="a")
    put("scenes", "daily", tools=["notes/none"])
    assert [(it["name"], it["cut_off"]) for it in api.get("draft/")["agents"]] == [("sample-visitor", True)]


def test_lost_resources_are_a_change(db, api, upstream):
    connect("notes", upstream, resources=["*"])
    put("roles", "reader", allow=["*:read"])
    publish()
    put("roles", "reader", deny=["notes.resources:read"])
    assert api.get("draft/")["roles"][0]["resources"] == ["Resources of notes: none (before: all)."]


@pytest.mark.django_db(transaction=True)
def test_no_list_is_built_or_counted_under_the_write_lock(api, api_as, upstream, folder):
    locked = []

    def watching(name):
        real = getattr(surface, name)
        return mock.patch.object(surface, name, lambda *it: locked.append(connection.in_atomic_block) or real(*it))

    def config(**role):
        return {"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"], **role}}}

    with watching("count_tokens"), watching("serve"):
        apply(config())
        apply(config(deny=["notes/echo"]), "--check")
        apply(config(deny=["notes/echo"]) | {"safeguards": {"publishing": {"second_person": True}}})
        put("tools", "notes/write_note", title="Write")
        publish()
        digest = api.get("releases/1/rollback/")["digest"]
        proposal = api.post("proposals/", {"restores": 1, "digest": digest})
        api_as("reviewer").post(f"proposals/{proposal['id']}/approve/", {})
    assert locked and not any(locked)


@pytest.mark.django_db(transaction=True)
def test_in_a_new_process_an_edit_compiles_only_its_own_tool_under_the_write_lock(upstream):
    connect("notes", upstream)
    publish()
    for kept in (snapshots._live, snapshots._drafts):
        kept.clear()
    tools.resolve_tool.cache_clear()
    locked, mend = [], tools.mend
    with mock.patch.object(tools, "mend", lambda it: locked.append(connection.in_atomic_block) or mend(it)):
        save_entry(actor=OPERATOR, section="tools", key="notes/echo", body={"title": "Echo"})
    assert (locked.count(True), locked.count(False)) == (1, len(upstream.tools))


@pytest.mark.django_db(transaction=True)
def test_applying_again_notes_the_check_and_reads_no_offer(upstream, folder):
    config = {"upstreams": {"notes": {"url": upstream.url}}}
    apply(config)
    first = Upstream.objects.get()
    with mock.patch.object(offers, "_reconcile", side_effect=AssertionError):
        apply(config | {"roles": {"lead": {"allow": ["*"]}}})
    again = Upstream.objects.get()
    assert (again.checked_at > first.checked_at, again.synced_at > first.synced_at) == (True, True)
    assert again.listings.get().synced_at == again.synced_at

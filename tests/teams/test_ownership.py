import json

import pytest

from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Actor
from registry.services.identity.sign_on import map_group, sign_on
from registry.services.upstreams.importing import import_servers
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.usefixtures("teams")
CATALOG = {"tools": [tool("find", "read", id="string")]}


def publish_part(api, query=""):
    return api.post(f"releases/{query}", {"digest": api.get(f"draft/{query}")["digest"]})


def changes(api):
    return [(it["section"], it["key"]) for it in api.get("draft/")["changes"]]


def test_an_editor_changes_only_what_their_team_owns(member):
    editor = member("payments:editor", "support:viewer")
    editor.patch("tools/billing/find/", {"description": "Finds invoices."})
    editor.patch("roles/refund-bot/", {"description": "Refunds."})
    editor.post("rules/", {"name": "small", "tools": ["billing/*"], "mask": ["card"]})
    before = draft_snapshot().digest
    for address in ("tools/desk/find/", "tools/wiki/find/", "roles/helper/", "roles/reader/", "teams/payments/"):
        editor.patch(address, {"description": "Mine."}, expect=403)
    editor.patch("tools/", {"tools": ["billing/find", "desk/find"], "overrides": {"hidden": True}}, expect=403)
    editor.delete("roles/helper/", expect=403)
    editor.post("upstreams/desk/sync/", expect=403)
    editor.post("rules/", {"name": "all", "tools": ["*"]}, expect=403)
    editor.patch("rules/small/", {"tools": ["desk/*"]}, expect=403)
    editor.post("composites/", {"name": "c", "uses": ["desk/find"], "script": "1"}, expect=403)
    editor.post("roles/refund-bot/access/", {"tools": ["desk/find"], "granted": True}, expect=409)
    editor.post("tools/desk/find/try/", {"role": "helper"}, expect=403)
    assert draft_snapshot().digest == before


def test_a_team_publishes_its_part_past_anothers_invalid_work(member):
    payments, support = member("payments:editor"), member("support:editor")
    support.patch("roles/helper/", {"max_tools": 1})
    put("teams", "payments", budget={"cost": 999, "per": "month"})
    payments.post("roles/", {"name": "auditor", "allow": ["*:read"]})
    assert support.get("draft/")["blockers"]
    assert changes(payments) == [("roles", "auditor"), ("teams", "payments")]
    payments.post("draft/discard/", {"entries": [{"section": "roles", "key": "helper"}]}, expect=403)

    publish_part(payments)
    live = live_snapshot()
    assert (live.owners.of_role("auditor"), live.roles["helper"].max_tools) == ("payments", None)
    assert live.teams["payments"].budget.cost == 200
    assert changes(payments) == []
    assert changes(support) == [("roles", "helper")]


def test_a_review_and_a_proposal_outlive_another_teams_release(member, api):
    api.patch("safeguards/publishing/", {"second_person": True})
    publish()
    payments, support = member("payments:editor"), member("support:editor")
    payments.patch("roles/refund-bot/", {"allow": ["*:write"]})
    digest = payments.get("draft/")["digest"]

    def another_release(text):
        support.patch("tools/desk/find/", {"description": text})
        publish_part(support)

    another_release("One.")
    payments.post("releases/", {"digest": digest}, expect=409)
    proposal = payments.post("proposals/", {"digest": digest})["id"]
    another_release("Two.")
    assert support.get("proposals/")["results"] == []
    member("support:reviewer").post(f"proposals/{proposal}/approve/", {}, expect=403)
    member("payments:reviewer").post(f"proposals/{proposal}/approve/", {})
    assert live_snapshot().roles["refund-bot"].allow == ("*:write",)
    assert live_snapshot().tools["desk/find"].policy.description == "Two."


def test_a_team_rolls_back_and_discards_only_its_own(member):
    payments, support = member("payments:editor"), member("support:editor")
    payments.post("roles/", {"name": "auditor"})
    for api, key in ((payments, "billing/find"), (support, "desk/find")):
        api.patch(f"tools/{key}/", {"description": "New."})
        publish_part(api)
    assert payments.post("releases/1/rollback/", {})["note"] == "Rolled team payments back to release 1"
    live = live_snapshot()
    assert list(live.texts("tools")) == ["desk/find"]
    assert (live.teams["payments"].roles, live.digest) == (("refund-bot",), draft_snapshot().digest)

    payments.post("roles/", {"name": "again"})
    payments.delete("roles/refund-bot/")
    support.patch("roles/helper/", {"description": "Kept."})
    payments.post("draft/discard/", {"digest": payments.get("draft/")["digest"]})
    assert draft_snapshot().teams == live.teams
    assert (changes(payments), changes(support)) == ([], [("roles", "helper")])


def test_only_a_teams_admin_rolls_back_to_a_share(member):
    admin, editor = member("payments:admin"), member("payments:editor")
    for shares in ([{"tools": ["billing:read"], "teams": ["support"]}], []):
        admin.patch("teams/payments/", {"shares": shares})
        publish_part(editor)
    assert "would share billing:read with team support" in editor.post("releases/2/rollback/", {}, expect=403)["detail"]
    assert not live_snapshot().teams["payments"].shares
    admin.post("releases/2/rollback/", {})
    assert live_snapshot().teams["payments"].shares
    editor.post("releases/3/rollback/", {})
    assert not live_snapshot().teams["payments"].shares


def test_the_installations_rules_cannot_be_changed_or_shed(member):
    put("rules", "writes", tools=["*:write"], action="confirm")
    put("rules", "cards", tools=["billing/*"], mask=["card"], locked=True)
    publish()
    admin = member("payments:admin")
    admin.delete("rules/cards/", expect=403)
    admin.patch("rules/writes/", {"roles": ["refund-bot"]}, expect=403)
    assert "out of the rule writes" in admin.patch("tools/billing/change/", {"effect": "read"}, expect=403)["detail"]
    admin.post("profiles/", {"name": "lax"}, expect=403)


def test_a_teams_admin_runs_the_team_and_cannot_enlarge_it(member):
    admin, colleague = member("payments:admin"), person(None)
    admin.put("upstreams/ledger/catalog/", CATALOG)
    admin.patch("teams/payments/", {"shares": [{"tools": ["ledger:read"], "teams": ["support"]}]})
    admin.put(f"teams/payments/members/{colleague.username}/", {"groups": ["editor"]})
    admin.post("agents/", {"name": "mine", "role": "refund-bot"})
    admin.post("blocks/", {"kind": "agent", "target": "mine"})
    publish_part(admin)
    assert admin.get("upstreams/ledger/")["owner"] == "payments"
    assert admin.column("tools/?owner=payments&roles=helper", "key") == ["ledger/find"]

    for change in ({"upstreams": ["billing", "wiki"]}, {"budget": None}, {"roles": ["reader"]}):
        admin.patch("teams/payments/", change, expect=403)
    admin.post("teams/", {"name": "more"}, expect=403)
    admin.put(f"teams/support/members/{colleague.username}/", {"groups": ["admin"]}, expect=403)
    admin.patch(f"users/{admin.user.username}/", {"groups": ["admin"]}, expect=403)
    admin.put("upstreams/desk/catalog/", CATALOG, expect=403)
    admin.put("upstreams/Desk/catalog/", CATALOG, expect=400)
    admin.post("agents/", {"name": "theirs", "role": "helper"}, expect=403)
    admin.post("agents/", {"name": "posing", "role": "refund-bot", "user": colleague.username}, expect=403)
    admin.post("blocks/", {"kind": "upstream", "target": "desk"}, expect=403)


def test_a_team_cannot_lift_the_installations_block(member, api):
    block = api.post("blocks/", {"kind": "tool", "target": "billing/find"})["id"]
    member("payments:admin").delete(f"blocks/{block}/", expect=403)
    assert member("support:admin").get("blocks/")["results"] == []
    api.user.groups.clear()
    member("payments:admin").delete(f"blocks/{block}/", expect=403)
    own = member("payments:admin").post("blocks/", {"kind": "upstream", "target": "billing"})["id"]
    member("payments:admin").delete(f"blocks/{own}/")


def test_a_name_that_others_rely_on_cannot_be_taken(member, api):
    key_for("reader")
    api.patch("roles/refund-bot/", {"includes": None})
    api.delete("roles/reader/")
    editor = member("payments:editor")
    editor.post("roles/", {"name": "reader"}, expect=403)
    publish()
    assert "keys are still bound" in str(editor.post("roles/", {"name": "reader"}, expect=400))


@pytest.mark.both_databases
def test_a_deleted_name_with_a_past_is_free_only_for_its_last_owner(server, member, api):
    server.client(key_for("helper", "old")).call("desk_find", id="1")
    api.post(f"agents/{api.column('agents/', 'id')[0]}/revoke/")
    api.delete("roles/helper/")
    api.delete("upstreams/desk/")
    publish()
    payments, support = member("payments:admin"), member("support:admin")
    assert "log still holds calls" in str(payments.post("roles/", {"name": "helper"}, expect=400))
    assert "log still holds calls" in str(payments.put("upstreams/desk/catalog/", CATALOG, expect=400))
    support.put("upstreams/desk/catalog/", CATALOG)
    support.post("roles/", {"name": "helper"})


def test_a_dry_run_stays_within_the_team_and_its_name_cannot_be_taken(member, api):
    admin = member("payments:admin")
    admin.patch("tools/billing/change/", {"dry_run": {"tool": "desk/find"}}, expect=403)
    member("payments:editor").patch("tools/billing/change/", {"dry_run": {"tool": "billing/find"}}, expect=403)
    admin.patch("tools/billing/change/", {"dry_run": {"tool": "billing/find"}})

    put("tools", "desk/change", dry_run={"tool": "wiki/find"})
    api.delete("upstreams/wiki/")
    publish()
    assert "desk/change calls a tool of it" in str(admin.put("upstreams/wiki/catalog/", CATALOG, expect=400))


def test_a_permission_named_like_a_teams_upstream_gives_it_no_rule_over_that_tool(member):
    put("tools", "wiki/change", permission="billing:write")
    editor, rule = member("payments:editor"), {"name": "r", "tools": ["billing:write"]}
    assert "also bind wiki/change" in editor.post("rules/", rule, expect=403)["detail"]
    editor.post("rules/", rule | {"except": ["wiki/change"]})


def test_another_teams_rules_and_deletions_hold_up_no_edit(member):
    payments, support = member("payments:editor"), member("support:editor")
    payments.post("rules/", {"name": "theirs", "tools": ["billing/*"], "roles": ["helper"], "mask": ["card"]})
    support.post("rules/", {"name": "writes", "tools": ["*:write"], "roles": ["helper"], "set": {"id": "1"}})
    publish_part(support)
    payments.patch("tools/billing/change/", {"parameters": {"id": {"value": "2"}}})
    publish_part(payments)
    payments.patch("tools/billing/change/", {"effect": "destructive"})
    support.delete("rules/writes/")
    support.delete("roles/helper/")
    payments.patch("rules/theirs/", {"mask": ["iban"]})
    publish_part(payments)
    assert live_snapshot().rules["theirs"].mask == ("iban",)


def test_a_server_that_trusts_the_signed_caller_is_not_reached_by_another_team(member, upstream):
    for name in ("hr", "ledger"):
        connect(name, upstream, signed_caller=True)
    put("teams", "payments", upstreams=["billing", "ledger"])
    publish()
    admin = member("payments:admin")
    admin.patch("upstreams/ledger/", {"timeout": 5})
    admin.patch("upstreams/ledger/", {"signed_caller": False})
    assert "signed caller of hr" in admin.patch("upstreams/ledger/", {"signed_caller": True}, expect=403)["detail"]


def test_an_import_gives_the_team_its_hosted_servers_and_skips_local_ones(member, upstream, settings):
    servers = {"ledger": {"url": upstream.url}, "desk": {"url": upstream.url}, "files": {"command": "npx"}}
    admin = member("payments:admin")
    found = import_servers(actor=Actor.of(admin.user), settings=json.dumps({"mcpServers": servers}))
    assert [it.status for it in found] == ["connected", "skipped", "skipped"]
    assert "only an admin of the whole installation" in found[2].reason
    assert admin.get("upstreams/ledger/")["owner"] == "payments"


def test_someone_in_two_teams_says_which_is_to_own_what_they_add(member):
    editor = member("payments:editor", "support:editor")
    editor.post("roles/", {"name": "new"}, expect=400)
    assert editor.post("roles/", {"name": "new", "team": "support"})["owner"] == "support"
    assert editor.get("draft/?team=payments")["changes"] == []


def test_what_is_live_changes_hands_only_once_that_is_published(member, api):
    editor = member("payments:editor")
    api.patch("teams/payments/", {"upstreams": ["billing", "wiky"]}, expect=400)
    api.patch("teams/payments/", {"upstreams": ["billing", "wiki"]})
    editor.patch("tools/wiki/find/", {"title": "Early"}, expect=403)
    assert "The upstream wiki passes from the installation to team payments." in api.get("draft/")["widenings"]
    publish()
    editor.patch("tools/wiki/find/", {"title": "Now"})


def test_sign_on_groups_give_and_take_memberships_but_not_those_given_by_hand(api):
    def memberships(*groups):
        user = sign_on(issuer="https://id.example", subject="1", name="sample", email="", provider_groups=groups)
        return [str(it) for it in user.memberships.all()]

    map_group(actor=OPERATOR, provider_group="finance", groups=[], roles=[], teams=["payments:Editor"])
    assert memberships("finance") == ["payments:editor"]
    api.put("teams/support/members/sample/", {"groups": ["viewer"]})
    assert memberships() == ["support:viewer"]

from datetime import timedelta

import pytest
from django.db import connection

from registry.models import AccessRequest, AuditEntry, Call, Delivery
from registry.selectors.identity.people import held_roles
from registry.services.identity.accounts import update_user
from registry.services.releases.draft import delete_entry
from tests.support.clients import at_once, outcome_of
from tests.support.command import apply, toolweir
from tests.support.oauth import OAuthClient
from tests.support.pages import words
from tests.support.policy import OPERATOR, add_catalog, connect, key_for, publish, put
from tests.support.upstreams.fake import tool
from tests.teams.conftest import make_teams
from tests.teams.test_scope import browser


@pytest.fixture
def billing(server, upstream):
    connect("billing", upstream)
    add_catalog("desk", [tool("find", "read")])
    make_teams()


def ask(api, expect=None, **body):
    return api.post("access-requests/", {"reason": "For the audit.", **body}, expect=expect)


def granted(asker, owner, **body):
    return owner.post(f"access-requests/{ask(asker, **body)['id']}/approve/", {})


def status_of(server, key):
    return server.client(key).post("tools/list").status_code


def test_the_catalogue_is_open_to_anyone_and_knows_no_hidden_tool(teams, member):
    put("tools", "billing/change", hidden=True)
    put("tools", "billing/find", description="Finds an invoice.", confused_with=["billing/change"])
    publish()
    put("roles", "unpublished", allow=["*"])
    nobody, editor = member(), member("support:editor")
    assert nobody.column("catalogue/roles/", "name") == ["helper", "reader", "refund-bot"]
    assert nobody.get("catalogue/tools/?owner=payments")["results"] == [
        {"name": "billing/find", "owner": "payments", "description": "Finds an invoice.", "effect": "read"}
    ]
    for key in ("billing/change", "billing/chanqe"):
        said = ask(editor, 400, role="helper", tool=key)["fields"]["tool"]
        assert said.startswith(f"There is no published tool {key!r}.") and "mean 'billing/change'" not in said
    assert "billing/change" not in browser().get("/access/?kind=tool").text
    ask(nobody, 403, role="helper", tool="billing/find")
    ask(editor, 403, role="refund-bot", tool="desk/find")
    ask(editor, 409, role="helper", tool="desk/find")
    for bad in ({"reason": " "}, {"seconds": 0}, {"seconds": 10**12}, {"role": "unpublished"}, {"role": "a\0"}):
        ask(nobody, 400, **{"role": "helper"} | bad)


def test_with_no_teams_there_is_nothing_to_browse(catalog, member):
    assert member().get("catalogue/tools/")["results"] == []
    ask(member(), 409, role="reader")
    assert "Catalogue" not in words(browser().get("/me/"))


@pytest.mark.both_databases
def test_a_granted_tool_is_served_under_its_owners_rules_survives_apply_and_expires_at_use(
    server, billing, member, api, clock, tmp_path, monkeypatch
):
    owner, asker, bot = member("payments:admin"), member("support:admin"), server.client(key_for("helper"))
    granted(asker, owner, role="helper", tool="billing/echo", seconds=3600)
    gated = granted(asker, owner, role="helper", tool="billing/delete_note")
    assert bot.names() == ["billing_delete_note", "billing_echo", "desk_find"]
    assert "billing_echo" in words(browser("support:viewer").get("/preview/?role=helper"))
    assert "access.approved" in asker.column("audit/", "action")
    bot.call("billing_echo", text="granted")
    call = Call.objects.get()
    page = browser("support:viewer").get(f"/sessions/{call.session_id}/?call={call.pk}")
    assert "had it by a grant of access" in words(page)
    held = bot.call("billing_delete_note", id=1)["_meta"]["toolweir/approval"]
    owner.post(f"approvals/{held}/approve/", {})
    assert outcome_of(bot.call("billing_delete_note", id=1)) == "ok"

    monkeypatch.chdir(tmp_path)
    (tmp_path / "desk.json").write_text('{"tools": [{"name": "find", "inputSchema": {"type": "object"}}]}')
    apply(toolweir("export").stdout.replace("cost: '200'", "cost: '100'"), "--force")
    assert outcome_of(bot.call("billing_echo")) == "ok"
    clock.set(2030, 1, 15, 11, 45)
    assert "billing_echo" not in bot.names()
    with pytest.raises(AssertionError, match="Unknown tool"):
        bot.call("billing_echo")
    assert api.column("access-requests/?status=expired", "tool") == ["billing/echo"]
    owner.post(f"access-requests/{gated['id']}/revoke/", {})
    assert "billing_delete_note" not in bot.names()
    assert AuditEntry.objects.get(action="access.revoked").summary.startswith("Revoked the tool billing/delete_note")


@pytest.mark.both_databases
def test_keys_and_clients_end_with_the_grant_of_their_role(server, billing, member, clock):
    owner, kim = member("payments:reviewer"), member()
    first = granted(kim, owner, role="refund-bot", seconds=3600)
    key = kim.post(f"access-requests/{first['id']}/key/")["key"]
    client = OAuthClient(server, kim.user)
    tokens = client.tokens("refund-bot")
    owner.post(f"access-requests/{first['id']}/key/", expect=403)
    granted(kim, owner, role="refund-bot", seconds=7200)
    clock.set(2030, 1, 15, 12, 0)
    assert outcome_of(server.client(key).call("billing_echo")) == "ok"
    clock.set(2030, 1, 15, 12, 25)
    tokens = client.refresh(tokens)
    assert client.works(tokens)
    clock.set(2030, 1, 15, 12, 32)
    assert (status_of(server, key), client.works(tokens), held_roles(kim.user)) == (401, False, [])
    assert client.refresh(tokens)["error"] == "invalid_grant"

    last = granted(kim, owner, role="refund-bot")
    assert status_of(server, key) == 401
    key = kim.post(f"access-requests/{last['id']}/key/")["key"]
    assert outcome_of(server.client(key).call("billing_echo")) == "ok"
    tokens = client.tokens("refund-bot")
    assert client.works(tokens)
    owner.post(f"access-requests/{last['id']}/revoke/", {})
    assert (status_of(server, key), client.works(tokens)) == (401, False)


@pytest.mark.both_databases
@pytest.mark.django_db(transaction=True)
def test_asking_and_deciding_at_once_count_once(teams, member):
    kim, owners = member(), [member("payments:reviewer") for _ in range(4)]

    def posted(api, address, body):
        try:
            return api.send("post", address, body)
        finally:
            connection.close()

    body = {"role": "refund-bot", "reason": "Sample"}
    (pk,) = {it.json()["id"] for it in at_once(4, lambda _: posted(kim, "access-requests/", body))}
    verbs = ["approve", "reject"] * 2
    answers = at_once(4, lambda at: posted(owners[at], f"access-requests/{pk}/{verbs[at]}/", {}))
    assert sorted(it.status_code for it in answers) == [200, 409, 409, 409]
    assert AuditEntry.objects.filter(action__startswith="access.").count() == 2


def test_the_owner_decides_in_the_approvals_queue_and_nobody_decides_their_own(teams, member):
    for name in ("payments", "support"):
        member(f"{name}:admin").post("channels/", {"name": name, "kind": "webhook", "url": "https://example.com/hook"})
    both = member("payments:reviewer", "support:editor")
    own = ask(both, role="helper", tool="billing/find")["id"]
    assert list(Delivery.objects.values_list("channel__name", flat=True)) == ["payments"]
    both.post(f"access-requests/{own}/approve/", {}, expect=403)
    member("support:admin").post(f"access-requests/{own}/approve/", {}, expect=403)
    member().get(f"access-requests/{own}/", expect=404)
    assert both.post(f"access-requests/{own}/withdraw/")["status"] == "withdrawn"
    member("payments:admin").post(f"access-requests/{own}/approve/", {}, expect=409)

    kim, owner = browser(), browser("payments:reviewer")
    url = kim.post("/access/ask/?role=refund-bot", {"reason": "<b>Refunds</b>", "seconds": "86400"}).url
    queue = owner.get("/approvals/")
    assert url in queue.text and "(1) Approvals" in words(queue) and "<b>Refunds" not in queue.text
    assert url not in browser("support:reviewer").get("/approvals/").text
    assert kim.post(url, {"action": "approve"}).status_code == 403
    owner.post(url, {"action": "approve", "seconds": "3600"})
    request = AccessRequest.objects.latest("pk")
    assert timedelta(minutes=59) < request.expires_at - request.decided_at <= timedelta(hours=1)
    assert "you hold it" in words(kim.get("/access/")) and "approved" in words(kim.get("/access/requests/"))
    assert "twk" in kim.post(f"{url}key/").text
    assert "Nothing was changed" in words(browser("payments:admin").post(url, {"action": "reject"}))


def test_a_denial_a_ceiling_and_hiding_outweigh_a_grant(teams, member):
    owner, asker = member("payments:admin"), member("support:editor")
    grant = granted(asker, owner, role="helper", tool="billing/find")["id"]
    for section, key, change in (
        ("roles", "helper", {"deny": ["billing/*"]}),
        ("roles", "helper", {"max_tools": 4}),
        ("tools", "billing/find", {"hidden": True}),
    ):
        assert "billing_find" in str(asker.get("preview/?role=helper"))
        put(section, key, **change)
        publish()
        assert "billing_find" not in str(asker.get("preview/?role=helper"))
        assert asker.get(f"access-requests/{grant}/review/")["obstacle"]
        put(section, key, **dict.fromkeys(change))
        publish()


def test_a_grant_lapses_with_its_role_its_owner_or_its_person_and_a_request_follows_the_owner(teams, member, api):
    owner, asker, kim, leaver = member("payments:admin"), member("support:editor"), member(), member()
    granted(asker, owner, role="helper", tool="billing/find")
    ask(asker, role="helper", tool="billing/change")
    granted(kim, owner, role="refund-bot")
    granted(leaver, api, role="helper")
    update_user(actor=OPERATOR, username=leaver.user.username, active=False)
    delete_entry(actor=OPERATOR, section="teams", key="payments")
    delete_entry(actor=OPERATOR, section="roles", key="refund-bot")
    publish()
    assert list(AccessRequest.objects.order_by("pk").values_list("status", "team", "end_reason")) == [
        ("lapsed", "payments", "The tool passed to the installation."),
        ("pending", "", ""),
        ("lapsed", "payments", "The role was removed."),
        ("lapsed", "support", "They were deactivated."),
    ]


def test_whoever_decides_a_renewal_is_told_of_the_longer_grant_that_it_ends(billing, member):
    owner, kim = member("payments:reviewer"), member()
    first = granted(kim, owner, role="refund-bot", seconds=30 * 86_400)
    renewal = ask(kim, role="refund-bot", seconds=3600)["id"]
    assert owner.get(f"access-requests/{renewal}/review/")["replaces"] == first["id"]
    page = words(browser("payments:reviewer").get(AccessRequest.objects.get(pk=renewal).url))
    assert f"Request {first['id']}" in page and "Approving ends that one" in page
    owner.post(f"access-requests/{renewal}/approve/", {})
    assert owner.get(f"access-requests/{renewal}/review/")["replaces"] is None


def test_the_replay_counts_calls_to_a_granted_tool(server, billing, member, api):
    granted(member("support:admin"), member("payments:admin"), role="helper", tool="billing/echo")
    assert outcome_of(server.client(key_for("helper")).call("billing_echo", text="granted")) == "ok"
    put("rules", "polite", tools=["billing/echo"], require=[{"argument": "text", "one_of": ["please"]}])
    changed = api.get("draft/impact/")["changed"]
    assert [(it["was"], it["would_be"], it["calls"]) for it in changed] == [("ok", "denied", 1)]


@pytest.mark.both_databases
def test_the_feed_names_the_team_of_a_request_and_of_a_release_and_shows_it_to_colleagues(server, billing, member, api):
    owner, colleague, asker = member("payments:admin"), member("payments:viewer"), member("support:editor")
    granted(asker, owner, role="helper", tool="billing/delete_note")
    held = server.client(key_for("helper")).call("billing_delete_note", id=1)["_meta"]["toolweir/approval"]
    owner.post(f"approvals/{held}/reject/", {})
    owner.patch("tools/billing/echo/", {"use_when": "You want an echo."})
    owner.post("releases/", {"digest": owner.get("draft/")["digest"]})

    def teams_in_feed(reader):
        return {it["action"]: it["team"] for it in reader.get("events/")["results"] if it["type"] == "audit"}

    theirs = dict.fromkeys(
        ["access.requested", "access.approved", "approval.rejected", "release.published"], "payments"
    )
    assert theirs.items() <= teams_in_feed(api).items()
    assert theirs.items() <= teams_in_feed(colleague).items()
    assert "release.published" not in teams_in_feed(asker)


def test_a_review_says_what_its_lists_leave_out_about_a_granted_tool(teams, member):
    owner = member("payments:admin")
    pk = granted(member("support:editor"), owner, role="helper", tool="billing/find")["id"]

    def warnings():
        return owner.get("draft/")["warnings"]

    assert warnings() == []
    owner.patch("tools/billing/find/", {"use_when": "You have a number."})
    assert warnings() == [
        f"The change to billing_find also reaches the role helper, which holds it by access request {pk}."
    ]
    owner.patch("tools/billing/find/", {"hidden": True})
    assert f"Role helper loses billing_find, which it holds by access request {pk}." in warnings()
    owner.delete("tools/billing/find/")
    owner.patch("teams/payments/", {"shares": [{"tools": ["billing:read"], "teams": ["support"]}]})
    publish()
    owner.patch("teams/payments/", {"shares": []})
    kept = f"Role helper keeps billing_find by access request {pk}. Revoke that to take it away."
    assert warnings() == [kept]
    assert kept in words(browser("payments:admin").get("/publish/"))
    assert kept in toolweir("publish", "--check").stderr
    owner.post(f"access-requests/{pk}/revoke/", {})
    assert warnings() == []


def test_the_matrix_finds_a_granted_tool_under_its_role_and_marks_it(teams, member):
    owner, client = member("payments:admin"), browser("payments:viewer")
    pk = granted(member("support:editor"), owner, role="helper", tool="billing/find")["id"]
    shown = words(client.get("/tools/?role=helper&upstream=billing"))
    assert ("billing_find" in shown, "granted to helper" in shown, "billing_change" in shown) == (True, True, False)
    owner.post(f"access-requests/{pk}/revoke/", {})
    assert "granted to" not in words(client.get("/tools/"))

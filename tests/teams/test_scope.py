import re

import pytest
from django.test import Client
from django.urls import reverse

from console.api import urls
from registry.models import Delivery
from registry.selectors.releases.draft import live_snapshot
from registry.services.access import Ability, Scope
from tests.support.editing import save, stored
from tests.support.pages import elements, submit, words
from tests.support.policy import add_catalog, connect, key_for, person, publish, put
from tests.support.upstreams.fake import tool
from tests.teams.conftest import make_teams
from tests.web.test_access import routes


def browser(*memberships, group=None):
    client = Client()
    client.force_login(person(group, teams=memberships))
    return client


def address(pattern):
    return re.sub(r"<(\w+)(:\w+)?>", lambda it: "billing/find" if it[1] == "tool" else "1", pattern)


def test_a_route_that_is_not_classed_refuses_those_who_are_only_in_teams(teams, member):
    client, api = browser("payments:admin"), member("payments:admin")
    for url, route in routes():
        view = route.callback
        if view.permission in set(Ability) - {Ability.SELF} and view.scope == Scope.INSTALLATION:
            assert client.get(address(url)).status_code == 403, url
    for route in urls.routes:
        for method, served in getattr(getattr(route.callback, "cls", None), "operations", {}).items():
            if served.ability != Ability.SELF and served.scope == Scope.INSTALLATION:
                assert api.send(method, address(str(route.pattern)), {}).status_code in (401, 403), route.pattern


def test_every_place_that_a_member_is_offered_opens(teams):
    client = browser("payments:admin")
    start = client.get("/", follow=True)
    assert start.request["PATH_INFO"] == "/"
    menu = re.search(r'<nav id="menu".*?</nav>', start.text, re.S)[0]
    pages = [client.get(url) for url in re.findall(r'href="(/[^"]*)"', menu)]
    tabs = {
        url
        for page in pages
        for it in re.findall(r"place-tabs.*?</nav>", page.text)
        for url in re.findall(r'href="(/[^"]*)"', it)
    }
    assert {"/roles/", "/inbox/", "/publish/", "/blocks/"} <= tabs
    for url in (
        *tabs,
        "/teams/payments/",
        "/teams/support/",
        "/upstreams/billing/",
        reverse("tool", args=["billing/find"]),
    ):
        assert client.get(url, follow=True).status_code == 200, url
    assert "You can look, but not edit. This belongs to team support" in words(client.get("/roles/helper/"))
    assert "wiki" not in words(client.get("/upstreams/?owner=payments"))


def test_a_member_is_not_told_that_their_part_is_the_whole(teams):
    put("tools", "billing/find", description="New.")
    publish()
    client = browser("payments:editor")
    receipt = words(submit(client, "/releases/1/rollback/"))
    assert "What belongs to payments is rolled back to release 1, as release 3." in receipt
    assert "as a rollback of the part of payments to release 1" in receipt
    trail = words(client.get("/audit/"))
    assert "Download all that you may read" in trail and "whole trail" not in trail


def test_a_team_is_made_shared_and_published_by_page(teams):
    save(browser(group="admin"), "/teams/_new/", name="docs", upstreams="wiki", publish="1")
    publish()
    put("roles", "helper", description="Unfinished.")
    client = browser("docs:admin")
    save(client, "/teams/docs/edit/", shares="wiki:read with support, role reader")
    page = client.get("/publish/")
    assert "1 unpublished change" in words(page)
    client.post("/publish/", {"reviewed": page.context["reviewed"]})
    assert live_snapshot().body("teams", "docs")["shares"] == [
        {"tools": ["wiki:read"], "teams": ["support"], "roles": ["reader"]}
    ]
    assert live_snapshot().roles["helper"].description is None
    assert "wiki:read by docs" in words(client.get("/teams/support/"))


@pytest.mark.both_databases
def test_calls_requests_changes_and_notifications_go_to_the_owner(server, upstream, member):
    connect("billing", upstream)
    add_catalog("desk", [tool("find", "read")])
    make_teams()
    put("roles", "refund-bot", allow=["*"])
    publish()
    payments, support = member("payments:admin"), member("support:admin")
    for name, api in (("payments", payments), ("support", support)):
        api.post("channels/", {"name": name, "kind": "webhook", "url": upstream.url})
    assert payments.column("channels/", "name") == ["payments"]

    assert not [it for it in server.client(key_for("helper")).names() if it.startswith("billing")]
    bot = server.client(key_for("refund-bot"))
    request = bot.call("billing_delete_note", id=1)["_meta"]["toolweir/approval"]
    assert list(Delivery.objects.values_list("channel__name", flat=True)) == ["payments"]
    assert (payments.column("approvals/", "id"), support.column("approvals/", "id")) == ([request], [])
    assert browser("support:reviewer").get(f"/approvals/{request}/").status_code == 404
    assert browser("payments:reviewer").get(f"/approvals/{request}/").status_code == 200
    support.post(f"approvals/{request}/approve/", {}, expect=404)
    payments.post(f"approvals/{request}/approve/", {})
    assert not bot.call("billing_delete_note", id=1).get("isError")

    for _ in range(6):
        bot.call("billing_echo")
    assert (len(payments.column("incidents/", "id")), support.column("incidents/", "id")) == (1, [])

    upstream.tools.append(tool("fresh", "read"))
    payments.post("upstreams/billing/sync/")
    assert (payments.column("changes/", "key"), support.column("changes/", "key")) == (["billing/fresh"], [])
    support.post("changes/accept/", {"changes": {"billing/fresh": None}}, expect=403)
    payments.post("changes/accept/", {"changes": {"billing/fresh": None}})


def test_a_team_is_shown_lint_of_its_own_tools_and_acts_only_on_those(teams):
    client = browser("payments:editor")
    notes = client.get("/quality/").context["page"].rows
    assert notes and all("billing" in {it.group for it in note.subjects} for note in notes)
    for note in notes:
        is_own = {it.group for it in note.subjects} == {"billing"}
        answer = client.post("/quality/waive/", {"note": note.id, "reason": "Sample reason."})
        assert answer.status_code == (302 if is_own else 403)
    assert client.post("/quality/glossary/", {"term": "PO", "meaning": "Purchase order"}).status_code == 403

    both = "/quality/look-alikes/?tool=billing/find&tool=desk/find"
    save(client, both, {"t0-description": "Finds invoices.", "t1-description": "Finds nothing."})
    assert (stored("billing/find")["description"], stored("desk/find")) == ("Finds invoices.", {})


def test_adding_a_team_under_a_deleted_ones_name_says_who_is_back_in_it(teams, api):
    former, admin = person(None, teams=["support:admin"]), browser(group="admin")
    api.delete("teams/support/")
    publish()
    said = words(submit(admin, "/teams/_new/", name="support"))
    assert f"its people have their groups in it again: {former.username}." in said


def test_an_agents_page_offers_its_budget_only_to_those_who_can_open_it(teams, api):
    page = f"/agents/{api.post('agents/', {'name': 'bot', 'role': 'helper'})['id']}/"
    for client in (browser("support:admin"), browser(group="viewer")):
        opens = client.get("/budgets/agents/bot/").status_code == 200
        assert ("/budgets/agents/bot/" in client.get(page).text) == opens


def test_the_preview_asks_for_the_resources_only_of_roles_whose_list_the_member_may_see(teams, upstream):
    connect("docs", upstream, resources=True)
    client = browser("support:viewer")

    def asks(role):
        page = client.get(f"/preview/?role={role}")
        assert f"Resources and prompts of {role}" in words(page)
        return any("/preview/materials/" in it.get("hx-get", "") for it in elements(page, "div"))

    assert (asks("helper"), asks("refund-bot"), asks("reader")) == (True, False, False)
    assert client.get("/preview/materials/?role=refund-bot").status_code == 403

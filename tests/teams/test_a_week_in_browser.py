"""Two teams and a platform admin work side by side for a week, in a browser, while their agents call over MCP."""

import csv
from pathlib import Path

import pytest
from mcp import MCPError
from playwright.sync_api import expect

from registry.models import AuditEntry, Call
from tests.support.browser import sign_in
from tests.support.clients import run, sdk_client
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.upstreams.fake import FakeUpstream, tool

TOOLS = [
    tool("find", "read", "Finds a record.", text="string"),
    tool("remove", "destructive", "Removes a record for good.", id="integer"),
]


class Agent:
    """On the MCP SDK's client."""

    def __init__(self, server, key):
        self.url, self.key = server.mcp_url, key

    def _ask(self, question):
        async def ask():
            async with sdk_client(self.url, self.key) as client:
                try:
                    return await question(client)
                except MCPError as error:
                    return error

        return run(ask())

    def tools(self):
        return {it.name: it.description for it in self._ask(lambda client: client.list_tools()).tools}

    def call(self, name, **arguments):
        return self._ask(lambda client: client.call_tool(name, arguments))


class Week:
    def __init__(self, server, page):
        self.server, self.page = server, page
        self.main = page.locator("main")
        self.admin = person("admin", "sample-platform")
        self.payer, self.payer_lead = person(None, "sample-pia"), person(None, "sample-paul")
        self.helper, self.helper_lead = person(None, "sample-sam"), person(None, "sample-sue")

    def open(self, user, path):
        sign_in(self.page, self.server.url, user)
        return self.page.goto(self.server.url + path).status

    def send(self, button, receipt, **typed):
        for name, text in typed.items():
            self.main.locator(f"[name={name}]:visible").fill(text)
        self.main.get_by_role("button", name=button, exact=True).click()
        expect(self.page.get_by_text(receipt).first).to_be_visible()

    def follow(self, link):
        with self.page.expect_navigation():
            self.main.get_by_role("link", name=link).first.click()

    def publish(self, user, number):
        self.open(user, "/publish/")
        self.send(f"Publish release {number}", f"Release {number} is live")

    def add_member(self, user, group):
        self.main.locator("[name=groups][value=viewer]").uncheck()
        self.main.locator(f"[name=groups][value={group}]").check()
        self.send("Add or change a person", f"is now {group} here", username=user.username)

    def hand_over_the_upstreams(self):
        self.desk_bot = Agent(self.server, key_for("helper", "desk-bot", username=self.helper.username))
        assert "billing_find" in self.desk_bot.tools()
        for team, upstreams, role, lead in (
            ("payments", "billing", "refund-bot", self.payer_lead),
            ("support", "desk, mail", "helper", self.helper_lead),
        ):
            self.open(self.admin, "/teams/_new/")
            self.send("Save", "Saved to the draft", name=team, upstreams=upstreams, roles=role)
            self.add_member(lead, "admin")
        self.open(self.admin, "/publish/")
        expect(self.main).to_contain_text("The upstream billing passes from the installation to team payments")
        self.send("Publish release 2", "Release 2 is live")
        assert "billing_find" not in self.desk_bot.tools()

        for team, lead, member in (
            ("payments", self.payer_lead, self.payer),
            ("support", self.helper_lead, self.helper),
        ):
            self.open(lead, f"/teams/{team}/")
            self.add_member(member, "editor")
        self.refund_bot = Agent(self.server, key_for("refund-bot", "refund-bot", username=self.payer.username))
        assert list(self.refund_bot.tools()) == ["billing_find", "billing_remove"]

    def publish_and_roll_back_beside_each_other(self):
        self.open(self.helper, "/roles/helper/?tab=listing")
        self.send("Save", "Saved to the draft", max_tools="1")
        self.open(self.helper, "/publish/")
        expect(self.main.get_by_role("button", name="Publish release 3")).to_be_disabled()

        self.open(self.payer, "/tools/desk/find")
        expect(self.main.locator("[name=description]")).to_be_disabled()
        self.open(self.payer, "/tools/billing/find")
        self.send("Save", "Saved to the draft", description="Finds an invoice.")
        self.publish(self.payer, 3)
        assert self.refund_bot.tools()["billing_find"] == "Finds an invoice."

        self.open(self.helper, "/publish/")
        self.main.get_by_role("button", name="Discard all").click()
        self.page.locator("#confirm-yes").click()
        expect(self.main).to_contain_text("Nothing to publish")
        self.open(self.helper, "/tools/desk/find")
        self.send("Save and publish", "published as release 4", description="Finds a ticket.")

        self.open(self.payer, "/releases/2/rollback/")
        self.send("Roll back to release 2", "as release 5")
        assert self.refund_bot.tools()["billing_find"] == "Finds a record."
        assert self.desk_bot.tools()["desk_find"] == "Finds a ticket."

    def approve_a_call(self):
        request = self.refund_bot.call("billing_remove", id=7).meta["toolweir/approval"]
        self.open(self.helper_lead, "/approvals/")
        expect(self.main).to_contain_text("Nothing is waiting")
        assert self.open(self.helper_lead, f"/approvals/{request}/") == 404
        self.open(self.payer_lead, "/approvals/")
        self.follow("billing_remove")
        self.page.locator("#approve").click()
        expect(self.page.locator("#status")).to_have_text("approved")
        assert self.refund_bot.call("billing_remove", id=7).content[0].text == "removed"

    def lend_a_tool_for_a_day(self):
        self.open(self.helper, "/access/?kind=tool")
        self.follow("Ask for billing/find")
        self.main.get_by_label("For how long").select_option(label="7 days")
        self.send("Ask", "waiting for its owner", reason="Sample reason: tickets about refunds.")
        assert isinstance(self.desk_bot.call("billing_find", text="too early"), MCPError)

        self.open(self.payer_lead, "/approvals/")
        self.follow("billing/find")
        self.main.locator("[name=seconds]").select_option(label="1 day")
        self.send("Approve", "This request is approved")
        assert not self.desk_bot.call("billing_find", text="invoice-4711").is_error

    def read_only_ones_own_log(self):
        self.desk_bot.call("desk_find", text="ticket-0815")
        self.open(self.helper, "/me/connections/mail/")
        self.send("Connect", "is connected", token="sample-own-token")
        assert not self.desk_bot.call("mail_find", text="letter-1234").is_error

        for upstream, text, readers in (
            ("billing", "invoice-4711", {self.payer, self.helper, self.helper_lead, self.admin}),
            ("desk", "ticket-0815", {self.helper, self.helper_lead, self.admin}),
            ("mail", "letter-1234", {self.helper}),
        ):
            call = Call.objects.filter(outcome="ok", upstream=upstream).latest("pk")
            for user in (self.payer, self.helper, self.helper_lead, self.admin):
                self.open(user, f"/calls/{call.pk}/")
                assert (text in self.page.content()) == (user in readers), (text, user)
        self.open(self.payer, "/sessions/?text=ticket-0815")
        expect(self.main.locator("[data-row]")).to_have_count(0)
        assert AuditEntry.objects.filter(actor=self.payer.username, action="payloads.read").exists()

    def lose_the_tool_again(self):
        assert isinstance(self.desk_bot.call("billing_find", text="too late"), MCPError)
        self.open(self.helper, "/access/requests/")
        expect(self.main.locator("[data-row]")).to_contain_text("expired")

    def charge_back(self):
        self.open(self.admin, "/usage/?by=team")
        rows = self.main.locator(".usage-table [data-row]")
        expect(rows.filter(has_text="payments")).to_contain_text("2.00")
        expect(rows.filter(has_text="support")).to_contain_text("0.75")
        with self.page.expect_download() as saved:
            self.main.get_by_role("link", name="CSV for charging back").click()
        lines = csv.DictReader(Path(saved.value.path()).read_text(encoding="utf-8-sig").splitlines())
        owed = {(it["team"], it["upstream"]): float(it["cost"]) for it in lines if float(it["cost"])}
        assert owed == {("payments", "billing"): 2, ("support", "billing"): 0.5, ("support", "desk"): 0.25}

        self.open(self.payer, "/usage/?by=upstream")
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("2.50")


@pytest.mark.postgres
def test_two_teams_and_a_platform_admin_do_a_weeks_work(server, page, clock):
    clock.set(2030, 1, 14, 9, 30)
    with FakeUpstream(TOOLS, handlers={"find": lambda call: "found", "remove": lambda call: "removed"}) as upstream:
        for name in ("billing", "desk"):
            connect(name, upstream)
        connect("mail", upstream, credential="personal_token", private_payloads=True)
        for key, cost in (("billing/find", "0.5"), ("billing/remove", "2"), ("desk/find", "0.25")):
            put("tools", key, cost=cost)
        for role in ("refund-bot", "helper"):
            put("roles", role, allow=["*"])
        publish()

        week = Week(server, page)
        week.hand_over_the_upstreams()
        clock.set(2030, 1, 15, 9, 30)
        week.publish_and_roll_back_beside_each_other()
        clock.set(2030, 1, 16, 9, 30)
        week.approve_a_call()
        clock.set(2030, 1, 17, 9, 30)
        week.lend_a_tool_for_a_day()
        week.read_only_ones_own_log()
        clock.set(2030, 1, 18, 16, 30)
        week.lose_the_tool_again()
        week.charge_back()

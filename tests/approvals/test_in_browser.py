from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from registry.models import Approval, Call
from registry.services.access import Actor
from registry.services.approvals.decisions import approve_request
from registry.services.identity.agents import block, unblock
from tests.support.browser import sign_in
from tests.support.clients import text_of
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.upstreams import real_servers

PATIENCE = {"timeout": 30_000}


def test_an_edit_is_previewed_by_the_filesystem_server_and_made_once_after_approval(server, page, tmp_path, settings):
    plan = tmp_path / "plan.txt"
    plan.write_text("ship it\n")
    connect("files", command=real_servers.filesystem(tmp_path))
    put("roles", "writer", allow=["*"])
    put("tools", "files/edit_file", confirm=True, dry_run={"argument": "dryRun"})
    publish()
    agent = server.client(key_for("writer", "bot", username=person(None, "sample-owner").username))
    # Made twice, this edit would show twice.
    edit = {"path": str(plan), "edits": [{"oldText": "ship it", "newText": "test, then ship it"}]}
    sign_in(page, server.url, person("reviewer"))
    page.goto(f"{server.url}/approvals/")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    settings.APPROVAL_WAIT = 55
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(agent.call, "files_edit_file", **edit)
        expect(page.get_by_role("link", name="files_edit_file")).to_be_visible(**PATIENCE)
        expect(page.locator("#count-approvals")).to_have_text("1")
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        expect(page.locator("#dry-run .added").last).to_have_text("+test, then ship it", **PATIENCE)
        page.wait_for_load_state()
        assert plan.read_text() == "ship it\n"

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.keyboard.press("r")
        page.keyboard.type("a fair")
        # The page follows a change made elsewhere, and keeps the reason and the focus.
        block(actor=OPERATOR, kind="agent", target="bot")
        expect(page.get_by_text("An admin has blocked the agent bot")).to_be_visible(**PATIENCE)
        page.keyboard.type(" change")
        unblock(actor=OPERATOR, kind="agent", target="bot")
        expect(page.get_by_role("button", name="Approve")).to_be_enabled(**PATIENCE)
        page.keyboard.press("Escape")
        page.keyboard.press("a")
        expect(page.get_by_role("button", name="Approve")).to_be_focused()
        assert (plan.read_text(), held.done()) == ("ship it\n", False)
        page.keyboard.press("Enter")
        assert "+test, then ship it" in text_of(held.result())

    expect(page.locator("#decision .badge")).to_have_text("ok", **PATIENCE)
    expect(page.locator("#decision")).to_contain_text("a fair change")
    assert agent.call("files_edit_file", **edit)["_meta"]["toolweir/replay"]
    assert plan.read_text() == "test, then ship it\n"
    assert sorted(Call.objects.filter(outcome="ok").values_list("kind", flat=True)) == ["call", "dry_run", "replay"]


def test_a_click_meant_for_approve_does_nothing_once_a_colleague_has_approved(server, published, page):
    request = server.client(key_for("lead")).call("notes_delete_note", id=1)["_meta"]["toolweir/approval"]
    sign_in(page, server.url, person("reviewer"))
    page.goto(f"{server.url}/approvals/{request}/")
    approve = page.locator("#approve").bounding_box()
    approve_request(actor=Actor.of(person("reviewer", "sample-rita")), approval_id=request)
    withdraw = page.get_by_role("button", name="Withdraw the approval")
    expect(withdraw).to_be_visible(**PATIENCE)
    box = withdraw.bounding_box()
    assert box["x"] + box["width"] <= approve["x"] + 1

    withdraw.click()
    expect(page.get_by_role("dialog")).to_contain_text("sample-rita approved this request")
    assert Approval.objects.get().status == "approved"
    page.locator("#confirm-yes").click()
    expect(page.locator("#status")).to_have_text("rejected", **PATIENCE)

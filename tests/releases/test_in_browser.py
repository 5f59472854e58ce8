"""Two editors work on one tool and one role, each in a browser."""

from playwright.sync_api import expect

from registry.selectors.releases.draft import live_snapshot
from tests.support.browser import sign_in
from tests.support.policy import key_for, person, publish, put


def test_each_editor_publishes_their_own_and_sees_the_others(server, published, page, browser):
    put("scenes", "daily", tools=["notes/echo", "notes/write_note"])
    publish()
    key_for("lead", "sample-bot", scene="daily")
    key_for("reader", "sample-reader")
    other = browser.new_page(viewport={"width": 1366, "height": 860})
    sign_in(page, server.url, person("editor", "sample-ann"))
    sign_in(other, server.url, person("editor", "sample-bo"))

    for tab in (page, other):
        tab.goto(f"{server.url}/roles/reader/")
    other.locator("[name=allow]").fill("*:read\nnotes/write_note")
    other.get_by_role("button", name="Save", exact=True).click()
    expect(other.get_by_text("Saved to the draft")).to_be_visible()
    page.locator("[name=allow]").fill("notes:read")
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_role("button", name="Keep both").click()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("[name=allow]")).to_have_value("notes/write_note\nnotes:read")

    for tab, control, text in ((other, "title", "Not ready"), (page, "description", "Says the text back.")):
        tab.goto(f"{server.url}/tools/notes/echo")
        tab.locator(f"[name={control}]").fill(text)
        tab.get_by_role("button", name="Save", exact=True).click()
        expect(tab.get_by_text("Saved to the draft")).to_be_visible()
    put("scenes", "daily", tools=["notes/none"])

    page.goto(f"{server.url}/publish/")
    expect(page.get_by_text("left with no tools")).to_be_visible()
    page.get_by_label("Choose notes/echo").check()
    page.get_by_role("button", name="Review only the ticked changes").click()
    expect(page.get_by_text("With edits by sample-ann, sample-bo")).to_be_visible()
    page.get_by_role("link", name="Only mine").click()
    expect(page.get_by_text("With edits by sample-ann.")).to_be_visible()
    page.get_by_role("button", name="Publish release 3").click()
    expect(page.get_by_text("Release 3 is live")).to_be_visible()
    assert live_snapshot().body("tools", "notes/echo") == {"description": "Says the text back."}

    other.goto(f"{server.url}/publish/")
    other.get_by_role("button", name="Discard mine").click()
    other.locator("#confirm-yes").click()
    expect(other.get_by_text("1 change discarded, and 2 left")).to_be_visible()
    other.close()

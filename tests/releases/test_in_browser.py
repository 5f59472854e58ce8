"""Reviewing and publishing in a browser."""

import pytest
from playwright.sync_api import expect

from registry.selectors.releases.draft import live_snapshot
from tests.support.browser import sign_in
from tests.support.policy import key_for, person, publish, put

CENTRE = """() => {
    const { x, y, width, height } = document.querySelector(".release-bar .primary").getBoundingClientRect();
    return [x + width / 2, y + height / 2];
}"""


def test_each_editor_publishes_their_own_and_sees_the_others(server, published, page, other_page):
    put("scenes", "daily", tools=["notes/echo", "notes/write_note"])
    publish()
    key_for("lead", "sample-bot", scene="daily")
    key_for("reader", "sample-reader")
    sign_in(page, server.url, person("editor", "sample-ann"))
    sign_in(other_page, server.url, person("editor", "sample-bo"))

    for tab in (page, other_page):
        tab.goto(f"{server.url}/roles/reader/")
    other_page.locator("[name=allow]").fill("*:read\nnotes/write_note")
    other_page.get_by_role("button", name="Save", exact=True).click()
    expect(other_page.get_by_text("Saved to the draft")).to_be_visible()
    page.locator("[name=allow]").fill("notes:read")
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_role("button", name="Keep both").click()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("[name=allow]")).to_have_value("notes/write_note\nnotes:read")

    for tab, control, text in ((other_page, "title", "Not ready"), (page, "description", "Says the text back.")):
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

    other_page.goto(f"{server.url}/publish/")
    other_page.get_by_role("button", name="Discard mine").click()
    other_page.locator("#confirm-yes").click()
    expect(other_page.get_by_text("1 change discarded, and 2 left")).to_be_visible()


@pytest.mark.parametrize("height", [500, 860, 2000], ids=["overfilled", "filling up", "half empty"])
def test_the_publish_button_stays_under_the_pointer_while_the_checks_arrive(server, published, page, height):
    put("tools", "notes/echo", description="Echo.")
    sign_in(page, server.url, person("editor"))
    page.set_viewport_size({"width": 1366, "height": height})
    held, is_holding = [], True

    def hold_the_checks(route):
        if is_holding and "hx-request" in route.request.headers:
            held.append(route)
        else:
            route.continue_()

    page.route("**", hold_the_checks)
    page.goto(f"{server.url}/publish/")
    page.mouse.move(*page.evaluate(CENTRE))
    page.mouse.down()

    is_holding = False
    for route in held:
        route.continue_()
    page.wait_for_function("() => !document.querySelector('[hx-trigger=load]')")
    page.mouse.up()
    expect(page.get_by_text("Release 2 is live")).to_be_visible()

from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect

from registry.selectors.tools.preview import preview_surface
from tests.support.browser import sign_in
from tests.support.clients import sdk_client
from tests.support.editing import stored
from tests.support.policy import add_catalog, key_for, person
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def visit(published, server, page):
    sign_in(page, server.url, person("admin"))
    return lambda path: page.goto(server.url + path)


@contextmanager
def connected(url, key):
    """One SDK client that stays connected. Gives a function that reads a tool's description through it."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(sdk_client(url, key)) as client:
        yield lambda name: next(it.description for it in portal.call(client.list_tools).tools if it.name == name)


def test_an_edit_shows_its_tokens_reaches_a_connected_client_and_is_rolled_back(visit, page, server):
    old, new = "Returns the text that it is given.", "Echoes."
    with connected(server.mcp_url, key_for("reader")) as description:
        visit("/tools/notes/echo")
        before = preview_surface("reader").by_key["notes/echo"].tokens
        expect(page.locator("#served-tokens")).to_have_text(str(before))
        page.locator("[name=description]").fill(new)
        expect(page.locator("#served")).to_contain_text(new)
        shown = int(page.locator("#served-tokens").inner_text())
        page.set_viewport_size({"width": 1280, "height": 720})
        for control in (page.get_by_label("Example requests"), page.get_by_role("button", name="Save", exact=True)):
            expect(control).to_be_in_viewport(ratio=1)
        page.keyboard.press("Control+s")
        expect(page.locator("#unpublished")).to_contain_text("1 unpublished change")
        assert description("notes_echo") == old

        page.locator("#unpublished a").click()
        page.get_by_role("button", name="Publish release 2").click()
        expect(page.get_by_text("Release 2 is live")).to_be_visible()
        assert description("notes_echo") == new
        assert shown == preview_surface("reader").by_key["notes/echo"].tokens < before

        page.get_by_role("link", name="Roll back to release 1").click()
        page.get_by_role("button", name="Roll back to release 1").click()
        expect(page.get_by_text("Release 1 is live again")).to_be_visible()
        assert description("notes_echo") == old


def test_the_matrix_is_dense_and_works_by_keyboard(visit, page):
    add_catalog("bulk", [tool(f"tool_{number:02}", "destructive") for number in range(40)])
    page.set_viewport_size({"width": 1366, "height": 768})
    visit("/tools/")
    rows = page.locator("[data-row]")
    expect(rows.nth(24)).to_be_in_viewport(ratio=0.9)

    page.keyboard.press("/")
    page.keyboard.type("tool_1")
    expect(rows).to_have_count(10)
    page.wait_for_function("() => !document.querySelector('.htmx-request, .htmx-settling, .htmx-added')")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(page.get_by_label("reader has bulk_tool_11")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#total-reader")).to_contain_text("7 tools")
    expect(page.locator("#unpublished")).to_contain_text("unpublished")

    for key in "xjx":
        page.keyboard.press(key)
    page.get_by_label("What to do").select_option("tag")
    page.get_by_label("Add tags").fill("odd")
    page.keyboard.press("Enter")
    expect(page.get_by_text("done for 2 tools")).to_be_visible()
    assert stored("bulk/tool_11") == stored("bulk/tool_12") == {"tags": ["odd"]}
    expect(rows).to_have_count(10)


def test_a_reference_is_picked_a_gate_is_built_and_a_tool_is_tried(visit, page, published):
    visit("/tools/notes/big")
    page.get_by_label("Avoid when").press_sequentially("See [[ech")
    expect(page.locator("#suggestions > li")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("#served")).to_contain_text("Avoid when: See notes_echo")

    page.get_by_role("link", name="Approval", exact=True).click()
    assert page.url.endswith("?tab=approval")
    expect(page.get_by_label("Reviewer group")).to_be_hidden()
    page.get_by_label("Needs approval").select_option("some")
    page.get_by_role("button", name="lead", exact=True).click()
    expect(page.get_by_label("Argument of condition 2")).to_be_hidden()
    page.get_by_label("Argument of condition 1").fill("size")
    page.get_by_label("Value of condition 1").fill("1,000")
    page.get_by_label("Argument of condition 2").fill("mistake")
    page.get_by_label("Remove condition 2").click()
    expect(page.locator("#served")).to_contain_text("when size is above 1000")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved to the draft")).to_be_visible()
    expect(page.get_by_label("Needs approval")).to_be_visible()
    assert stored("notes/big")["avoid_when"] == "See [[notes/echo]]"
    assert stored("notes/big")["confirm"] == {"roles": ["lead"], "when": [{"argument": "size", "above": 1000}]}

    page.get_by_role("button", name="Try it").click()
    page.get_by_label("Arguments, as JSON").fill('{"size": 11}')
    page.get_by_role("button", name="Call the tool").click()
    expect(page.locator("#trial-result")).to_contain_text("lorem ipsum")
    assert published.calls == [("big", {"size": 11})]
    page.get_by_role("button", name="Whole JSON").click()
    expect(page.locator("#trial-result [data-panel=json]")).to_be_visible()

    page.set_viewport_size({"width": 375, "height": 700})
    for path in ("/tools/notes/big", "/tools/", "/roles/", "/roles/lead/", "/scenes/_new/"):
        visit(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path

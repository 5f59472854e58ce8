import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from registry.models import Agent
from tests.support import records
from tests.support.browser import sign_in

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def visit(live_server, page):
    records.publish_notes()
    sign_in(page, live_server.url, records.person("ada"))
    return lambda path: page.goto(live_server.url + path)


def test_a_key_is_made_copied_and_revoked_only_after_a_question(visit, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit("/agents/add/")
    page.get_by_label("Name").fill("bot")
    page.get_by_label("Role").select_option("reader")
    page.get_by_role("button", name="Create the key").click()
    page.get_by_role("button", name="Codex").click()
    page.locator("[data-panel=Codex] [data-copy]").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("[mcp_servers.toolweir]")

    page.get_by_role("link", name="Done").click()
    page.get_by_role("button", name="Revoke the key").click()
    expect(page.get_by_role("dialog")).to_contain_text("the key of bot")
    page.keyboard.press("Escape")
    assert Agent.objects.get().status == "active"
    page.get_by_role("button", name="Revoke the key").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke the key").click()
    expect(page.get_by_text("The key of bot is revoked")).to_be_visible()


def test_a_timeline_follows_the_keys_and_grows_without_losing_the_chosen_call(visit, page):
    session = records.session("triage")
    records.call(session)
    second = records.call(session, "write", arguments='{"text": "second"}')
    visit(f"/sessions/{session.pk}/")
    page.keyboard.press("j")
    expect(page.locator("#call")).to_contain_text('"second"')
    assert page.url.endswith(f"?call={second.pk}")

    records.call(session, outcome="error", message="The third failed.")
    expect(page.locator("[data-row]")).to_have_count(3)
    expect(page.locator("#totals dd").first).to_have_text("3")
    expect(page.locator("[data-row][aria-current]")).to_contain_text("notes_write")
    page.wait_for_function("() => !document.querySelector('.htmx-settling, .htmx-added')")
    page.keyboard.press("j")
    expect(page.locator("#call")).to_contain_text("The third failed.")


def test_typing_filters_a_list_and_a_lapsed_sign_in_is_told_without_leaving(visit, page):
    records.session("triage")
    records.session("report")
    visit("/sessions/")
    page.keyboard.press("/")
    page.keyboard.type("rep")
    expect(page.locator("[data-row]")).to_have_count(1)
    assert "q=rep" in page.url

    page.context.clear_cookies()
    page.keyboard.type("o")
    expect(page.get_by_role("alert")).to_contain_text("Your sign-in has lapsed")
    expect(page.get_by_label("Search sessions")).to_have_value("repo")


def test_pages_hold_at_phone_width(visit, page):
    agent = records.agent("a" * 64)
    session = records.session("s" * 200, agent=agent)
    records.call(session, "t" * 64, arguments=f'"{"x" * 500}"')
    records.usage(5)
    page.set_viewport_size({"width": 375, "height": 700})
    details = [f"/agents/{agent.pk}/", f"/sessions/{session.pk}/"]
    for path in ["/", "/agents/", "/blocks/", "/sessions/", "/audit/", "/people/", "/account/", *details]:
        visit(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    page.get_by_role("button", name="Menu").click()
    expect(page.get_by_role("link", name="Audit", exact=True)).to_be_visible()


def test_the_list_of_sessions_shows_a_new_one_by_itself(visit, page):
    visit("/sessions/")
    records.session("fresh")
    expect(page.get_by_role("link", name="fresh")).to_be_visible()


def test_a_selection_takes_ranges_and_never_holds_a_filtered_row(visit, page):
    visit("/blocks/")
    rows = "".join(
        f'<p data-row><input type="checkbox" data-select>{name}</p>' for name in ("ant", "bee", "bat", "cow")
    )
    page.locator("main").evaluate(
        "(main, html) => main.innerHTML = html",
        f'<input name="q" data-filter="#f"><form id="f"><input type="checkbox" data-select-all>{rows}'
        "<b data-selected-count></b></form>",
    )
    boxes, count = page.locator("[data-select]"), page.locator("[data-selected-count]")
    boxes.nth(0).click()
    boxes.nth(2).click(modifiers=["Shift"])
    expect(count).to_have_text("3")
    page.locator("[data-filter]").fill("BA")
    expect(count).to_have_text("1")
    page.locator("[data-filter]").fill("")
    page.locator("[data-select-all]").click()
    expect(count).to_have_text("4")


def test_an_edit_in_place_asks_first_then_shows_its_refusal_or_refreshes_the_frame(visit, page):
    records.agent()
    visit("/agents/")
    page.locator("main").evaluate(
        "(main, html) => { main.innerHTML = html; htmx.process(main) }",
        '<button hx-post="/blocks/lift/" hx-vals=\'{"kind": "agent", "target": "bot"}\' data-confirm="?">Lift</button>'
        '<button hx-post="/frame/" hx-swap="none">Edit</button>',
    )
    page.get_by_role("button", name="Lift").click()
    page.get_by_role("dialog").get_by_role("button", name="Lift").click()
    expect(page.get_by_role("alert")).to_contain_text("There is no block on the agent 'bot'.")
    records.add_role("new", "*")
    page.get_by_role("button", name="Edit").click()
    expect(page.locator("#unpublished")).to_contain_text("1 unpublished change")


def test_the_sidebar_fits_a_short_window_and_a_phone_shows_the_present_tab(visit, page):
    page.set_viewport_size({"width": 1280, "height": 600})
    visit("/people/")
    assert page.locator(".sidebar").evaluate("it => it.scrollHeight <= it.clientHeight")
    page.set_viewport_size({"width": 375, "height": 700})
    visit("/quality/surfaces/")
    expect(page.get_by_role("link", name="Smaller surfaces")).to_be_in_viewport(ratio=0.95)


def test_the_search_box_jumps_from_the_keyboard_and_gives_the_focus_back(visit, page):
    visit("/tools/notes/read")
    page.get_by_label("Use when").focus()
    page.keyboard.press("Control+k")
    expect(page.get_by_role("option", name="Overview")).to_have_attribute("aria-selected", "true")
    page.keyboard.press("ArrowUp")
    expect(page.get_by_role("option", name="Your account")).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Use when")).to_be_focused()
    page.keyboard.press("Control+k")
    page.keyboard.type("reader\n")
    page.wait_for_url("**/roles/reader/")


def test_a_note_survives_a_refusal_and_a_description_a_lapsed_sign_in(visit, page, live_server):
    records.add_role("one", "*:read")
    visit("/publish/")
    page.locator("[name=note]").fill("Why this goes out")
    records.add_role("two", "*:read")
    page.get_by_role("button", name="Publish release 2").click()
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("[name=note]")).to_have_value("Why this goes out")

    visit("/tools/notes/read")
    page.locator("[name=description]").fill("Typed before lunch.")
    page.context.clear_cookies()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("What you typed is kept")).to_be_visible()
    sign_in(page, live_server.url, User.objects.get(username="ada"))
    page.reload()
    page.get_by_role("button", name="Send it now").click()
    expect(page.get_by_text("Saved to the draft")).to_be_visible()
    expect(page.locator("[name=description]")).to_have_value("Typed before lunch.")


def test_no_table_is_cut_and_a_phone_loses_no_column(visit, page):
    records.call(records.session("triage", agent=records.agent("night-shift-" + "x" * 50)))
    records.usage(5)
    for width in (1280, 1060, 375):
        page.set_viewport_size({"width": width, "height": 700})
        for path in ("/usage/", "/budgets/loops/", "/sessions/"):
            visit(path)
            assert page.locator(".card.scroll").evaluate("it => it.scrollWidth <= it.clientWidth + 1"), (path, width)
        expect(page.locator("[data-row]").get_by_text("night-shift")).to_be_visible()

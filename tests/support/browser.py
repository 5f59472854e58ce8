"""Playwright fixtures on the system's Chromium. A script error or a breach of the content policy fails the test."""

import shutil
from contextlib import contextmanager

import pytest
from django.conf import settings
from django.test import Client
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=120_000)
# A click is lost if the scripts have not run yet, or if a part that loads later moves its target from under it.
MARK_LOADED = "addEventListener('load', () => document.documentElement.toggleAttribute('data-loaded', true))"
STILL_LOADING = "html:not([data-loaded]), html:has([hx-trigger=load].htmx-request)"


# Playwright keeps an event loop running in this thread, so it must stop before another module starts its own.
@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, NAMES)), None)
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        yield chromium
        chromium.close()


@contextmanager
def window_of(browser):
    """A page with cookies of its own. Each action and expectation first waits until it has loaded."""
    context = browser.new_context(viewport={"width": 1366, "height": 860}, locale="en-GB")
    context.set_default_timeout(120_000)
    context.add_init_script(MARK_LOADED)
    page = context.new_page()
    page.add_locator_handler(page.locator(STILL_LOADING), lambda: None)
    problems = []

    def note(message):
        # Chromium and htmx both log each refusal, such as a 422, that a page asks for on purpose.
        refusal = "status of 4" in message.text or "Response Status Error Code 4" in message.text
        lost_asset = "/static/" in message.location["url"] and "Failed to load" in message.text
        # htmx also logs a preview's request that the next keystroke replaces.
        replaced = message.text.startswith(("htmx:sendAbort", "htmx:afterRequest"))
        if message.type == "error" and (lost_asset or not (refusal or replaced)):
            problems.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.problems = problems
    yield page
    context.close()
    assert not problems


@pytest.fixture
def page(browser):
    with window_of(browser) as page:
        yield page


@pytest.fixture
def other_page(browser):
    with window_of(browser) as page:
        yield page


def sign_in(page, base_url, user):
    """Give the page a session for `user`, on a server that uses the test database."""
    client = Client()
    client.force_login(user)
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": base_url}])

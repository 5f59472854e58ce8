import re
from itertools import product
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from console.web import urls
from console.web.access import PUBLIC
from registry.models import AuditEntry
from registry.services.access import GROUPS, Ability
from tests.support import records
from tests.support.furnished import everything_stored, undone, ways_to_submit
from tests.support.pages import signed_in

pytestmark = pytest.mark.django_db
HTMX = {"HX-Request": "true"}
BOOKKEEPING = ("django_session", "registry_submission", "registry_throttle")


def routes(patterns=urls.urlpatterns, prefix="/"):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern), pattern


def guarded(address=lambda pattern: re.sub(r"<[^>]+>", "1", pattern)):
    return [(address(url), it.callback.permission) for url, it in routes() if it.callback.permission != PUBLIC]


def may_change(group, path):
    """Stated apart from the views, so that a wrong declaration fails."""
    if path.startswith(("/me/", "/account/")):
        return True
    if path.startswith(("/destinations/", "/teams/")):
        return False
    if path.startswith(("/access/", "/approvals/", "/escalations/", "/runs/")):
        return group == "reviewer" or (group == "editor" and path.startswith("/approvals/releases/"))
    if path.startswith(("/agents/", "/blocks/", "/notifications/", "/people/", "/releases/safeguard/", "/upstreams/")):
        return group == "editor" and path.endswith(("/sync/", "/effects/"))
    return group == "editor"


def is_html(page):
    return page.status_code == 200 and page["Content-Type"].startswith("text/html")


def changes_made(client, path, form):
    with undone(path):
        before, last = everything_stored(without=BOOKKEEPING), AuditEntry.objects.latest("pk").pk
        assert client.post(path, form).status_code < 500, (path, form)
        AuditEntry.objects.filter(action="payloads.read", pk__gt=last).delete()  # The page that answers may show some.
        after = everything_stored(without=BOOKKEEPING)
    return [table for table in before if before[table] != after[table]]


def test_every_page_declares_who_may_open_it():
    assert [
        url for url, route in routes() if getattr(route.callback, "permission", None) not in {*Ability, PUBLIC}
    ] == []


def test_only_the_ways_in_and_out_are_public():
    public = {route.name for _, route in routes() if route.callback.permission == PUBLIC}
    assert public == {
        *("sign-in", "sign-in-code", "sign-in-link", "invitation", "reset", "sign-out", "setup"),
        *("sign-on-start", "openid_connect_callback", "resource-metadata", "oauth-server-metadata", "key-set"),
        "scim",
        *("token", "revoke-token", "dcr-register", "dcr-register-management", "client-metadata", "openid-metadata"),
    }


def test_a_stranger_is_sent_to_sign_in_from_every_page(client):
    for url, _ in guarded():
        assert client.get(url).url == f"/sign-in/?next={url}"
        assert client.post(url).url.startswith("/sign-in/")
        assert client.post(url, headers=HTMX).status_code == 401


@pytest.mark.django_db(transaction=True)
@pytest.mark.postgres
def test_a_group_opens_exactly_its_pages(furnished):
    wrong, clients = [], {group: signed_in(group) for group in [None, *GROUPS]} | {"admin": furnished.browser}
    for (url, ability), (group, client) in product(guarded(furnished.address), clients.items()):
        page = client.get(url)
        if ability in GROUPS.get(group, {Ability.SELF}):
            is_someone_elses = (url.startswith("/me/") and group != "admin") or (
                url.startswith("/access/") and not group
            )
            fits = page.status_code in {200, 302, 400, 405, 409, *[404] * is_someone_elses}
        elif url == "/":
            fits = page.url == "/me/"
        else:
            fits = page.status_code == client.post(url).status_code == 403
        wrong += [] if fits else [f"{group}: {url}: {page.status_code}"]
    assert not wrong, "\n".join(wrong)


def test_only_ones_own_affairs_take_no_group():
    own = {url.split("/")[1] for url, ability in guarded() if ability == Ability.SELF}
    assert own == {"access", "me", "account", "oauth", "search"}


@pytest.mark.django_db(transaction=True)
def test_the_forms_that_work_for_an_admin_change_nothing_for_those_who_lack_the_right(furnished):
    pages = {url: furnished.browser.get(url) for url, _ in guarded(furnished.address)}
    sendings = [it for url, page in pages.items() if is_html(page) for it in ways_to_submit(url, page)]
    sendings += [(url, {}) for url, page in pages.items() if page.status_code == 405]
    kinds, working = {}, {}
    for path, form in sendings:
        kind = (resolve(urlsplit(path).path).route, *sorted(form))  # One of each is enough.
        if kind not in working and path != "/sign-out/":
            kinds[kind] = (path, form)
            if changed := changes_made(furnished.browser, path, form):
                working[kind] = changed
    assert len({route for route, *_ in working}) >= 50, "The admin's forms no longer work, so this would prove nothing."

    clients = {group: signed_in(group) for group in ("viewer", "reviewer", "editor")}
    wrong = [
        f"{group} changed {tables} at {path}"
        for (path, form), (group, client) in product(kinds.values(), clients.items())
        if not may_change(group, path) and (tables := changes_made(client, path, form))
    ]
    assert not wrong, "\n".join(wrong)


def test_every_route_is_a_page_or_part_of_the_api():
    assert [str(it.pattern) for it in get_resolver().url_patterns] == ["api/v1/", ""]


@pytest.mark.postgres
def test_no_page_breaks_on_an_empty_database_or_a_garbled_address():
    client = records.client_of(records.person("ada"))
    garbled = dict.fromkeys(["page", "call", "entry", "period", "role", "status", "kind", "outcome", "q"], "²%_'")
    for url, _ in guarded():
        for query in ({}, garbled, dict.fromkeys(garbled, "9" * 30), dict.fromkeys(garbled, "a\x00")):
            assert client.get(url, query).status_code < 500, url


@pytest.mark.postgres
def test_a_missing_record_is_named():
    client = records.client_of(records.person("ada"))
    page = client.get(f"/sessions/{10**30}/")
    assert page.status_code == 404
    assert "There is no session 1000" in page.text


def test_an_edit_in_place_gets_its_refusal_as_text():
    client = records.client_of(records.person("ada"))
    answer = client.post("/blocks/lift/", {"kind": "tool", "target": "<b>"}, headers=HTMX)
    assert (answer.status_code, answer.text) == (404, "There is no block on the tool '<b>'.")
    assert answer["Content-Type"].startswith("text/plain")


def test_a_post_without_the_csrf_token_changes_nothing_and_says_why():
    client = Client(enforce_csrf_checks=True)
    client.force_login(records.person("ada"))
    answer = client.post("/people/add/", {"username": "eve", "groups": ["admin"]})
    assert answer.status_code == 403
    assert "This form has expired" in answer.text


def test_the_frame_counts_unpublished_changes_and_hides_what_a_group_cannot_open():
    client = records.client_of(records.person("pat", "viewer"))
    records.add_role("one", "*")
    records.add_role("two", "*")
    page = client.get("/agents/")
    assert "2 unpublished changes" in page.text
    assert 'href="/people/"' not in page.text
    assert "default-src 'self'" in page["Content-Security-Policy"]
    assert "no-store" in page["Cache-Control"]

import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from console.web import urls
from console.web.access import PUBLIC
from registry.models import AuditEntry
from registry.services.access import GROUPS, Ability
from tests.support import records
from tests.support.pages import signed_in

pytestmark = pytest.mark.django_db
HTMX = {"HX-Request": "true"}


def routes(patterns=urls.urlpatterns, prefix="/"):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield re.sub(r"<[^>]+>", "1", prefix + str(pattern.pattern)), pattern


def guarded():
    return [(url, route.callback.permission) for url, route in routes() if route.callback.permission != PUBLIC]


def test_every_page_declares_who_may_open_it():
    assert [
        url for url, route in routes() if getattr(route.callback, "permission", None) not in {*Ability, PUBLIC}
    ] == []


def test_only_the_ways_in_and_out_are_public():
    public = {route.name for _, route in routes() if route.callback.permission == PUBLIC}
    assert public == {
        *("sign-in", "sign-in-code", "sign-in-link", "invitation", "reset", "sign-out", "setup"),
        *("sign-on-start", "openid_connect_callback", "resource-metadata", "oauth-server-metadata", "key-set"),
        *("token", "revoke-token", "dcr-register", "dcr-register-management"),
    }


def test_a_stranger_is_sent_to_sign_in_from_every_page(client):
    for url, _ in guarded():
        assert client.get(url).url == f"/sign-in/?next={url}"
        assert client.post(url).url.startswith("/sign-in/")
        assert client.post(url, headers=HTMX).status_code == 401


@pytest.mark.parametrize("group", [None, *GROUPS])
def test_a_group_opens_exactly_its_pages(group):
    client = signed_in(group)
    for url, ability in guarded():
        if ability in GROUPS.get(group, {Ability.SELF}):
            assert client.get(url).status_code != 403, url
        elif url == "/":
            assert client.get(url).url == "/me/"
        else:
            assert (url, client.get(url).status_code, client.post(url).status_code) == (url, 403, 403)


def test_only_ones_own_affairs_take_no_group():
    own = {url.split("/")[1] for url, ability in guarded() if ability == Ability.SELF}
    assert own == {"me", "account", "oauth", "search"}


def test_a_viewer_changes_nothing_by_posting_to_any_page():
    records.publish_notes()
    client, before = signed_in("viewer"), AuditEntry.objects.count()
    for url, _ in guarded():
        assert client.post(url.replace("/1/1", "/notes/read"), {"name": "x", "description": "x"}).status_code < 500, url
    assert AuditEntry.objects.count() == before


def test_every_route_is_a_page_or_part_of_the_api():
    assert [str(it.pattern) for it in get_resolver().url_patterns] == ["api/v1/", ""]


def test_no_page_breaks_on_an_empty_database_or_a_garbled_address():
    client = records.client_of(records.person("ada"))
    garbled = dict.fromkeys(["page", "call", "entry", "period", "role", "status", "kind", "outcome", "q"], "²%_'")
    for url, _ in guarded():
        for query in ({}, garbled, dict.fromkeys(garbled, "9" * 30), dict.fromkeys(garbled, "a\x00")):
            assert client.get(url, query).status_code < 500, url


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

import socket
from urllib.parse import urlsplit

import pytest
from django.test import Client

from registry.services.access import Actor
from registry.services.identity.accounts import update_user
from registry.services.identity.links import create_sign_in_link
from tests.support.command import as_json, toolweir
from tests.support.pages import elements, signed_in, words
from tests.support.policy import OPERATOR, person
from tests.support.records import client_of

pytestmark = pytest.mark.django_db


@pytest.fixture
def admin():
    return signed_in("admin", "sample-ada")


@pytest.fixture
def ben():
    return person("editor", "sample-ben", email="bne@example.com")


def invite(admin, user):
    return urlsplit(admin.post(f"/people/{user.pk}/link/").context["link"]).path


def works(link):
    return "no longer works" not in words(Client().get(link))


def test_a_corrected_address_ends_the_link_that_went_to_the_wrong_one(admin, ben):
    link = invite(admin, ben)
    admin.post(f"/people/{ben.pk}/", {"email": ben.email, "groups": ["viewer"]})
    assert works(link)
    page = admin.post(f"/people/{ben.pk}/", {"email": "ben@example.com", "groups": ["viewer"]}, follow=True)
    assert "link no longer works" in words(page)
    assert Client().post(link).status_code == 410


def test_a_corrected_address_signs_out_whoever_has_shown_nothing_but_the_link(admin, api, client):
    added = admin.post("/people/add/", {"username": "sample-cy", "email": "yc@example.com"})
    client.post(urlsplit(added.context["link"]).path)
    assert client.get("/me/").status_code == 200
    api.patch("users/sample-cy/", {"email": "cy@example.com"})
    assert client.get("/me/").status_code == 302


def test_a_new_link_replaces_the_last_but_a_reset_that_anyone_can_ask_for_does_not(admin, ben):
    first, second = invite(admin, ben), invite(admin, ben)
    reset = f"/invitation/{create_sign_in_link(actor=Actor.system(), user=ben)}/"
    assert [works(link) for link in (first, second, reset)] == [False, True, True]
    assert Client().post(second).status_code == 302
    assert not works(reset)


def test_open_links_are_listed_and_cancelled_by_page_and_by_rest(admin, api, ben):
    link = invite(admin, ben)
    page = admin.get(f"/people/{ben.pk}/")
    assert "made by sample-ada" in words(page)
    (cancel,) = [it["action"] for it in elements(page, "form") if it.get("action", "").endswith("/cancel/")]
    assert "The link is cancelled" in words(admin.post(cancel, follow=True))
    assert not works(link)
    assert "no longer open" in words(admin.post(cancel, follow=True))

    link = urlsplit(api.post("users/sample-ben/link/")["url"]).path
    (listed,) = api.get("users/sample-ben/links/")["results"]
    assert listed["created_by"] == api.user.username
    api.delete(f"users/sample-ada/links/{listed['id']}/", expect=404)
    api.delete(f"users/sample-ben/links/{listed['id']}/")
    assert (works(link), api.get("users/sample-ben/links/")["results"]) == (False, [])


@pytest.mark.django_db(transaction=True)
def test_the_command_lists_and_cancels_links(ben):
    first, second = (toolweir("user", "link", ben.username).stdout.strip() for _ in range(2))
    assert (works(first), works(second), len(as_json("user", "links", ben.username))) == (False, True, 1)
    toolweir("user", "links", ben.username, "--cancel")
    assert not works(second)


@pytest.mark.parametrize("change", [{"active": False}, {"groups": ["viewer"]}])
def test_an_admin_who_leaves_cannot_come_back_by_a_link_that_they_made(admin, ben, change):
    leaver = person("admin")
    link = invite(client_of(leaver), ben)
    update_user(actor=OPERATOR, username=leaver.username, **change)
    assert Client().post(link).status_code == 410


def test_the_page_says_whether_the_link_was_mailed(admin, ben, settings):
    settings.SENDS_EMAIL = True
    assert "also mailed to bne@example.com" in words(admin.post(f"/people/{ben.pk}/link/"))
    assert "Mailed to bne@example.com" in words(admin.get(f"/people/{ben.pk}/"))

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = deaf.getsockname()
        page = admin.post(f"/people/{ben.pk}/link/")
    assert "could not be mailed to bne@example.com, so send it yourself" in words(page)
    assert works(urlsplit(page.context["link"]).path)
    assert "Mailed to" not in words(admin.get(f"/people/{ben.pk}/"))

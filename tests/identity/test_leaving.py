"""What ends with a person, a second factor or a client's tokens, and what the pages then say."""

import time

import pytest
from django.test import Client

from registry.policy.errors import Refused
from registry.services.access import Actor
from registry.services.identity import second_factors
from registry.services.identity.accounts import create_api_token, set_password, update_user
from registry.services.identity.agents import create_agent
from tests.support.command import toolweir
from tests.support.oauth import OAuthClient
from tests.support.pages import elements, signed_in, words
from tests.support.policy import OPERATOR, PASSWORD, person


def test_nothing_is_made_for_a_deactivated_person(api, catalog):
    gone = update_user(actor=OPERATOR, username=person("viewer").username, active=False)
    assert "is deactivated" in api.post("agents/", {"name": "a", "role": "lead", "user": gone.username}, 409)["detail"]
    with pytest.raises(Refused, match="is deactivated"):
        create_api_token(actor=OPERATOR, user=gone)


@pytest.mark.django_db(transaction=True)
def test_deactivating_an_admin_names_the_keys_that_they_made(api, catalog):
    leaver, admin = person("admin"), signed_in("admin")
    for name, username in (("for-nobody", None), ("for-another", api.user.username), ("their-own", leaver.username)):
        create_agent(actor=Actor.of(leaver), name=name, role="lead", username=username)
    forms = elements(admin.get(f"/people/{leaver.pk}/"), "form")
    (asked,) = [it["data-confirm"] for it in forms if it.get("action", "").endswith("/deactivate/")]
    assert "for-another, for-nobody." in asked
    assert "made 2 keys that still work" in words(admin.post(f"/people/{leaver.pk}/deactivate/", follow=True))
    answer = api.patch(f"users/{leaver.username}/", {"active": False})
    assert answer["keys_made"] == ["for-another", "for-nobody"]
    assert "for-nobody" in answer["warnings"][0]
    assert "for-another, for-nobody" in toolweir("user", "deactivate", leaver.username).stderr


@pytest.fixture
def halfway(db):
    """A person who has given their password, and their browser on the page for the code."""
    user, secret, browser = person("viewer"), second_factors.new_secret(), Client()
    code = second_factors.generator(secret).generate(time.time()).decode()
    second_factors.enable_second_factor(actor=Actor.of(user), secret=secret, code=code)
    assert browser.post("/sign-in/?next=/agents/", {"username": user.username, "password": PASSWORD}).url == "/code/"
    return user, browser


def test_the_open_code_page_lets_them_in_once_the_factor_is_reset(halfway):
    user, browser = halfway
    assert browser.post("/code/", {}).status_code == 422
    signed_in("admin").post(f"/people/{user.pk}/second-factor/")
    assert "you need no code" in words(browser.get("/code/"))
    assert browser.post("/code/", {"code": "000000"}).url == "/agents/"
    page = browser.post("/account/second-factor/", {"turn": "off", "code": "000000"}, follow=True)
    assert "already off" in words(page)


def test_a_password_that_was_changed_meanwhile_is_asked_for_again(halfway):
    user, browser = halfway
    set_password(actor=OPERATOR, user=user, password="another long phrase")
    second_factors.disable_second_factor(actor=OPERATOR, user=user)
    assert browser.post("/code/", {"code": "000000"}).url == "/sign-in/?next=/agents/"
    assert browser.get("/agents/").status_code == 302


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_that_revoked_its_tokens_is_shown_as_signed_out(server, published, api, kind):
    client = OAuthClient(server, person(None, roles=["reader"]))
    tokens = client.tokens("reader")
    assert api.column("agents/", "signed_in") == [True]
    client.http.post("/oauth/revoke/", data={"client_id": client.id, "token": tokens[kind]}).raise_for_status()
    page = words(client.browser.get("/me/"))
    assert ("signed out" in page, "signed in" in page, api.column("agents/", "signed_in")) == (True, False, [False])
    client.tokens("reader")
    assert "signed in" in words(client.browser.get("/me/"))

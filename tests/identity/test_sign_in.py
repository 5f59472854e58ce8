import pytest
from django.contrib.auth.models import User
from django.test import Client

from registry.services.identity import accounts, links
from tests.support import records
from tests.support.records import OPERATOR, PASSWORD

pytestmark = pytest.mark.django_db


def signed_in(client):
    return client.get("/account/").status_code == 200


def sign_in(client, username="Ada", password=PASSWORD, url="/sign-in/", **more):
    return client.post(url, {"username": username, "password": password}, **more)


def test_a_name_signs_in_whatever_its_letter_case_and_signs_out_by_post_alone(client):
    records.person("Ada")
    assert sign_in(client, " aDA ", url="/sign-in/?next=/agents/%3Frole%3Dx").url == "/agents/?role=x"
    assert client.get("/sign-out/").status_code == 405
    assert signed_in(client)
    client.post("/sign-out/")
    assert not signed_in(client)


@pytest.mark.parametrize(
    "target", ["https://example.com/", "//example.com", "/\\example.com", "people", "javascript:1"]
)
def test_signing_in_never_leads_to_another_site(client, target):
    records.person("Ada")
    assert sign_in(client, query_params={"next": target}).url == "/"


@pytest.mark.parametrize("username", ["Ada", "Adam"])
def test_a_wrong_password_and_an_unknown_name_get_the_same_answer(client, username):
    records.person("Ada")
    page = sign_in(client, username, "not it")
    assert page.status_code == 422
    assert "The user name or password is wrong." in page.text
    assert f'value="{username}"' in page.text
    assert "not it" not in page.text


def test_guessing_is_paused_for_that_address_only(client):
    records.person("Ada")
    for attempt in range(10):
        sign_in(client, "ADA", f"guess {attempt}")
    assert "Too many wrong passwords" in sign_in(client).text
    assert sign_in(client, REMOTE_ADDR="127.0.0.2").status_code == 302


def test_the_setup_link_makes_one_admin_and_survives_a_mistake(client):
    url = f"/setup/{accounts.create_setup_link()}/"
    assert "too common" in client.post(url, {"username": "ada", "password": "password", "again": "password"}).text
    assert "differ" in client.post(url, {"username": "ada", "password": PASSWORD, "again": "other"}).text
    assert client.post(url, {"username": "ada", "password": PASSWORD, "again": PASSWORD}).url == "/"
    assert client.get("/people/").status_code == 200
    assert Client().post(url, {"username": "eve", "password": PASSWORD, "again": PASSWORD}).status_code == 410
    assert User.objects.count() == 1


def test_a_sign_in_link_works_once(client):
    url = f"/sign-in/{links.create_sign_in_link(actor=OPERATOR, user=records.person('ada'))}/"
    Client().head(url)
    assert client.get(url).url == "/"
    assert signed_in(client)
    assert Client().get(url).status_code == 410


def test_changing_a_password_needs_the_old_one_and_signs_other_browsers_out():
    ada = records.person("Ada")
    here, elsewhere = records.client_of(ada), records.client_of(ada)
    new = {"password": "another long phrase", "again": "another long phrase"}
    assert here.post("/account/", new).status_code == 422
    assert "not your current password" in here.post("/account/", {"current": "wrong", **new}).text
    assert here.post("/account/", {"current": PASSWORD, **new}).status_code == 302
    assert signed_in(here)
    assert not signed_in(elsewhere)
    assert sign_in(elsewhere, password=new["password"]).status_code == 302


def test_an_api_token_is_shown_once_and_only_its_owner_or_an_admin_revokes_it():
    pat = records.person("pat", "viewer")
    client, other = records.client_of(pat), records.client_of(records.person("sam", "editor"))
    page = client.post("/account/tokens/", {"label": "CI"})
    token = page.context["new_token"]
    assert token in page.text
    assert token not in client.get("/account/").text
    revoke = f"/account/tokens/{pat.api_tokens.get().pk}/revoke/"
    assert other.post(revoke).status_code == 403
    assert accounts.user_of_api_token(token) == pat
    client.post(revoke)
    assert accounts.user_of_api_token(token) is None

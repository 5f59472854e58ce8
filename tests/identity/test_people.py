from urllib.parse import urlsplit

import pytest
from django.test import Client

from tests.support import records
from tests.support.records import PASSWORD

pytestmark = pytest.mark.django_db


@pytest.fixture
def ada():
    return records.person("ada")


@pytest.fixture
def admin(ada):
    return records.client_of(ada)


def test_a_new_person_follows_their_link_and_chooses_a_password(admin, client):
    link = urlsplit(admin.post("/people/add/", {"username": "ben", "groups": ["editor"]}).context["link"]).path
    assert Client().get(link).status_code == 200, "a chat's preview must not spend the link"
    assert client.post(link).url == "/account/"
    assert client.post("/account/", {"password": PASSWORD, "again": PASSWORD}).status_code == 302
    assert Client().post("/sign-in/", {"username": "ben", "password": PASSWORD}).status_code == 302
    assert Client().post(link).status_code == 410


def test_a_link_lets_someone_who_forgot_their_password_replace_it_once(admin, client):
    ben = records.person("ben", "viewer")
    client.post(urlsplit(admin.post(f"/people/{ben.pk}/link/").context["link"]).path)
    new = {"password": "another long phrase", "again": "another long phrase"}
    assert client.post("/account/", new).status_code == 302
    assert client.post("/account/", new).status_code == 422


def test_a_name_taken_in_another_letter_case_is_marked_and_the_form_is_kept(admin):
    page = admin.post("/people/add/", {"username": "ADA", "email": "a@example.com", "groups": ["viewer"]})
    assert page.status_code == 422
    assert "already a user" in page.context["form"].errors["username"][0]
    assert 'value="a@example.com"' in page.text


def test_a_new_group_and_a_deactivation_hold_from_the_next_request(admin):
    ben = records.person("ben", "viewer")
    browser = records.client_of(ben)
    admin.post(f"/people/{ben.pk}/", {"groups": ["admin"]})
    assert browser.get("/people/").status_code == 200
    admin.post(f"/people/{ben.pk}/deactivate/")
    assert browser.get("/people/").status_code == 302
    admin.post(f"/people/{ben.pk}/reactivate/")
    assert Client().post("/sign-in/", {"username": "ben", "password": PASSWORD}).status_code == 302


def test_the_last_admin_cannot_step_down(admin, ada):
    assert "only admin" in admin.post(f"/people/{ada.pk}/", {"groups": ["viewer"]}).text
    page = admin.post(f"/people/{ada.pk}/deactivate/", headers={"Referer": "http://testserver/people/"}, follow=True)
    assert "only admin" in page.text


def test_queries_do_not_grow_with_people(admin):
    records.person("second", "editor")
    few = records.query_count(admin, "/people/")
    for number in range(8):
        records.person(f"person{number}", "editor")
    assert records.query_count(admin, "/people/") == few


def test_the_list_says_that_an_admin_holds_every_role(admin):
    records.person("pat", "viewer")
    assert admin.get("/people/").text.count("All, as an admin") == 1

import base64
import re
import time

import pytest
from django.core import mail
from django.test import Client

from registry.services.identity.second_factors import generator
from tests.support.pages import signed_in, words
from tests.support.policy import PASSWORD, person
from tests.support.processes import Installation, free_port
from tests.support.upstreams.fake import wait_until
from tests.support.upstreams.gitea import PASSWORD as GITEA_PASSWORD
from tests.support.upstreams.gitea import gitea

pytestmark = pytest.mark.django_db(transaction=True)


def is_in(client):
    return client.get("/me/").status_code == 200


def test_a_second_factor_guards_passwords_and_links_and_each_code_works_once(api):
    owner = signed_in(None, "sample-kim")
    key = re.search(r'id="key">(\w+)', owner.get("/account/second-factor/").text)[1]

    def code(steps=0):
        return {"code": generator(base64.b32decode(key).hex()).generate(time.time() + 30 * steps).decode()}

    def halfway():
        (client := Client()).post("/sign-in/?next=/account/", {"username": "sample-kim", "password": PASSWORD})
        return client

    assert owner.post("/account/second-factor/", code(5)).status_code == 422
    used = code()
    assert owner.post("/account/second-factor/", used).status_code == 302
    assert key not in owner.get("/account/second-factor/").text
    client, fresh = halfway(), code(1)
    assert client.post("/code/", used).status_code == 422 and not is_in(client)
    assert client.post("/code/", fresh).url == "/account/" and is_in(client)

    (by_link := Client()).post(api.post("users/sample-kim/link/")["url"])
    assert not is_in(by_link)
    answers = [words(by_link.post("/code/", fresh)) for _ in range(6)]
    assert "used already" in answers[0] and "Too many wrong codes" in answers[-1]
    api.delete("users/sample-kim/second-factor/")
    assert is_in(halfway())


def test_invitations_and_resets_go_by_mail_and_tell_a_stranger_nothing(settings):
    assert "sends no mail" in words(Client().get("/reset/"))
    settings.SENDS_EMAIL = True
    signed_in("admin").post("/people/add/", {"username": "sample-kim", "email": "kim@example.com"})
    person(None, "sample-lee")
    answers = {
        words(Client().post("/reset/", {"name": name}, follow=True))
        for name in ("nobody", "sample-lee", "KIM@example.com")
    }
    assert len(answers) == 1
    wait_until(lambda: len(mail.outbox) == 2)
    invitation, reset = (re.search(r"/invitation/\S+", message.body)[0] for message in mail.outbox)
    (client := Client()).post(reset)
    client.post("/account/", {"password": "a new pass phrase", "again": "a new pass phrase"})
    assert Client().login(username="sample-kim", password="a new pass phrase")
    assert [Client().post(link).status_code for link in (invitation, reset)] == [410, 410]


def test_sign_on_with_gitea_as_the_provider_maps_its_groups(tmp_path, page):
    user, port = gitea().user(), free_port()
    url, team = f"http://127.0.0.1:{port}", f"{user.name}-team"
    user.api.post("orgs", json={"username": team}).raise_for_status()
    registration = {"name": "Toolweir", "redirect_uris": [f"{url}/sign-on/sso/callback/"], "confidential_client": True}
    app = user.api.post("user/applications/oauth2", json=registration).json()
    env = {"TOOLWEIR_SSO_URL": f"{gitea().url}?scope=groups"}
    env |= {"TOOLWEIR_SSO_CLIENT_ID": app["client_id"], "TOOLWEIR_SSO_CLIENT_SECRET": app["client_secret"]}

    def sign_on():
        page.context.clear_cookies(name="toolweir_session")
        page.goto(f"{url}/account/")
        page.get_by_role("link", name="Sign in with your organisation").click()

    with Installation(tmp_path, env=env) as site:
        site.apply({"upstreams": {}, "roles": {"reader": {"allow": ["*:read"]}}})
        headers = {"Authorization": f"Bearer {site.token(user.name)}"}  # A local admin of the same name.
        site.serve(port=port)
        api = page.request
        mapping = {"provider_group": team, "groups": ["reviewer"], "roles": ["reader"]}
        assert api.post(f"{url}/api/v1/groups/mappings/", data=mapping, headers=headers).ok
        sign_on()
        page.fill("#user_name", user.name)
        page.fill("#password", GITEA_PASSWORD)
        page.keyboard.press("Enter")
        page.click("#authorize-app")
        page.get_by_text("You sign in through your organisation").wait_for()

        def held():
            found = api.get(f"{url}/api/v1/users/{user.name}-2/", headers=headers).json()
            return found["groups"], found["roles"]

        assert held() == (["reviewer"], ["reader"])
        user.api.delete(f"orgs/{team}").raise_for_status()
        sign_on()
        page.get_by_text("You sign in through your organisation").wait_for()
        assert held() == ([], [])
        site.run("user", "deactivate", f"{user.name}-2")
        sign_on()
        page.get_by_text("is deactivated").wait_for()
        page.goto(f"{url}/sign-on/sso/callback/?code=x&state=forged")
        page.get_by_text("Single sign-on did not work").wait_for()
    page.problems[:] = [it for it in page.problems if "Content Security Policy" in it]

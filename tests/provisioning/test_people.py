"""What provisioning gives people, and what a leaver loses. All people are samples."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import httpx2
import pytest
from allauth.core.exceptions import ImmediateHttpResponse
from django.contrib.auth.models import User
from django.test import Client
from oauth2_provider.models import AccessToken, Grant, RefreshToken

from console.web.identity.sign_on import Adapter
from registry.policy.errors import Refused
from registry.services.identity.accounts import create_api_token
from registry.services.identity.sign_on import Vouched, map_group, sign_on
from tests.support.clients import LEGACY, outcome_of
from tests.support.oauth import OAuthClient
from tests.support.pages import signed_in, words
from tests.support.policy import OPERATOR, PASSWORD, key_for, person, publish, put
from tests.support.upstreams.fake import tool, wait_until

DEACTIVATE = {"op": "Replace", "path": "active", "value": "False"}


def signs_on(subject, name="", email="", groups=(), object_id=""):
    who = {"subject": subject, "name": name, "email": email, "vouched": Vouched(object_id, name, email)}
    return sign_on(issuer="https://id.example.com", provider_groups=groups, **who)


def signs_on_with(claims):
    """As the provider's answer arrives."""
    sent = SimpleNamespace(extra_data={"id_token": {"iss": "https://id.example.com", "sub": "x", **claims}})
    app = SimpleNamespace(settings={"groups_claim": "groups"})
    with mock.patch("console.web.identity.sign_on.login") as login, pytest.raises(ImmediateHttpResponse):
        Adapter().pre_social_login(None, SimpleNamespace(account=sent, provider=SimpleNamespace(app=app), state={}))
    return login.call_args.args[1]


def holds(api, name):
    shown = api.get(f"users/{name}/")
    return [*shown["groups"], *shown["roles"], *map(str, User.objects.get(username=name).memberships.all())]


@pytest.mark.parametrize("way", ["deactivated", "deleted", "in the console"])
def test_a_leaver_loses_everything_at_once_and_gets_none_of_it_back(server, published, api, api_as, provider, way):
    waiting = []
    published.tools.append(tool("wait"))
    published.handlers["wait"] = lambda call: (waiting.append(call), call.wait(100), "done")[-1]
    api.post("upstreams/", {"name": "own", "url": published.url, "credential": "personal_token"})
    api.post("upstreams/", {"name": "desk", "url": published.url})
    publish()
    ada = person("viewer", "ada", roles=["reader"])
    own, client = api_as(token=create_api_token(actor=OPERATOR, user=ada)), OAuthClient(server, ada)
    own.put("me/connections/own/", {"token": "sample-own-token"})
    tokens, code, key = client.tokens("reader"), client.code("reader"), key_for("lead", username="ada")
    (found,) = provider.send("GET", "Users?filter=userName+eq+%22Ada%22")["Resources"]

    def nothing_works():
        own.get("me/", expect=401)
        assert server.client(key).post("tools/list").status_code == 401 and not client.works(tokens)
        assert "error" in client.refresh(tokens) and "error" in client.exchange(code)
        assert client.browser.get("/me/").status_code == 302
        assert [
            *ada.connections.all(),
            *(it for kind in (AccessToken, RefreshToken, Grant) for it in kind.objects.filter(user=ada)),
        ] == []

    headers = server.client(key, era=LEGACY).envelope("ping")["headers"]
    with ThreadPoolExecutor(1) as thread, httpx2.Client(trust_env=False, timeout=60) as http:
        under_way = thread.submit(server.client(key).call, "desk_wait")
        wait_until(lambda: waiting)
        with http.stream("GET", server.mcp_url, headers=headers) as stream:
            assert stream.status_code == 200
            if way == "deactivated":
                provider.patch(found, DEACTIVATE)
            elif way == "deleted":
                provider.send("DELETE", provider.address(found), expect=204)
            else:
                api.patch("users/ada/", {"active": False})
            nothing_works()
            stream.read()
        assert outcome_of(under_way.result(60)) == "unknown"
    assert Client().post("/sign-in/", {"username": "ada", "password": PASSWORD}).status_code == 422

    back = provider.user("ada") if way == "deleted" else provider.patch(found, DEACTIVATE | {"value": "True"})
    assert (back["id"], api.get("users/ada/")["active"]) == (found["id"], True)
    nothing_works()


def test_a_deleted_person_is_gone_and_their_name_gives_another_nothing(api, provider):
    ada = provider.user("ada", externalId="first")
    group = provider.group("Staff", ada)
    signs_on("first")
    provider.send("DELETE", provider.address(ada), expect=204)
    for method in ("GET", "DELETE"):
        provider.send(method, provider.address(ada), expect=404)
    assert provider.find("Users", 'userName eq "ada"') == []
    assert "members" not in provider.patch(group, {"op": "add", "path": "members", "value": [{"value": ada["id"]}]})
    for subject in ("first", "unheard of"):
        with pytest.raises(Refused, match="deactivated"):
            signs_on(subject, "ada")
    other = provider.user("ada", externalId="second")
    assert (signs_on("second", "ada").pk, api.get("users/ada/")["active"]) == (int(other["id"]), False)


@pytest.mark.parametrize(
    "claims",
    [
        {"subject": "00u1"},
        {"subject": "x", "object_id": "00u1"},
        {"subject": "x", "name": "ADA@corp.example.com"},
        {"subject": "x", "email": "ada@example.com"},
    ],
)
def test_a_provisioned_person_is_the_one_who_signs_on(provider, claims):
    ada = provider.user("ada@corp.example.com", externalId="00u1", emails=[{"value": "Ada@example.com"}])
    assert signs_on(**claims).pk == signs_on(claims["subject"]).pk == int(ada["id"])
    assert signs_on("impostor", "ada@corp.example.com", "ada@example.com").pk != int(ada["id"])


def test_someone_who_signed_on_first_is_the_one_who_is_provisioned(provider):
    ada = signs_on("x", "ada", "ada@example.com")
    assert provider.user("ada@example.com")["id"] == str(ada.pk)


@pytest.mark.both_databases
@pytest.mark.parametrize("signs_on_first", [True, False])
@pytest.mark.parametrize(
    ("user_name", "claims", "is_ada"),
    [
        ("ada", {"preferred_username": "Ada"}, True),
        ("ada", {"email": "ada@example.com", "email_verified": True}, True),
        ("ada", {"email": "ada@example.com"}, False),
        ("ada", {"email": "ada@example.org", "email_verified": True}, False),
        ("ada", {"name": "ada"}, False),
        ("a@b.example", {"preferred_username": "a@b.example", "email": "a@b.example"}, True),
        ("a@b.example", {"preferred_username": "a@b.example", "email": "a@b.example", "email_verified": False}, False),
    ],
)
def test_only_what_the_provider_vouches_for_makes_two_people_one(provider, user_name, claims, is_ada, signs_on_first):
    visitor = signs_on_with(claims) if signs_on_first else None
    if not is_ada:
        assert provider.find("Users", f'userName eq "{user_name}"') == []
        assert provider.find("Users", 'emails.value eq "ada@example.com"') == []
    ada = provider.user(user_name, emails=[{"value": "ada@example.com"}])
    assert ((visitor or signs_on_with(claims)).pk == int(ada["id"])) == is_ada


def test_groups_give_what_is_mapped_and_leave_what_an_admin_gave(api, catalog, provider):
    put("teams", "payments")
    ada = provider.user("ada")
    api.patch("users/ada/", {"groups": ["reviewer"]})
    api.post("groups/mappings/", {"provider_group": "Staff", "groups": ["viewer"], "roles": ["reader"]})
    staff, payments = provider.group("Staff", ada), provider.group("Payments", ada, externalId="8aa1")
    assert holds(api, "ada") == ["reviewer", "viewer", "reader"]
    mapping = map_group(actor=OPERATOR, provider_group="8aa1", groups=[], roles=[], teams=["payments:editor"])
    assert holds(api, "ada") == ["reviewer", "viewer", "reader", "payments:editor"]
    provider.patch(staff, {"op": "replace", "path": "displayName", "value": "Former staff"})
    assert holds(api, "ada") == ["reviewer", "payments:editor"]
    signs_on("x", "ada", groups=["Staff"])
    assert holds(api, "ada") == ["viewer", "reader", "payments:editor"]
    provider.patch(payments, {"op": "remove", "path": "members"})
    assert "payments:editor" not in holds(api, "ada")
    provider.patch(payments, {"op": "add", "path": "members", "value": [{"value": ada["id"]}]})
    api.delete(f"groups/mappings/{mapping.pk}/")
    assert "payments:editor" not in holds(api, "ada")


def test_the_only_admin_stays_and_the_console_says_so(api, provider):
    api.post("groups/mappings/", {"provider_group": "Admins", "groups": ["admin"]})
    me, other = provider.send("GET", f"Users/{api.user.pk}"), provider.user("other")
    assert "only admin" in provider.send("DELETE", provider.address(me), expect=409)["detail"]
    assert provider.patch(me, DEACTIVATE, expect=409)["active"] is True
    group = provider.group("Admins", me)
    provider.patch(group, {"op": "remove", "path": "members"})
    assert api.get("me/")["groups"] == ["admin"]
    assert api.column("audit/?via=scim", "action").count("provisioning.refused") == 2
    provider.patch(group, {"op": "add", "path": "members", "value": [{"value": other["id"]}]})
    assert api.get("me/")["groups"] == []
    page = words(signed_in("admin").get("/people/provisioning/"))
    assert "as the only admin" in page and "Make someone else an admin first" in page


def test_an_admin_who_leaves_is_named_with_the_scim_token_that_they_made(api, api_as, provider):
    (warning,) = api_as("admin").patch(f"users/{api.user.username}/", {"active": False})["warnings"][:1]
    assert "SCIM token Sample provider" in warning
    assert provider.send("GET", "Users")["totalResults"] == 2

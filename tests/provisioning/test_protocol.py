"""SCIM as the RFCs have it, and as Okta and Entra send it. All people are samples."""

import json

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections

from registry.models import ScimUser
from tests.support.command import toolweir

USER = "urn:ietf:params:scim:schemas:core:2.0:User"
ENTERPRISE = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"


@pytest.fixture
def application():
    """Like Django's test client, it leaves the test's connection open."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield WSGIHandler()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_scim2_tester_finds_no_fault(provider, application, settings):
    from scim2_client.engines.wsgi import WSGISCIMClient
    from scim2_tester import Status, check_server

    headers = {"Authorization": f"Bearer {provider.token}"}
    results = check_server(WSGISCIMClient(application, f"{settings.PUBLIC_URL}/scim/v2", headers), seed=1)
    faults = [f"{it.title}: {it.reason}" for it in results if it.status not in (Status.SUCCESS, Status.SKIPPED)]
    assert not faults, "\n".join(faults)
    assert sum(it.status == Status.SUCCESS for it in results) > 100


def test_only_a_scim_token_or_an_admins_api_token_works(api, api_as, provider, provider_with):
    for token in (api.token, toolweir("scim", "token").stdout.strip()):
        assert provider_with(token).send("GET", "Users")["totalResults"] == 1
    assert provider_with(api_as("editor").token).send("GET", "Users", expect=403)["status"] == "403"
    api_as(token=provider.token).get("me/", expect=401)
    api.delete(f"scim-tokens/{api.get('scim-tokens/?label=Sample provider')['results'][0]['id']}/")
    for caller in (provider, provider_with("")):
        caller.client.force_login(api.user)
        caller.user("eve", expect=401)


@pytest.mark.both_databases
def test_okta_creates_updates_and_deactivates(api, provider):
    assert provider.find("Users", 'userName eq "Ada@okta.local"') == []
    sent = {
        "name": {"givenName": "Ada", "familyName": "Sample"},
        "emails": [{"primary": True, "value": "ada@okta.local", "type": "work"}],
        **{"locale": "en-US", "externalId": "00u1", "groups": [], "password": "sample-password", "active": True},
    }
    ada = provider.user("ada@okta.local", **sent)
    assert provider.find("Users", 'userName eq "Ada@OKTA.local"') == [ada["id"]]
    assert provider.user("ADA@okta.local", expect=409)["scimType"] == "uniqueness"
    assert "sample-password" not in json.dumps([ada, list(ScimUser.objects.values_list("attributes"))])
    page = provider.send("GET", "Users?startIndex=2&count=2")
    assert (page["totalResults"], page["startIndex"], page["itemsPerPage"], page["Resources"]) == (2, 2, 1, [ada])

    changed = provider.send("PUT", provider.address(ada), ada | {"userName": "a.sample@okta.local", "locale": None})
    assert (changed["userName"], "locale" in changed) == ("a.sample@okta.local", False)
    assert provider.find("Users", 'userName eq "ada@okta.local"') == []
    assert provider.patch(ada, {"op": "replace", "value": {"active": False}})["active"] is False
    assert provider.send("PUT", provider.address(ada), {"schemas": [USER], "userName": "ada"})["active"] is False
    assert api.get("users/ada@okta.local/")["active"] is False


def test_okta_pushes_a_group(provider):
    ada, bob, group = provider.user("ada"), provider.user("bob"), provider.group("Staff")
    renamed = provider.patch(group, {"op": "replace", "value": {"id": group["id"], "displayName": "All staff"}})
    assert renamed["displayName"] == "All staff"
    add = {
        "op": "add",
        "path": "members",
        "value": [{"value": it["id"], "display": it["userName"]} for it in (ada, bob)],
    }
    assert len(provider.patch(group, add, add)["members"]) == 2
    remove = {"op": "remove", "path": f'members[value eq "{ada["id"]}"]'}
    for _ in range(2):
        assert [it["value"] for it in provider.patch(group, remove)["members"]] == [bob["id"]]
    assert provider.send("GET", provider.address(bob))["groups"][0]["display"] == "All staff"
    assert "members" not in provider.patch(group, {"op": "replace", "path": "members", "value": []})


@pytest.mark.both_databases
def test_entra_creates_and_patches_a_user(api, provider):
    name, boss = "o'neil_example.com#EXT#@sample.onmicrosoft.com", provider.user("boss")
    schemas = [USER, ENTERPRISE, "urn:ietf:params:scim:schemas:extension:Custom:2.0:User"]
    more = {ENTERPRISE: {"department": "Sales", "Manager": boss["id"]}, schemas[2]: {"tag": "x"}}
    user = provider.user(name, schemas=schemas, externalId="0a21", meta={"resourceType": "User"}, roles=[], **more)
    assert user[ENTERPRISE]["manager"] == {"value": boss["id"]}
    user = provider.patch(
        user,
        {"op": "Add", "path": 'emails[type eq "work"].value', "value": "new@example.com"},
        {"op": "Replace", "path": 'addresses[type eq "work"].locality', "value": "Leeds"},
        {"op": "Add", "path": 'roles[primary eq "True"].value', "value": "User"},
        {"op": "Replace", "path": "name.familyName", "value": "O'Neil"},
        {"op": "Add", "path": f"{ENTERPRISE}:manager", "value": "77"},
        {"op": "Add", "path": f"{schemas[2]}:tag", "value": "y"},
        {"op": "replace", "value": {"name.givenName": "Sam", f"{ENTERPRISE}:employeeNumber": "7", "title": "Lead"}},
    )
    assert user["name"] == {"givenName": "Sam", "familyName": "O'Neil"}
    assert user[ENTERPRISE] == {"employeeNumber": "7", "department": "Sales", "manager": {"value": "77"}}
    assert (user["addresses"][0]["locality"], user["roles"][0]["value"]) == ("Leeds", "User")
    for wanted in (
        f'userName eq "{name}"',
        'externalId eq "0a21"',
        'emails[type eq "work"].value eq "NEW@example.com"',
    ):
        assert provider.find("Users", wanted) == [user["id"]]
    assert api.get("users/?email=new@example.com")["results"][0]["id"] == int(user["id"])
    removal = {"op": "Remove", "path": f"{ENTERPRISE}:manager", "value": [{"$ref": None, "value": "77"}]}
    assert "manager" not in provider.patch(user, removal)[ENTERPRISE]
    for text, active in (("False", False), ("True", True), ("false", False)):
        assert provider.patch(user, {"op": "Replace", "path": "active", "value": text})["active"] is active


def test_entra_changes_a_groups_members(provider):
    ada, bob = provider.user("ada"), provider.user("bob")
    schemas = [
        "urn:ietf:params:scim:schemas:core:2.0:Group",
        "http://schemas.microsoft.com/2006/11/ResourceManagement/ADSCIM/2.0/Group",
    ]
    group = provider.group("Staff", externalId="8aa1", schemas=schemas)
    provider.group("STAFF", expect=409)

    def members(op, *people):
        value = [{"$ref": None, "value": it["id"]} for it in people]
        return [it["value"] for it in provider.patch(group, {"op": op, "path": "members", "value": value})["members"]]

    assert members("Add", ada, bob) == [ada["id"], bob["id"]]
    assert members("Remove", ada) == members("Remove", ada) == members("Remove") == [bob["id"]]
    found = provider.send("GET", "Groups?aadOptscim062020&excludedAttributes=members&filter=displayName+eq+%22staff%22")
    assert [(it["id"], "members" in it) for it in found["Resources"]] == [(group["id"], False)]
    for person, expected in ((ada, []), (bob, [group["id"]])):
        assert provider.find("Groups", f'id eq "{group["id"]}" and members[value eq "{person["id"]}"]') == expected
    provider.send("DELETE", provider.address(group), expect=204)
    provider.send("GET", provider.address(group), expect=404)


@pytest.mark.parametrize("content_type", ["application/json", "text/plain", "application/x-www-form-urlencoded"])
def test_a_body_is_read_as_json_whatever_it_is_called(provider, content_type):
    body = json.dumps({"schemas": [USER], "userName": "zoë"}, ensure_ascii=False).encode("utf-8-sig")
    assert provider.send("POST", "Users/", body, 201, content_type)["userName"] == "zoë"


@pytest.mark.both_databases
def test_bad_input_is_refused_in_scims_own_form_and_changes_nothing(provider):
    ada = provider.user("ada")
    for body in (b"{", b"[]", b"[" * 5000, b"\xff\xfe\xfd", {"schemas": [USER]}):
        provider.send("POST", "Users", body, 400)
    for name in (" ", "a\0b", "\ud800", "x" * 300):
        provider.user(name, expect=400)
    for wanted in ("userName", "nothing+eq+1", "(" * 3000):
        provider.send("GET", f"Users?filter={wanted}", expect=400)
    assert provider.find("Users", 'userName eq "a\\u0000"') == []
    assert provider.send("GET", f"Users?startIndex={10**30}")["Resources"] == []
    for address in ("Users/999", f"Users/{10**30}", "Users/a%00", f"Groups/{ada['id']}", "Things"):
        provider.send("GET", address, expect=404)
    provider.group("Staff", ada, {"id": "999"}, expect=400)
    assert provider.send("GET", "Groups")["totalResults"] == 0
    both = [{"op": "replace", "path": "title", "value": "Lead"}, {"op": "replace", "path": "active", "value": "maybe"}]
    assert provider.patch(ada, *both, expect=400) == ada


@pytest.mark.parametrize("path", ["manager", f"{ENTERPRISE}:manager"])
def test_entra_sets_a_manager_and_checks_the_reference(provider, path):
    ada, boss = provider.user("ada"), provider.user("boss")
    check = f'id eq "{ada["id"]}" and manager eq "{boss["id"]}"'
    assert provider.find("Users", check) == []
    provider.patch(ada, {"op": "Add", "path": path, "value": [{"$ref": boss["meta"]["location"], "value": boss["id"]}]})
    assert provider.find("Users", check) == [ada["id"]]
    provider.patch(ada, {"op": "Remove", "path": path, "value": [{"$ref": None, "value": boss["id"]}]})
    assert provider.find("Users", check) == []

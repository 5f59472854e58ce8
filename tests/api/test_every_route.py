import re

import httpx2
import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import transaction

from console.api import urls
from registry.policy.config.entries import RolePolicy, ToolPolicy
from registry.services.access import GROUPS, Ability
from tests.support import records
from tests.support.policy import key_for

ROUTES = {str(route.pattern): route.callback for route in urls.routes if str(route.pattern) != "schema/"}
ADMIN_WRITES = ("agents/", "blocks/", "groups/", "safeguards/", "upstreams/", "users/")


def operations():
    return [(pattern, *pair) for pattern, view in ROUTES.items() for pair in view.cls.operations.items()]


def address_of(pattern, row="999", name="absent"):
    return re.sub(r"<(\w+):\w+>", lambda part: {"row": row, "str": name, "tool": f"notes/{name}"}[part[1]], pattern)


def groups_for(pattern, method):
    """Stated apart from the views, so that a wrong declaration fails."""
    if pattern.startswith(("channels/", "deliveries/")):
        return {"admin"}
    if pattern.startswith(("me/", "tokens/")) or (method == "get" and not pattern.startswith(("users/", "groups/"))):
        return set(GROUPS)
    if pattern.startswith("approvals/"):
        return {"admin", "reviewer"}
    if pattern.startswith(("runs/", "escalations/")):
        return {"admin", "reviewer"} if pattern.endswith(("finish/", "answer/", "end/")) else set()
    if pattern.startswith("proposals/") and pattern.endswith(("approve/", "reject/")):
        return {"admin", "reviewer"}
    if pattern.startswith(ADMIN_WRITES) and not pattern.endswith(("sync/", "classify/")):
        return {"admin"}
    return {"admin", "editor"}


def test_every_method_of_every_route_declares_an_ability():
    for pattern, view in ROUTES.items():
        handled = {method for method in view.cls.http_method_names if hasattr(view.cls, method)} - {"options", "head"}
        declared = getattr(view.cls, "operations", {})
        assert handled == set(declared), pattern
        assert all(isinstance(one.ability, Ability) or one.for_runs for one in declared.values()), pattern


@pytest.mark.parametrize("group", GROUPS)
def test_each_group_reaches_exactly_its_routes(api_as, catalog, group):
    api = api_as(group)
    for pattern, method, _ in operations():
        status = api.send(method, address_of(pattern)).status_code
        allowed = {200, 201, 204, 400, 404, 409} if group in groups_for(pattern, method) else {403}
        assert status in allowed, (method, pattern)


def test_only_a_working_api_token_signs_in(api_as, catalog):
    deactivated, with_cookie = api_as("admin"), api_as()
    User.objects.filter(pk=deactivated.user.pk).update(is_active=False)
    with_cookie.client.force_login(api_as("admin").user)
    agent = api_as(token=key_for("lead"))
    for api in (api_as(), api_as(token="twa_wrong"), agent, deactivated, with_cookie):
        for pattern, method, served in operations():
            response = api.send(method, address_of(pattern))
            if served.for_runs and api is agent:
                assert response.status_code == 403, "a key that is not an orchestrator's"
                continue
            assert response.status_code == 401, (method, pattern)
            assert response["WWW-Authenticate"].startswith("Bearer")
            assert "toolweir token create" in response.json()["detail"]


def test_a_person_with_no_group_gets_only_what_is_their_own(api):
    api.user.groups.clear()
    others = [(pattern, method) for pattern, method, _ in operations() if not pattern.startswith("me/")]
    assert {api.send(method, address_of(pattern)).status_code for pattern, method in others} == {403}
    assert api.get("me/")["groups"] == []


@pytest.mark.parametrize("row,name", [("9" * 18, "a%00b"), ("9" * 5000, "%ED%A0%80"), ("0", "x" * 5000)], ids=range(3))
def test_a_strange_address_is_refused_in_json(api, catalog, row, name):
    for pattern, method, served in operations():
        if "<" in pattern and served.ability:
            response = api.send(method, address_of(pattern, row, name))
            assert response.status_code in {400, 404}, (method, pattern)
            assert response.json()["detail"]


@pytest.mark.postgres  # It refuses more values than SQLite does.
def test_no_value_of_any_filter_is_a_server_error(api, catalog):
    records.call(records.session(agent=records.agent()))
    for pattern, method, served in operations():
        for name in served.query:
            for value in ("%00", "%ED%A0%80", "9" * 17, "9" * 30, "nan", "0001-01-01T00:00:00%2B23:00"):
                assert api.send(method, f"{pattern}?{name}={value}").status_code in {200, 400, 404}, (pattern, name)


@pytest.mark.postgres  # It refuses more values than SQLite does.
def test_no_value_of_any_field_is_a_server_error(api, catalog):
    agent, names = records.agent(), {"roles": "reader", "upstreams": "notes", "users": api.user.username}
    usual = {
        "name": "fresh",
        "username": "fresh",
        "role": "reader",
        "groups": ["viewer"],
        "kind": "tool",
        "target": "notes/echo",
        "tools": ["notes/echo"],
        "granted": True,
        "overrides": {},
    }
    odd = ["a\0b", "\ud800" * 12, 10**40, ["\0", "\ud800"], {"\0": "\0"}, {"\ud800": None}, "9999-12-31T23:59:59-23:00"]
    for pattern, method, served in operations():
        fields = getattr(served.takes and served.takes.schema, "model_fields", {})
        if fields and not pattern.endswith("try/"):
            address = address_of(pattern, str(agent.pk), names.get(pattern.partition("/")[0], "echo"))
            required = {name: usual.get(name, "x") for name, field in fields.items() if field.is_required()}
            for name, value in [*((name, value) for name in fields for value in odd), ("\ud800\0", 1)]:
                with transaction.atomic():
                    response = api.send(method, address, required | {name: value})
                    assert response.status_code < 500, (method, pattern, name, value)
                    transaction.set_rollback(True)


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b'{"name": NaN}', b"\xff\xfe\xfd", b"[" * 5000, b"9" * 5000], ids=range(6)
)
def test_a_body_that_is_not_a_json_object_is_a_400(api, body):
    assert "JSON" in api.post("roles/", body, 400)["detail"]


def test_json_saved_with_a_bom_or_as_utf_16_is_read(api):
    for encoding in ("utf-8-sig", "utf-16"):
        assert api.post("roles/", f'{{"name": "{encoding}"}}'.encode(encoding))["name"] == encoding


def test_forms_large_bodies_and_wrong_methods_are_refused_in_json(api, settings):
    assert api.send("post", "roles/", b"name=a", "application/x-www-form-urlencoded").status_code == 415
    assert "not allowed" in api.delete("calls/", expect=405)["detail"]
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10
    assert "limit" in api.post("roles/", {"name": "far-too-long"}, 413)["detail"]


def test_an_unknown_address_names_the_nearest(api):
    assert "'sessions/'" in api.get("sesions/", expect=404)["detail"]
    assert "slash" in api.post("roles", expect=404)["detail"]


def test_a_browser_is_answered_in_json_too(api):
    assert api.client.get("/api/v1/calls/", headers={"Accept": "text/html"}).json() == {"results": [], "next": None}


def test_changes_are_audited_as_the_person_through_the_api(api):
    api.post("roles/", {"name": "fresh"})
    (entry,) = api.get("audit/?via=api")["results"]
    assert (entry["actor"], entry["action"], entry["subject"]) == (api.user.username, "role.created", "fresh")
    assert api.get(f"audit/{entry['id']}/") == entry


@pytest.mark.any_database
def test_the_schema_is_valid_and_has_no_warnings(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")


def test_the_schema_describes_every_operation_and_every_field_of_the_policy(api_as):
    response = api_as().send("get", "schema/")
    document = response.json()
    schemas = document["components"]["schemas"]
    assert sum(map(len, document["paths"].values())) == len(operations())
    assert set(re.findall(r'"\$ref":"#/components/schemas/(\w+)"', response.text)) <= set(schemas)
    assert set(schemas["ToolEdit"]["properties"]) == {"base", *ToolPolicy.model_fields}
    assert set(RolePolicy.model_fields) <= set(schemas["Role"]["properties"])
    assert "command" not in schemas["NewUpstream"]["properties"]


def test_the_real_server_reads_a_chunked_body(api, server):
    headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/json"}
    with httpx2.Client(headers=headers, trust_env=False) as http:
        response = http.post(f"{server.url}/api/v1/roles/", content=iter([b'{"name":', b' "fresh"}']))
    assert (response.status_code, response.json()["name"]) == (201, "fresh")

import re
from itertools import product
from urllib.parse import unquote

import httpx2
import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import call_command
from rest_framework.serializers import Serializer

from console.api import urls
from registry.policy.config.entries import RolePolicy, ToolPolicy
from registry.services.access import GROUPS, Ability
from tests.support.furnished import undone
from tests.support.policy import key_for

ROUTES = {str(route.pattern): route.callback for route in urls.routes if str(route.pattern) != "schema/"}
ADMIN_WRITES = ("agents/", "blocks/", "groups/", "safeguards/", "teams/", "upstreams/", "users/")
ODD_TEXTS = ("%00", "%ED%A0%80", "9" * 17, "9" * 30, "nan", "0001-01-01T00:00:00%2B23:00")
ODD_VALUES = ["a\0b", "\ud800" * 12, 10**40, ["\0", "\ud800"], {"\0": "\0"}, {"\ud800": None}]
ODD_VALUES += ["9999-12-31T23:59:59-23:00"]
USUAL = {
    "name": "fresh",
    "username": "fresh",
    "role": "reader",
    "groups": ["viewer"],
    "kind": "tool",
    "target": "notes/echo",
    "tool": "notes/echo",
    "tools": ["notes/echo"],
    "upstream": "notes",
    "granted": True,
    "overrides": {},
}
"""For required fields, so that a request gets past its first check."""


def operations():
    return [(pattern, *pair) for pattern, view in ROUTES.items() for pair in view.cls.operations.items()]


def address_of(pattern, row="999", name="absent"):
    return re.sub(r"<(\w+):\w+>", lambda part: {"row": row, "str": name, "tool": f"notes/{name}"}[part[1]], pattern)


def usual_query(served):
    role = "role=lead&" if "role" in served.query and "limit" not in served.query else ""
    return role + "arm=variant&" * ("arm" in served.query)


def usual_body(served):
    fields = getattr(served.takes and served.takes.schema, "model_fields", {})
    return {field.alias or name: USUAL.get(name, "x") for name, field in fields.items() if field.is_required()}


def odd_queries(served):
    """What a filter refuses goes no further, so one refusal of each value is enough. A column's text is just text."""
    refused = set()
    for (name, wanted), value in product(served.query.items(), ODD_TEXTS):
        try:
            read = wanted.field.clean(unquote(value))
        except ValidationError:
            if value not in refused:
                refused.add(value)
                yield name, value
        else:
            if not (wanted.field_name and isinstance(read, str) and read.isascii() and read.isprintable()):
                yield name, value


def groups_for(pattern, method):
    """Stated apart from the views, so that a wrong declaration fails."""
    if pattern.startswith(("channels/", "deliveries/", "destinations/", "scim-tokens/", "upstreams/-/approved/")):
        return {"admin"}
    if pattern.startswith(("me/", "tokens/")) or (method == "get" and not pattern.startswith(("users/", "groups/"))):
        return set(GROUPS)
    if pattern.startswith("access-requests/") and not pattern.endswith(("approve/", "reject/")):
        # Anyone may ask, and the owner may revoke. The rest is for the person who asked.
        owners = {"admin", "reviewer"} if pattern.endswith("revoke/") else set()
        return owners if "<" in pattern else set(GROUPS)
    if pattern.startswith(("approvals/", "access-requests/")):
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


@pytest.mark.postgres
def test_each_group_reaches_exactly_its_routes(api_as, furnished):
    wrong, callers = [], {group: api_as(group) for group in GROUPS} | {"admin": furnished.api}
    for pattern, method, served in operations():
        address = f"{furnished.address(pattern)}?{usual_query(served)}"
        for group, api in callers.items():
            with undone(address):
                response = api.send(method, address, usual_body(served) if served.takes else None)
            allowed = {200} if method == "get" else {200, 201, 204, 400, 409}
            if group not in groups_for(pattern, method):
                allowed = {403}
            elif pattern.startswith(("tokens/<", "me/connections/<")) and api is not furnished.api:
                allowed |= {403, 404}  # They are the admin's own.
            elif response.status_code == 403 and "a second person must approve" in response.text:
                allowed = {403}
            if response.status_code not in allowed:
                wrong.append(f"{group}: {method} {address}: {response.status_code} {response.text[:200]}")
    assert not wrong, "\n".join(wrong)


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
    own = re.compile(r"me/|catalogue/|access-requests/(?!.*(approve|reject))")
    others = [(pattern, method) for pattern, method, _ in operations() if not own.match(pattern)]
    assert {api.send(method, address_of(pattern)).status_code for pattern, method in others} == {403}
    assert api.get("me/")["groups"] == api.get("access-requests/")["results"] == []


def test_a_required_parameter_that_is_left_out_is_named(api):
    assert api.get("experiments/1/preview/", expect=400)["fields"].keys() == {"arm", "role"}


@pytest.mark.parametrize("row,name", [("9" * 18, "a%00b"), ("9" * 5000, "%ED%A0%80"), ("0", "x" * 5000)], ids=range(3))
@pytest.mark.postgres
def test_a_strange_address_is_refused_in_json(api, catalog, row, name):
    for pattern, method, served in operations():
        if "<" in pattern and served.ability:
            response = api.send(method, address_of(pattern, row, name))
            assert response.status_code in {400, 404}, (method, pattern)
            assert response.json()["detail"]


@pytest.mark.postgres  # It refuses more values than SQLite does.
def test_no_value_of_any_filter_is_a_server_error(furnished):
    for pattern, method, served in operations():
        if served.query and method == "get":
            address = f"{furnished.address(pattern)}?{usual_query(served)}"
            assert furnished.api.send(method, address).status_code == 200, pattern
            for name, value in odd_queries(served):
                response = furnished.api.send(method, f"{address}{name}={value}")
                names_no_record = response.status_code == 404 and "nothing at this address" not in response.text
                assert response.status_code in {200, 400} or names_no_record, (pattern, name, value)


@pytest.mark.postgres  # It refuses more values than SQLite does.
def test_no_value_of_any_field_is_a_server_error(furnished):
    wrong = []
    for pattern, method, served in operations():
        fields = getattr(served.takes and served.takes.schema, "model_fields", {})
        is_twin = method == "put" and served is ROUTES[pattern].cls.operations.get("patch")
        if fields and served.ability and not is_twin and not pattern.endswith("try/"):
            for name, value in [*product(fields, ODD_VALUES), ("\ud800\0", 1)]:
                with undone(pattern):
                    response = furnished.api.send(
                        method, furnished.address(pattern), usual_body(served) | {name: value}
                    )
                if response.status_code >= 500:
                    wrong.append(ascii((method, pattern, name, value)))
    assert not wrong, "\n".join(wrong)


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


def test_no_two_shapes_share_a_name_in_the_schema():
    """One would be described in place of the other."""
    shapes = {it for *_, served in operations() for it in (served.returns, served.takes and served.takes.schema)}
    bodies = {it.__name__ for it in shapes if hasattr(it, "model_fields")}
    waiting, answers = [Serializer], set()
    while waiting:
        answers.add((shape := waiting.pop()).__name__.removesuffix("Serializer"))
        waiting += shape.__subclasses__()
    assert len(bodies) > 20 and not bodies & answers


def test_the_real_server_reads_a_chunked_body(api, server):
    headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/json"}
    with httpx2.Client(headers=headers, timeout=60, trust_env=False) as http:
        response = http.post(f"{server.url}/api/v1/roles/", content=iter([b'{"name":', b' "fresh"}']))
    assert (response.status_code, response.json()["name"]) == (201, "fresh")

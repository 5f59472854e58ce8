import copy
import json
import random

import pytest

from registry.policy.errors import Invalid
from registry.policy.schemas.arguments import argument_errors
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.jsontext import dumps
from registry.policy.tools.definitions import hinted_effect, mendings
from registry.policy.upstreams.offers import read_listing
from registry.policy.upstreams.openapi.document import MAX_DOCUMENT_BYTES, read_document
from registry.policy.upstreams.openapi.route import ROUTE, skip_reason
from registry.policy.upstreams.openapi.tools import MAX_OPERATIONS, tools_of
from tests.support.policy import shared_data
from tests.support.upstreams.http_api import body_of, document, parameter, pets, ref


def imported(source):
    data = source if isinstance(source, bytes) else json.dumps(source).encode()
    return {tool["name"]: tool for tool in tools_of(read_document(data))}


def schema_of(body, schemas=None):
    operation = {"operationId": "it", "requestBody": body_of(body)}
    return imported(document({"/it": {"post": operation}}, schemas))["it"]["inputSchema"]


@pytest.mark.parametrize(
    "name,count", [("petstore.yaml", 19), ("museum.yaml", 8), ("qdrant.json", 69), ("airflow.yaml", 110)]
)
def test_a_real_document_imports_whole_and_every_schema_compiles(name, count):
    tools = imported(shared_data(f"openapi/{name}").read_bytes())
    assert len(tools) == count
    for tool in tools.values():
        compile_schema(tool["inputSchema"])
        assert not mendings(tool) and "outputSchema" not in tool
        assert "#/components" not in dumps(tool["inputSchema"])


def test_the_effect_follows_the_method():
    methods = {"get": "read", "head": "read", "delete": "destructive", "post": "write", "options": "write"}
    tools = imported(document({"/it": {method: {"operationId": method} for method in methods}}))
    assert {name: hinted_effect(tool) for name, tool in tools.items()} == methods


def test_schemas_in_a_circle_stay_small_and_still_check_deep_values():
    schemas = {
        "A": {"properties": {"b": ref("B"), "size": {"type": "integer"}}},
        "B": {"properties": {"all": {"type": "array", "items": ref("A")}}},
    }
    schema = schema_of(ref("A"), schemas)
    assert len(dumps(schema)) < 500
    assert compile_schema(schema).is_valid({"b": {"all": [{"b": {"all": [{"size": 1}]}}]}})
    assert not compile_schema(schema).is_valid({"b": {"all": [{"b": {"all": [{"size": "x"}]}}]}})


def test_a_web_of_schemas_is_cut_off_and_says_so():
    web = {f"S{n}": {"type": "object", "properties": {f"to{m}": ref(f"S{m}") for m in range(60)}} for n in range(60)}
    schema = schema_of(ref("S0"), web)
    assert len(dumps(schema)) < 30_000 and "too large to spell out" in dumps(schema)
    assert compile_schema(schema).is_valid({"to59": {"to58": {"to0": {}}}})


def test_a_schema_that_is_made_of_itself_can_be_checked():
    schemas = {"Pet": {"oneOf": [ref("Cat")]}, "Cat": {"allOf": [ref("Pet"), {"type": "object"}]}, "Me": ref("Me")}
    schema = schema_of({"properties": {"pet": ref("Pet"), "me": ref("Me")}}, schemas)
    assert not argument_errors(compile_schema(schema), schema, {"pet": {}, "me": 1})
    assert argument_errors(compile_schema(schema), schema, {"pet": 1})


@pytest.mark.parametrize(
    "field,good,bad",
    [
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({**ref("Name"), "nullable": True}, None, 1),
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"type": "string", "enum": [1, True]}, "true", 1),
        ({"type": "String", "pattern": "(", "maxLength": "9"}, "a", 1),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, 1, "a"),
        ({"type": "object", "required": ["id"], "properties": {"id": {"readOnly": True}}}, {}, 1),
        ({"type": "array", "items": {"$ref": "https://example.invalid/pet.json"}}, [1], 1),
    ],
)
def test_openapi_dialects_and_slips_become_json_schema(field, good, bad):
    validator = compile_schema(schema_of({"properties": {"it": field}}, {"Name": {"type": "string"}}))
    assert validator.is_valid({"it": good}) and not validator.is_valid({"it": bad})


SLOPPY = b"""
openapi: 3.0
paths:
  /pets:
    get:
      operationId: list
      parameters:
        - {name: "filter[born]", in: query, schema: {type: string, default: 2024-01-31, example: 2024-02-30}}
      responses:
        200: {content: {text/csv: {}}}
    post: {operationId: list}
  /pets/{id}:
    get: {}
  /other:
    get: {operationId: get_pets_by_id}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_missing_and_repeated_ids_dates_and_bare_status_codes_import(encoding):
    tools = imported(SLOPPY.decode().replace("\n", "\r\n").encode(encoding))
    paths = {name: tool[ROUTE]["path"] for name, tool in tools.items()}
    assert (paths["list"], paths["list_post_pets"], paths["get_pets_by_id"]) == ("/pets", "/pets", "/other")
    assert len(tools) == 4
    assert tools["list"]["inputSchema"]["properties"]["filter_born"]["default"] == "2024-01-31"
    assert tools["list"][ROUTE]["accept"].startswith("text/csv")


def test_each_skipped_operation_has_its_reason_and_the_rest_import():
    paths = {
        "/good": {"get": {}, "post": "soon"},
        "/remote": {"get": {"parameters": [{"$ref": "other.yaml#/limit"}]}},
        "/lost": {"post": {"requestBody": {"$ref": "#/components/requestBodies/Gone"}}},
        "/a/../b": {"get": {}},
        "/far": {"$ref": "far.yaml"},
    }
    reasons = {name: skip_reason(tool) for name, tool in imported(document(paths)).items()}
    assert reasons.pop("get_good") == "" and len(reasons) == 5 and all(reasons.values())
    assert reasons["get_remote"].startswith("GET /remote: It refers to 'other.yaml#/limit'")
    assert "not in the document" in reasons["post_lost"]


def test_an_agent_is_not_asked_for_credentials_or_transport_headers():
    described = pets()
    asked = [parameter(name, "header") for name in ("x-key", "Authorization", "Host", "X-Trace")]
    described["paths"]["/owners"]["get"]["parameters"] = asked
    assert list(imported(described)["listOwners"]["inputSchema"]["properties"]) == ["X-Trace"]


def aliases(levels):
    lines = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels))
    return "\n".join(["openapi: 3.0.0", "a0: &a0 x", *lines]).encode()


REFUSED = {
    "limit of 16 MiB": lambda: b" " * (MAX_DOCUMENT_BYTES + 1),
    "aliases spelled out": lambda: aliases(30),
    "nested deeper than the limit of 100": lambda: b'{"a":' * 100_000,
    "line 1: This is nested deeper": lambda: b"a: " + b"[" * 200,
    "10,000 operations": lambda: document({f"/{n}": {"get": {}} for n in range(MAX_OPERATIONS + 1)}),
    "web page": lambda: b"<!doctype html><title>Swagger UI</title>",
    "not valid JSON at line 1": lambda: b'{"openapi": "3.0.0", "paths": {',
    "empty": lambda: b"",
    "not an API description": lambda: {"tools": []},
    "not supported": lambda: {"swagger": "1.2"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_document_past_a_limit_or_of_another_kind_is_refused(message):
    with pytest.raises(Invalid, match=message):
        imported(REFUSED[message]())


def test_a_long_import_reports_its_progress():
    said = []
    tools_of(read_document(json.dumps(document({f"/{n}": {"get": {}} for n in range(1000)})).encode()), said.append)
    assert said[0] == "Read 500 of 1,000 operations." and len(said) == 3


def places_in(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places_in(inner)


def test_no_damage_to_a_document_does_worse_than_skip_or_refuse():
    chance = random.Random(5)
    odd = [None, True, -1, 10**40, "", "\0\ud800", [], [[]], [{}], {}, {"$ref": "#/paths"}, {"$ref": 1}, ref("Pet")]
    for _ in range(400):
        described = pets()
        if chance.random() < 0.3:
            described["swagger"] = described.pop("openapi")
        for _ in range(3):
            holder, key = chance.choice(list(places_in(described)))
            holder[key] = copy.deepcopy(chance.choice(odd))
        try:
            tools = list(imported(described).values())
        except Invalid:
            continue
        problems = [offer.problem for offer in read_listing("it", tools).values()]
        assert list(map(bool, problems)) == [bool(skip_reason(tool)) for tool in tools], problems


def test_a_limit_in_quotes_is_kept():
    limit = {"name": "limit", "in": "query", "schema": {"type": "integer", "minimum": "few", "maximum": "50"}}
    document = {"openapi": "3.0.0", "paths": {"/pets": {"get": {"parameters": [limit]}}}}
    (made,) = tools_of(read_document(json.dumps(document).encode()))
    assert made["inputSchema"]["properties"]["limit"] == {"type": "integer", "maximum": 50}

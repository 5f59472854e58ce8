import json
import random
from collections import Counter

import jsonschema_rs
import pytest

from registry.policy.schemas.compact import SAFE_INTEGER, compact_schema
from registry.policy.text.jsontext import dumps
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.served import CORE_FIELDS
from registry.policy.tools.surface import Surface
from registry.selectors.tools.preview import preview_surface
from tests.support.clients import run, sdk_client
from tests.support.command import toolweir
from tests.support.pages import signed_in, submit, words
from tests.support.policy import add_catalog, add_shared_catalogs, connect, key_for, publish, put, shared_data
from tests.support.upstreams.fake import FakeUpstream

DRAFT_7, DRAFT_2020 = "http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"
NULL, TEXT = {"type": "null"}, {"type": "string"}
DATA = {"title": "Title", "default": None, "$schema": DRAFT_7, "required": []}
FIND = {
    "name": "find",
    "description": "Finds notes.",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {
        "$schema": DRAFT_7,
        "title": "findArguments",
        "type": "object",
        "properties": {
            "title": {"title": "Title", "type": "string"},
            "default": {"anyOf": [TEXT, NULL], "default": None, "title": "Default"},
            "page_size": {"title": "Page Size", "type": "integer", "minimum": 1, "maximum": SAFE_INTEGER},
        },
        "required": ["title"],
    },
    "outputSchema": {
        "title": "findOutput",
        "type": "object",
        "properties": {"next": {"anyOf": [TEXT, NULL], "default": None, "title": "Next"}},
        "additionalProperties": False,
    },
}
COMPACT = {
    "type": "object",
    "properties": {"title": TEXT, "default": TEXT, "page_size": {"type": "integer", "minimum": 1}},
    "required": ["title"],
}


def holding(**properties):
    return {"type": "object", "properties": properties}


def test_what_generators_add_is_dropped_and_parameters_named_like_it_are_not():
    assert compact_schema(FIND["inputSchema"], "find", is_input=True) == COMPACT


@pytest.mark.parametrize(
    "schema",
    [
        holding(a={"const": DATA}, b={"enum": [DATA, None]}, c={"examples": [DATA]}, d={"default": DATA}),
        holding(**{"$schema": TEXT, "$comment": TEXT, "$defs": TEXT, "required": TEXT, "description": {}}),
        holding(a={"default": 0}, b={"default": False}, c={"default": ""}, d={"default": []}),
        holding(amt={"title": "金额"}, qty={"title": "Quantity"}, level={"oneOf": [{"const": 1, "title": "High"}]}),
        {"title": "Filters for open invoices", **holding()},
        holding(assignee={"anyOf": [TEXT, NULL]}, labels={"type": "object", "additionalProperties": True}),
        {"$schema": DRAFT_7, **holding(point={"items": [TEXT, TEXT]})},
        {"$schema": DRAFT_7, **holding(a=TEXT, b={"$ref": "#/properties/a", "maxLength": 1})},
        {"$schema": DRAFT_2020, **holding(point={"prefixItems": [TEXT]})},
        {"allOf": [{**holding(a=TEXT), "additionalProperties": True}], "unevaluatedProperties": False},
        holding(a={"not": {"maximum": SAFE_INTEGER}}),
    ],
    ids=range(11),
)
def test_what_says_something_stays(schema):
    assert compact_schema(schema, "find", is_input=True) is schema


@pytest.mark.parametrize(
    "field,beside",
    [
        ({"description": "Give null to clear it."}, {}),
        ({}, {"required": ["a"]}),
        ({}, {"additionalProperties": {"$ref": "#/properties/a/anyOf/0"}}),
    ],
)
def test_null_stays_on_offer_where_leaving_the_field_out_is_not_the_same(field, beside):
    schema = holding(a={"anyOf": [TEXT, NULL], "default": None, **field}) | beside
    assert compact_schema(schema, is_input=True)["properties"]["a"] == {"anyOf": [TEXT, NULL], **field}


NAMES = ("title", "default", "$schema")


def any_value(dice, depth=2):
    kind = dice.randrange(4 if depth else 1)
    if kind == 0:
        return dice.choice([None, None, True, 0, 3, "", "Title"])
    members = {name: any_value(dice, depth - 1) for name in NAMES if dice.random() < 0.5}
    return list(members.values()) if kind == 1 else members


def any_schema(dice, depth=2, refers=True):
    def inner(refers=refers):
        return any_schema(dice, depth - 1, refers)

    def some(make):
        return [make() for _ in range(dice.randint(1, 2))]

    makers = {
        "type": lambda: dice.choice(["object", "string", "array", ["string", "null"], ["integer", "null"]]),
        "title": lambda: dice.choice(["Title", "Default", "Something else"]),
        "default": lambda: dice.choice([None, DATA]),
        "required": lambda: dice.sample(NAMES, dice.randint(0, 1)),
        "enum": lambda: some(lambda: any_value(dice, 1)),
        "minLength": lambda: dice.randint(0, 1),
        "maximum": lambda: dice.choice([1, SAFE_INTEGER]),
        "uniqueItems": lambda: dice.random() < 0.5,
    }
    if refers:
        makers["$ref"] = lambda: "#/definitions/shared"
    if depth:
        makers |= dict.fromkeys(("items", "not", "contains"), inner)
        makers |= dict.fromkeys(("oneOf", "allOf", "prefixItems"), lambda: some(inner))
        makers |= dict.fromkeys(("additionalProperties", "unevaluatedProperties"), lambda: dice.random() < 0.5)
    schema = {keyword: makers[keyword]() for keyword in dice.sample(list(makers), dice.randint(0, 2))}
    if depth and dice.random() < 0.7:
        schema["properties"] = {
            name: {"anyOf": [inner(), NULL], "default": None} if dice.random() < 0.4 else inner()
            for name in dice.sample(NAMES, 2)
        }
    return schema


def has_a_null_field(value):
    members = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return (isinstance(value, dict) and None in members) or any(map(has_a_null_field, members))


def test_a_compact_schema_accepts_what_the_original_does_but_for_null_fields_of_an_input():
    dice, seen = random.Random(18), Counter()
    for _ in range(400):
        schema = any_schema(dice) | {"definitions": {"shared": any_schema(dice, 1, False), "unused": TEXT}}
        schema |= dice.choice([{}, {"$schema": DRAFT_7}, {"$schema": DRAFT_2020}])
        before = dumps(schema)
        forms = [schema, compact_schema(schema, is_input=False), compact_schema(schema, is_input=True)]
        assert dumps(schema) == before
        validators = [jsonschema_rs.validator_for(it) for it in forms]
        for value in (any_value(dice) for _ in range(40)):
            original, as_output, as_input = (it.is_valid(value) for it in validators)
            assert as_output == original, (schema, value)
            assert as_input == original or (original and has_a_null_field(value)), (schema, value)
            seen[original, as_input] += 1
    assert seen[True, True] > 3000 and seen[False, False] > 3000 and seen[True, False] > 20


def test_a_compact_role_is_served_less_and_its_calls_are_checked_against_the_original(server):
    with FakeUpstream([FIND]) as upstream:
        upstream.handlers["find"] = lambda call: {"content": [], "structuredContent": {"next": None}}
        connect("notes", upstream)
        put("roles", "lean", allow=["*"], compact=True)
        put("roles", "seeker", allow=["*"], compact=True, discovery="search")
        put("roles", "plain", allow=["*"])
        publish()

        async def use():
            async with sdk_client(server.mcp_url, key_for("lean")) as client:
                [listed] = (await client.list_tools()).tools
                given = ({"default": None}, {"page_size": 2**53})
                return listed, [await client.call_tool("notes_find", {"title": "x", **it}) for it in given]

        listed, (with_null, too_large) = run(use())
        assert listed.input_schema == COMPACT and "title" not in listed.output_schema
        assert with_null.structured_content == {"next": None}
        assert too_large.is_error and "must be at most" in too_large.content[0].text
        assert upstream.calls == [("find", {"title": "x", "default": None})]
    assert server.client(key_for("lean")).tools() == preview_surface("lean").definitions
    assert server.client(key_for("plain")).tools()[0]["inputSchema"] == FIND["inputSchema"]
    described = server.client(key_for("seeker")).call("toolweir_describe_tools", names=["notes_find"])
    assert json.loads(described["content"][0]["text"])["tools"][0]["inputSchema"] == COMPACT


def test_the_preview_promises_what_the_review_and_the_ceiling_then_count(api):
    add_catalog("notes", [FIND], instructions="Search before you write.")
    put("roles", "lean", allow=["*"])
    publish()
    before, editor = api.get("preview/?role=lean"), signed_in("editor")
    saving, [notes] = before["compact_saves"], before["by_upstream"]
    assert saving > 40 and notes["compact_saves"] == saving
    assert sum(before["by_part"].values()) == before["tokens"] and all(it > 0 for it in notes["parts"].values())
    assert f"Compacting would save{saving}" in words(editor.get("/preview/?role=lean"))
    assert f"{saving} fewer" in toolweir("preview", "--role", "lean").stdout

    put("roles", "lean", max_tokens=before["tokens"] - saving)
    assert api.get("draft/")["blockers"]
    submit(editor, "/roles/lean/", compact="true", allow="*")
    assert api.get("roles/lean/")["compact"] is True
    diff = api.get("draft/")
    assert not diff["blockers"] and not diff["widenings"]
    publish()
    after = api.get("preview/?role=lean")
    assert (after["tokens"], after["compact_saves"]) == (before["tokens"] - saving, saving)
    assert f"Compacting saves{saving}" in words(editor.get("/preview/?role=lean"))
    assert "compact: true" in toolweir("export").stdout


def test_the_saving_over_the_public_catalogs(db):
    add_shared_catalogs()
    put("roles", "lean", allow=["*"], compact=True)
    served, sizes = preview_surface("lean", draft=True).listed, {}
    for path in sorted(shared_data("catalogs").glob("*.json")):
        own = {it.tool.original_name: it for it in served if it.tool.upstream == path.stem}
        # With the served names and descriptions, so that only the schemas differ.
        tools = json.loads(path.read_text())["tools"]
        sent = [own[it["name"]].listed | {"inputSchema": it["inputSchema"]} for it in tools]
        core = count_tokens(dumps([{part: it[part] for part in CORE_FIELDS} for it in sent]))
        plain, compact = Surface(tuple(it.in_full for it in own.values())), Surface(tuple(own.values()))
        sizes[path.stem] = (core, plain.core_tokens, compact.core_tokens)
    sizes["all"] = tuple(map(sum, zip(*sizes.values(), strict=True)))
    print("\ncore tokens with schemas as sent, as served, compact:", sizes)
    assert sizes["all"][2] < 0.82 * sizes["all"][0] and sizes["notion"][2] < 0.3 * sizes["notion"][0]
    assert all(compact <= plain for _, plain, compact in sizes.values()) and sizes["all"][2] < 0.98 * sizes["all"][1]

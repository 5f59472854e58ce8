import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.policy.schemas.editing import (
    add_parameter,
    describe_parameter,
    parameters_of,
    prune_definitions,
    remove_parameters,
)
from registry.policy.schemas.validators import compile_schema
from tests.support.strategies import NAMES, json_values, quick

plain = st.sampled_from([{"type": "string"}, {"type": "integer"}, {"enum": [None, 1]}, {}])
members = plain | NAMES.map(lambda name: {"$ref": f"#/$defs/{name}"})
objects = st.fixed_dictionaries(
    {"type": st.just("object"), "properties": st.dictionaries(NAMES, members)},
    optional={"required": st.lists(NAMES, unique=True, max_size=2), "additionalProperties": st.just(False)},
)
definitions = st.fixed_dictionaries(
    dict.fromkeys("abcd", plain | objects | members.map(lambda it: {"type": "array", "items": it}))
)
schemas = st.builds(
    lambda root, branches, defs: copy.deepcopy({**root, **({"anyOf": branches} if branches else {}), "$defs": defs}),
    objects,
    st.lists(objects, max_size=2),
    definitions,
)
arguments = st.lists(st.dictionaries(NAMES, json_values(leaves=3)), min_size=5, max_size=5)


def verdicts(schema, cases):
    return [compile_schema(schema).is_valid(case) for case in cases]


@quick
@given(schemas, arguments, NAMES)
def test_pruning_and_describing_change_neither_their_input_nor_what_validates(schema, cases, name):
    before = copy.deepcopy(schema)
    edited = prune_definitions(describe_parameter(schema, name, "New words."))
    assert schema == before
    assert verdicts(edited, cases) == verdicts(schema, cases)
    assert parameters_of(edited).get(name, {"description": "New words."})["description"] == "New words."


@quick
@given(schemas, arguments, NAMES)
def test_a_removed_parameter_is_not_offered_and_what_passed_with_it_passes_without(schema, cases, name):
    edited = remove_parameters(schema, [name])
    assert name not in parameters_of(edited)
    passed = [{key: it[key] for key in it if key != name} for it in cases if compile_schema(schema).is_valid(it)]
    assert all(verdicts(edited, passed))


@quick
@given(schemas, arguments)
def test_an_added_parameter_is_optional_and_allowed_in_every_branch(schema, cases):
    edited = add_parameter(schema, "dryRun", {"type": "boolean"})
    assert verdicts(edited, cases) == verdicts(schema, cases)
    assert verdicts(edited, [{**it, "dryRun": True} for it in cases]) == verdicts(schema, cases)


def test_definitions_that_only_reach_each_other_are_pruned():
    defs = {"a": {"items": {"$ref": "#/$defs/b"}}, "b": {"items": {"$ref": "#/$defs/a"}}, "c": {"type": "string"}}
    pruned = prune_definitions({"type": "object", "properties": {"x": {"$ref": "#/$defs/c"}}, "$defs": defs})
    assert list(pruned["$defs"]) == ["c"]


def test_a_remote_reference_is_never_fetched(upstream):
    with pytest.raises(ValueError):
        compile_schema({"type": "object", "properties": {"x": {"$ref": upstream.url}}})
    assert not upstream.headers

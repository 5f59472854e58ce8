import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types import Tool

from registry.policy.schemas.validators import compile_schema
from registry.policy.tools.client_limits import limit_warnings
from registry.policy.tools.definitions import Unusable, contract, hinted_effect, mend, suggest_effect
from tests.support.strategies import json_values, quick
from tests.support.upstreams.fake import tool

anything = json_values(st.sampled_from(["object", "string", "a", "#/nowhere"]), leaves=4)
keywords = st.dictionaries(st.sampled_from(["type", "properties", "required", "anyOf", "$ref"]), anything, max_size=2)
fields = dict.fromkeys(("description", "title", "inputSchema", "outputSchema", "annotations"), anything | keywords)


@quick
@given(st.fixed_dictionaries({"name": st.just("t")}, optional=fields))
def test_any_definition_is_either_made_fit_for_clients_or_set_aside_with_a_reason(definition):
    try:
        mended = mend(definition)
    except Unusable as error:
        assert str(error)
        return
    Tool.model_validate(mended)
    compile_schema(mended["inputSchema"])
    assert mended["inputSchema"]["type"] == "object"
    assert mend(mended) == mended


@pytest.mark.parametrize(
    ("hints", "effect"),
    [
        ({"readOnlyHint": True, "destructiveHint": True}, "read"),
        ({"destructiveHint": False}, "write"),
        ({"destructiveHint": True}, "destructive"),
        ({"readOnlyHint": False}, None),
        ({"readOnlyHint": "true"}, None),
    ],
)
def test_the_effect_follows_the_hints(hints, effect):
    assert hinted_effect({"annotations": hints}) == effect


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("list_merge_requests", "read"),
        ("getOrCreateUser", "write"),
        ("run_sql", "destructive"),
        ("frob", "destructive"),
    ],
)
def test_a_suggested_effect_is_a_read_only_when_nothing_speaks_against_it(name, effect):
    assert suggest_effect({"name": name})[0] == effect


def test_wording_and_order_are_no_part_of_the_contract_but_a_parameter_named_description_is():
    plain = tool("t", required=["a", "description"], a="string", description="x")
    reworded = tool("t", required=["description", "a"], a={"type": "string", "description": "New."}, description="y")
    assert contract(plain) == contract(reworded)
    reworded["inputSchema"]["properties"]["description"] = {"type": "string"}
    assert contract(plain) != contract(reworded)


def test_clients_limits_warn_only_once_they_are_passed():
    assert limit_warnings([tool(f"t{index}", description="d" * 2048) for index in range(40)]) == []
    assert len(limit_warnings([tool("t", description="d" * 2049)])) == 1
    assert len(limit_warnings([tool(f"t{index}") for index in range(129)])) == 1

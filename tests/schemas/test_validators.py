import pytest

from registry.policy.schemas.validators import compile_schema, surely_matches

COSTLY = {"pattern": "^(?!tmp).+$"}


@pytest.mark.parametrize(
    "rule",
    [
        {"oneOf": [COSTLY, {"pattern": "^tmp"}]},
        {"oneOf": [{"$ref": "#/$defs/costly"}, {"pattern": "^tmp"}]},
        {"not": COSTLY},
        {"if": COSTLY, "then": False},
    ],
)
def test_what_is_valid_stays_valid_beside_a_long_text_and_the_rest_is_still_checked(rule):
    validator = compile_schema({"properties": {"id": rule, "body": {"type": "string"}}, "$defs": {"costly": COSTLY}})
    assert [validator.is_valid({"id": "tmp1", "body": "a" * size}) for size in (1, 3000)] == [True, True]
    assert not validator.is_valid({"id": "tmp1", "body": ["a" * 3000]})


def test_fields_of_a_costly_pattern_do_not_become_additional():
    validator = compile_schema({"patternProperties": {COSTLY["pattern"]: {}}, "additionalProperties": False})
    assert (validator.is_valid({"tmp": ""}), validator.is_valid({"body": "a" * 3000})) == (False, True)


def test_a_match_that_was_not_tried_is_not_sure():
    assert [surely_matches(COSTLY["pattern"], text) for text in ("a", "tmp", "a" * 3000)] == [True, False, False]
    assert surely_matches("^a+$", "a" * 3000)

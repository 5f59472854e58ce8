"""Validators for JSON Schemas from outside, whose patterns cannot be made to run for long."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from registry.policy.schemas.editing import copy_of
from registry.policy.schemas.references import REFERENCES, References, walk
from registry.policy.text.jsontext import Json, dumps

MAX_CHARACTERS_FOR_COSTLY_PATTERNS = 2000
_CHEAP = jsonschema_rs.RegexOptions(size_limit=16_000)
_ANY = jsonschema_rs.FancyRegexOptions(backtrack_limit=20_000)
_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?")


class Validator:
    """A costly pattern looks around, refers back or is very large. It is applied to small values only."""

    def __init__(self, whole: jsonschema_rs.Validator, without_costly: jsonschema_rs.Validator | None = None) -> None:
        self._whole, self._without_costly = whole, without_costly

    def is_valid(self, value: Any) -> bool:
        return self._for(value).is_valid(value)

    def iter_errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        return self._for(value).iter_errors(value)

    def _for(self, value: Any) -> jsonschema_rs.Validator:
        if self._without_costly and len(json.dumps(value, ensure_ascii=False)) > MAX_CHARACTERS_FOR_COSTLY_PATTERNS:
            return self._without_costly
        return self._whole


def compile_schema(schema: Json) -> Validator:
    """Raises ValueError for an invalid schema or a remote `$ref`. An unknown `$schema` is read as draft 2020-12."""
    if "$schema" in schema and not _KNOWN_DRAFT.fullmatch(str(schema["$schema"])):
        schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    try:
        return Validator(_compiled(schema, _CHEAP))
    except ValueError:
        return Validator(_compiled(schema, _ANY), _lenient(schema))


def _compiled(schema: Json, patterns: Any) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False, pattern_options=patterns)
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(error.message) from error


def _lenient(schema: Json) -> jsonschema_rs.Validator:
    """Without the costly patterns. It accepts all that the schema does."""
    copy = copy_of(schema)
    nodes = [node for _, node in References(copy).everywhere()]
    for node in nodes:  # Parents first, so each still sees the patterns below it.
        _loosen_choices(node)
        if _has_costly_pattern(node):
            node.pop("pattern", None)
            if node.pop("patternProperties", None):
                node.pop("additionalProperties", None)
        for keyword in ("unevaluatedProperties", "unevaluatedItems", "maxContains"):
            node.pop(keyword, None)
    try:
        return _compiled(copy, _CHEAP)
    except ValueError:  # Something refers into a part that is gone.
        return _compiled({}, _CHEAP)


def _loosen_choices(node: Json) -> None:
    """Under these keywords, a subschema that accepts more makes the whole accept less."""

    def is_affected(keyword: str) -> bool:
        inside = walk({keyword: node[keyword]}) if keyword in node else ()
        return any(_has_costly_pattern(it) or it.keys() & set(REFERENCES) for _, it in inside)

    for keyword in filter(is_affected, ("not", "if")):
        del node[keyword]
    if is_affected("oneOf"):
        node.setdefault("allOf", []).append({"anyOf": node.pop("oneOf")})


def _has_costly_pattern(node: Json) -> bool:
    by_pattern = node.get("patternProperties")
    patterns = [node.get("pattern"), *(by_pattern if isinstance(by_pattern, dict) else ())]
    return any(isinstance(pattern, str) and _is_costly(pattern) for pattern in patterns)


def surely_matches(pattern: str, text: str) -> bool:
    """False also where it would cost too much to find out."""
    is_affordable = len(dumps(text)) <= MAX_CHARACTERS_FOR_COSTLY_PATTERNS or not _is_costly(pattern)
    return is_affordable and _matcher(pattern).is_valid(text)


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> jsonschema_rs.Validator:
    return _compiled({"pattern": pattern}, _ANY)


@lru_cache(maxsize=1024)
def _is_costly(pattern: str) -> bool:
    try:
        _compiled({"pattern": pattern}, _CHEAP)
    except ValueError:
        return True
    return False

"""Validators for JSON Schemas from outside, whose patterns cannot be made to run for long."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from registry.policy.jsontext import Json
from registry.policy.schema_refs import References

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
        return Validator(_compiled(schema, _ANY), _compiled(_without_costly_patterns(schema), _ANY))


def _compiled(schema: Json, patterns: Any) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False, pattern_options=patterns)
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(error.message) from error


def _without_costly_patterns(schema: Json) -> Json:
    copy: Json = json.loads(json.dumps(schema))
    for _, node in list(References(copy).everywhere()):
        if isinstance(node.get("pattern"), str) and _is_costly(node["pattern"]):
            del node["pattern"]
        if isinstance(by_pattern := node.get("patternProperties"), dict):
            for pattern in [it for it in by_pattern if _is_costly(it)]:
                del by_pattern[pattern]
                by_pattern.setdefault("", {})  # Its fields must not become additional ones.
    return copy


@lru_cache(maxsize=1024)
def _is_costly(pattern: str) -> bool:
    try:
        _compiled({"pattern": pattern}, _CHEAP)
    except ValueError:
        return True
    return False

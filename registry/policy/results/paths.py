"""Paths into a result: the part of JMESPath that only picks, so that no path can make more than it was given."""

from functools import lru_cache
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult
from pydantic import AfterValidator, Field

from registry.policy.text.jsontext import storable

_FUNCTIONS = ("contains", "ends_with", "length", "max", "max_by", "min", "min_by", "not_null", "starts_with", "sum")


@lru_cache(maxsize=4096)
def _compiled(path: str) -> ParsedResult:
    return jmespath.compile(path)


def _nodes(node: Any) -> list[dict[str, Any]]:
    return [node, *(found for child in node["children"] for found in _nodes(child))] if isinstance(node, dict) else []


def _checked(path: str) -> str:
    try:
        nodes = _nodes(_compiled(path).parsed)
    except (JMESPathError, RecursionError):
        raise ValueError(
            f"{storable(path, 80)!r} is not a path. Write a field, such as user.login, with double quotes around "
            "a name that holds more than letters, digits and '_'."
        ) from None
    for node in nodes:
        if node["type"].startswith("multi_select"):
            raise ValueError("A path picks one value. Give each field a path of its own.")
        if node["type"] == "function_expression" and node["value"] not in _FUNCTIONS:
            raise ValueError(f"A path cannot use {node['value']}(). The functions are {', '.join(_FUNCTIONS)}.")
    return path.strip()


FieldPath = Annotated[str, Field(max_length=300), AfterValidator(_checked)]


def pick(path: str, value: Any) -> Any:
    """None where the value has nothing there."""
    try:
        return _compiled(path).search(value)
    except (JMESPathError, TypeError, ValueError, OverflowError):
        return None


def first_field(path: str) -> str | None:
    """The field that the path starts at."""
    node: Any = _compiled(path).parsed
    while node["type"] != "field" and node["children"] and isinstance(node["children"][0], dict):
        node = node["children"][0]
    return str(node["value"]) if node["type"] == "field" else None

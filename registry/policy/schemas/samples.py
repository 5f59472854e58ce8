"""What a schema asks for, put simply: a parameter's type in a word, and arguments to start from."""

from typing import Any
from urllib.parse import unquote

from registry.policy.schemas.editing import as_object, parameters_of
from registry.policy.text.jsontext import Json

_DEEPEST = 4
_MOST_VALUES = 200
_EMPTY: Json = {"string": "", "integer": 0, "number": 0, "boolean": False, "null": None}


def type_of(root: Json, node: Json) -> str:
    """The first type, other than null, that `node` takes; "any" if it does not say."""
    node = plain_schema(root, node)
    named = node.get("type", "object" if "properties" in node else "any")
    return next((str(it) for it in (named if isinstance(named, list) else [named]) if it != "null"), "null")


def choices_of(root: Json, node: Json) -> list[Any]:
    choices = plain_schema(root, node).get("enum")
    return choices if isinstance(choices, list) else []


def sample_arguments(schema: Json) -> Json:
    """The required parameters, each with its default, an example, or an empty value of its type."""
    room = iter(range(_MOST_VALUES))

    def sample(node: Json, depth: int) -> Any:
        node = plain_schema(schema, node)
        for keyword in ("const", "default"):
            if node.get(keyword) is not None:
                return node[keyword]
        for keyword in ("examples", "enum"):
            if isinstance(node.get(keyword), list) and node[keyword]:
                return node[keyword][0]
        kind, goes_on = type_of(schema, node), depth < _DEEPEST and next(room, None) is not None
        if kind == "object":
            inner = node.get("properties", {}) if goes_on else {}
            return {name: sample(as_object(inner[name]), depth + 1) for name in _required(node) if name in inner}
        if kind == "array":
            return [sample(node["items"], depth + 1)] if goes_on and isinstance(node.get("items"), dict) else []
        return node.get("minimum", 0) if kind in {"integer", "number"} else _EMPTY.get(kind, "")

    required = _required(schema) or _required(plain_schema(schema, schema))
    return {name: sample(node, 1) for name, node in parameters_of(schema).items() if name in required}


def _required(node: Json) -> list[str]:
    return node["required"] if isinstance(node.get("required"), list) else []


def plain_schema(root: Json, node: Json) -> Json:
    """`node` with its local reference followed, and the first of its alternatives chosen."""
    for _ in range(_DEEPEST * 2):
        rest = dict(node)
        if str(reference := rest.pop("$ref", "")).startswith("#/"):
            target: Any = root
            for step in unquote(reference).split("/")[1:]:
                target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        else:
            choices = rest.pop("anyOf", None) or rest.pop("oneOf", None) or rest.pop("allOf", None) or []
            target = next((it for it in choices if isinstance(it, dict) and it.get("type") != "null"), None)
        if not isinstance(target, dict):
            break
        node = target | rest
    return node

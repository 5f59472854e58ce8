"""An output schema that a result still fits once it is masked."""

from collections.abc import Callable

from registry.policy.masks.fields import PAIRS
from registry.policy.schemas.editing import copy_of
from registry.policy.schemas.references import REFERENCES, walk
from registry.policy.text.jsontext import Json

_ON_VALUES = ("format", "pattern", "minLength", "maxLength", "contentEncoding", "contentMediaType", "propertyNames")
_ON_THE_WHOLE = (
    *("uniqueItems", "not", "if", "then", "else", "maxContains", "discriminator", "dependentRequired"),
    *("unevaluatedProperties", "unevaluatedItems"),
)


def with_room_for_masks(schema: Json, is_dropped: Callable[[str], bool] | None) -> Json | None:
    """A placeholder is a string of no format, also where a number stood. A dropped field is not required.

    None if there is no such schema, so that none can be served.
    """
    roomy = copy_of(schema)
    for _, node in walk(roomy):
        if any(part in str(node.get(it, "")) for it in REFERENCES for part in ("/oneOf/", "/not", "/then", "/else")):
            return None
        for keyword in (*_ON_VALUES, *_ON_THE_WHOLE):
            node.pop(keyword, None)
        if "oneOf" in node:  # With less to tell them apart, a value may fit several.
            node.setdefault("anyOf", node.pop("oneOf"))
        if node.pop("patternProperties", None):
            node.pop("additionalProperties", None)
        _allow_a_placeholder(node)
        if is_dropped:
            _require_less(node, is_dropped)
    return roomy


def _allow_a_placeholder(node: Json) -> None:
    listed = node.get("type", [])
    types = [listed] if isinstance(listed, str) else listed
    if "string" not in types and {"integer", "number"} & set(types):
        node["type"] = [*types, "string"]
    values = [node["const"]] if "const" in node else node.get("enum", [])
    if any(not isinstance(it, bool | None) for it in values):
        node.pop("const", None)
        node.pop("enum", None)
        node.setdefault("examples", values)


def _require_less(node: Json, is_dropped: Callable[[str], bool]) -> None:
    for keyword in ("minProperties", "minItems", "dependencies"):
        node.pop(keyword, None)
    if isinstance(required := node.get("required"), list):
        labelled = [field for field, labels in PAIRS.items() if {*labels} & set(node.get("properties", ()))]
        node["required"] = [name for name in required if not is_dropped(name) and name not in labelled]

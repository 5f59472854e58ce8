"""Schemas without what tells a model nothing. Only what is listed changes: calls are checked against the original."""

import re
from typing import Any

from registry.policy.schemas.editing import copy_of, prune_definitions
from registry.policy.schemas.references import COMBINATORS, DEFINITIONS, Path, References, children, node_at
from registry.policy.text.jsontext import Json

SAFE_INTEGER = 2**53 - 1
"""Zod bounds every integer by it, and other generators by their 64 bits."""
_SAYS_NOTHING: dict[str, tuple[Any, ...]] = {
    "default": (None,),
    "description": ("",),
    "examples": ([],),
    "required": ([],),
    "propertyNames": ({"type": "string"}, {}, True),
    **dict.fromkeys(("minLength", "minItems", "minProperties"), (0,)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), (False,)),
}
_PROSE = frozenset({"title", "description", "default", "examples", "$comment", "deprecated", "readOnly", "writeOnly"})
_ALIKE_IN_ALL_DRAFTS = frozenset(
    {*_PROSE, *DEFINITIONS, *COMBINATORS, "$schema", "$ref", "not", "type", "enum", "const", "format", "pattern"}
    | {"properties", "patternProperties", "additionalProperties", "propertyNames", "required", "items", "uniqueItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    | {"minItems", "maxItems", "minProperties", "maxProperties"}
)
_OLDEST_DRAFTS = re.compile(r"draft-0[0-4]/")
_TURNING = frozenset({"not", "if", "oneOf", "contains"})
"""Under these, a part that accepts more can make the whole accept less."""
_CLASS_NAME = re.compile(r"[A-Za-z_][\w.\[\]]*", re.ASCII)
_ROLE_OF_A_ROOT = re.compile(r"(arguments|args|input|output|parameters|params|request|response|result|schema)+$")
_SPEAKS_OF_NULL = re.compile(r"null|None|\bnil\b", re.ASCII | re.IGNORECASE)
_DATA = ("enum", "const", "default", "examples")
_NULL = {"type": "null"}


def compact_schema(schema: Json, tool_name: str = "", *, is_input: bool) -> Json:
    """It accepts what the schema does, with two exceptions. The same object if there is nothing to drop.

    Numbers lose bounds of 2^53 and beyond. An input no longer offers null where that is a field's default.
    """
    compact = copy_of(prune_definitions(schema))
    references = References(compact)
    nodes = dict(references.everywhere())
    targets = [references.followed(path, node) for path, node in nodes.items() if "$ref" in node]
    keywords = {keyword for node in nodes.values() for keyword in node}
    if None in targets or keywords & {"$dynamicRef", "$recursiveRef"} or any(map(_is_data, filter(None, targets))):
        return prune_definitions(schema)  # There is no telling which parts are in use.
    referred = {target[:length] for target in targets if target for length in range(len(target) + 1)}
    turned = _turned(references, nodes)

    for path, node in nodes.items():
        for keyword in [it for it in node if (*path, it) not in referred and _is_idle(it, node, keywords)]:
            del node[keyword]
        if isinstance(node.get("title"), str) and _is_generated(node["title"], path, tool_name):
            del node["title"]
        if path not in turned:
            for keyword, sign in (("maximum", 1), ("minimum", -1)):
                is_far = isinstance(node.get(keyword), int | float) and sign * node[keyword] >= SAFE_INTEGER
                if is_far and not isinstance(node.get(f"exclusive{keyword.title()}"), bool):
                    del node[keyword]
    if is_input and not keywords & {"dependencies", "dependentRequired", "dependentSchemas", "minProperties"}:
        required = {name for it in nodes.values() if isinstance(it.get("required"), list) for name in it["required"]}
        fixed = turned | referred
        for path, node in reversed(nodes.items()):
            is_optional = path[-2:-1] == ("properties",) and path[:-2] in nodes and path[-1] not in required
            if is_optional and path not in fixed and node_at(schema, path).get("default", 0) is None:
                _drop_null(node)
    if not _OLDEST_DRAFTS.search(str(compact.get("$schema"))) and all(map(_reads_alike_in_all_drafts, nodes.values())):
        compact.pop("$schema", None)
    return schema if compact == schema else compact


def _is_data(target: Path) -> bool:
    """A reference may read a value as a schema. Editing that would change the value too."""
    steps = zip((None, *target), target, strict=False)
    return any(step in _DATA and at not in ("properties", *DEFINITIONS) for at, step in steps)


def _is_idle(keyword: str, node: Json, in_use: set[str]) -> bool:
    if keyword == "additionalProperties":  # With no properties beside it, it says that the object is free-form.
        return node[keyword] in (True, {}) and bool(node.get("properties")) and "unevaluatedProperties" not in in_use
    return keyword == "$comment" or node[keyword] in _SAYS_NOTHING.get(keyword, ())


def _is_generated(title: str, path: Path, tool_name: str) -> bool:
    """A field's name over again, or the name of the class that the schema was made from."""
    if not path:
        repeats_the_tool = _ROLE_OF_A_ROOT.sub("", _letters(title)) in ("", _letters(tool_name))
        return repeats_the_tool or bool(_CLASS_NAME.fullmatch(title))
    is_named = len(path) > 1 and path[-2] in ("properties", *DEFINITIONS)
    return not title.strip() or (is_named and _letters(title) == _letters(str(path[-1])) != "")


def _letters(text: str) -> str:
    return re.sub(r"[\s_.-]", "", text).casefold()


def _turned(references: References, nodes: dict[Path, Json]) -> set[Path]:
    pending = [path + step for path, node in nodes.items() for step, _ in children(node) if step[0] in _TURNING]
    found: set[Path] = set()
    while pending:
        if (path := pending.pop()) in nodes and path not in found:
            found.add(path)
            pending += [path + step for step, _ in children(nodes[path])]
            if (target := references.followed(path, nodes[path])) is not None:
                pending.append(target)
    return found


def _drop_null(field: Json) -> None:
    """Unless its description gives null a meaning, such as clearing a value."""
    if _SPEAKS_OF_NULL.search(str(field.get("description", ""))) or field.keys() & {"enum", "const", "$ref"}:
        return
    if isinstance(kinds := field.get("type"), list) and (rest := [it for it in kinds if it != "null"]):
        field["type"] = rest[0] if len(rest) == 1 else rest
    if isinstance(forms := field.get("anyOf"), list) and _NULL in forms and (rest := [f for f in forms if f != _NULL]):
        field["anyOf"] = rest
        only = rest[0] if len(rest) == 1 and isinstance(rest[0], dict) else None
        # Old drafts ignore what stands beside a `$ref`, and some vendors refuse it.
        if only and field.keys() <= {*_PROSE, "anyOf"} and not only.keys() & {*field, "$ref", "$id", "id"}:
            field.update(field.pop("anyOf")[0])


def _reads_alike_in_all_drafts(node: Json) -> bool:
    """With no `$schema`, some clients assume draft 2020-12 and others draft-07."""
    own = {keyword for keyword in node if not keyword.startswith("x-")}
    if "$ref" in own and not own <= {*_PROSE, *DEFINITIONS, "$ref", "$schema"}:
        return False
    return own <= _ALIKE_IN_ALL_DRAFTS and not isinstance(node.get("items"), list)

"""What the gateway itself tells the model about a result: a cut, a gap, a warning, a replay.

Some clients give the model only the text, and others only the structured content, so a notice goes into both.
"""

from collections.abc import Iterator
from typing import Any

from registry.policy.schemas.editing import copy_of
from registry.policy.schemas.references import COMBINATORS, Path, References, children, node_at
from registry.policy.schemas.validators import surely_matches
from registry.policy.text.jsontext import Json

NOTICE = "toolweir_notice"
_IN_PLACE = {*COMBINATORS, "not", "if", "then", "else", "dependentSchemas", "dependencies"}
_CLOSING = ("additionalProperties", "unevaluatedProperties")
_ANYTHING: tuple[Any, ...] = (True, {})


def with_notice(result: Json, text: str, **meta: Any) -> Json:
    """`meta` says the same to programs, each under `toolweir/`."""
    noted = {**with_meta(result, **meta), "content": [*result.get("content", ()), {"type": "text", "text": text}]}
    if (structured := result.get("structuredContent")) is not None:
        fields = structured if isinstance(structured, dict) else {"result": structured}
        said = f"{fields[NOTICE]} {text}" if NOTICE in fields else text
        noted["structuredContent"] = {NOTICE: said, **without_notice(fields)}
    return noted


def with_meta(result: Json, **meta: Any) -> Json:
    own = result["_meta"] if isinstance(result.get("_meta"), dict) else {}
    return {**result, "_meta": own | {f"toolweir/{name}": value for name, value in meta.items()}} if meta else result


def without_notice(structured: Any) -> Any:
    if isinstance(structured, dict) and NOTICE in structured:
        return {name: value for name, value in structured.items() if name != NOTICE}
    return structured


def with_room_for_notice(schema: Json) -> Json | None:
    """An output schema that a result fits with a notice just as it does without: the same one if it already is.

    None if there is no such schema, so that none can be served.
    """
    nodes = list(_about_the_root(schema))
    if any(_rules_out(node) for _, node in nodes):
        return None
    tight = [path for path, node in nodes if _is_closed(node) or node.keys() & {"propertyNames", "maxProperties"}]
    roomy = copy_of(schema) if tight else schema
    for path in tight:
        node = node_at(roomy, path)
        if _is_closed(node):
            node["properties"] = {**node.get("properties", {}), NOTICE: {"type": "string"}}
        if "propertyNames" in node:
            node["propertyNames"] = {"anyOf": [node["propertyNames"], {"enum": [NOTICE]}]}
        if "maxProperties" in node:
            node["maxProperties"] += 1
    return roomy


def _about_the_root(schema: Json) -> Iterator[tuple[Path, Json]]:
    references, seen = References(schema), set()
    pending: list[Path] = [()]
    while pending:
        if (path := pending.pop()) not in seen and isinstance(node := node_at(schema, path), dict):
            seen.add(path)
            yield path, node
            pending += [path + step for step, _ in children(node) if step[0] in _IN_PLACE]
            if (target := references.followed(path, node)) is not None:
                pending.append(target)


def _is_closed(node: Json) -> bool:
    return NOTICE not in node.get("properties", ()) and any(node.get(it, True) not in _ANYTHING for it in _CLOSING)


def _rules_out(node: Json) -> bool:
    patterns = node.get("patternProperties", {}).items()
    return bool(node.keys() & {"const", "enum", "$dynamicRef", "$recursiveRef"}) or any(
        rule not in _ANYTHING and surely_matches(pattern, NOTICE) for pattern, rule in patterns
    )

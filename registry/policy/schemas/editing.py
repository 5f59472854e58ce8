"""Pruning and editing the JSON Schemas of tools. No function changes the schema that it is given."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from registry.policy.schemas.references import (
    COMBINATORS,
    DEFINITIONS,
    REFERENCES,
    Path,
    References,
    children,
    node_at,
    pointer,
    walk,
)
from registry.policy.text.jsontext import Json

_NEVER_VALIDATES = frozenset({*DEFINITIONS, "$schema", "$comment", "title", "description", "default", "examples"})
_SAME_OBJECT = frozenset({*COMBINATORS, "then", "else", "dependentSchemas", "dependencies"})
_MAX_INLINED = 200


def as_object(schema: Any) -> Json:
    """The schemas `true` and `false`, spelled as objects."""
    if isinstance(schema, dict):
        return schema
    return {"not": {}} if schema is False else {}


def copy_of(schema: Json) -> Json:
    """A deep copy in which no two places share an object, as they may after `copy.deepcopy`."""
    copy: Json = json.loads(json.dumps(schema))
    return copy


def prune_definitions(schema: Json) -> Json:
    """The schema without the `$defs` and `definitions` that nothing reaches; the same object if there are none."""
    defined = {
        (*path, keyword, name)
        for path, node in walk(schema)
        for keyword in DEFINITIONS
        if isinstance(node.get(keyword), dict)
        for name in node[keyword]
    }
    unused = defined - _reached(schema, defined) if defined else defined
    if not unused:
        return schema
    pruned = copy_of(schema)
    for *parent, keyword, name in sorted(unused, key=len, reverse=True):
        node = node_at(pruned, tuple(parent))
        del node[keyword][name]
        if not node[keyword]:
            del node[keyword]
    return pruned


def _reached(schema: Json, defined: set[Path]) -> set[Path]:
    references = References(schema)
    # Which of these a `$dynamicRef` means is only known while validating, so all stay once there is one.
    dynamic = [path for path, node in walk(schema) if "$dynamicAnchor" in node or "$recursiveAnchor" in node]
    reached: set[Path] = set()
    pending: list[Path] = [()]
    while pending:
        path = pending.pop()
        if path in reached:
            continue
        reached.add(path)
        # A definition is kept whole, so what the rest of it refers to must stay as well.
        pending += [path[:length] for length in range(2, len(path)) if path[:length] in defined]
        if not isinstance(node := node_at(schema, path), dict):
            continue
        pending += [path + step for step, _ in children(node) if step[0] not in DEFINITIONS]
        for keyword in REFERENCES:
            if isinstance(node.get(keyword), str):
                target = references.target(path, node[keyword])
                if target is None or (target and target[-1] in DEFINITIONS and target not in defined):
                    return defined
                pending.append(target)
                if keyword != "$ref":
                    pending, dynamic = pending + dynamic, []
    return reached


def parameters_of(schema: Json) -> dict[str, Json]:
    """Each top-level parameter with its schema, also those behind a root `$ref`, `allOf`, `anyOf` or `oneOf`."""
    parameters: dict[str, Json] = {}
    for _, node in References(schema).applying(()):
        if isinstance(properties := node.get("properties"), dict):
            for name, value in properties.items():
                parameters.setdefault(name, as_object(value))
    return parameters


def describe_parameter(schema: Json, name: str, text: str) -> Json:
    """The schema with a new description for one parameter, and for nothing that shares its definition."""
    if name not in parameters_of(schema):
        return schema
    edited = with_own_root(schema)
    old_draft = References(edited).old_draft
    owners = [(path, node) for path, node in _root_objects(edited) if name in node.get("properties", ())]
    _detach(edited, [(*path, "properties", name) for path, _ in owners])
    for _, node in owners:
        parameter = as_object(node["properties"][name])
        if old_draft and "$ref" in parameter:
            kept = {keyword: value for keyword, value in parameter.items() if keyword in _NEVER_VALIDATES}
            parameter = {"allOf": [{"$ref": parameter["$ref"]}], **kept}
        node["properties"][name] = {**parameter, "description": text}
    return edited


def add_parameter(schema: Json, name: str, parameter: Json) -> Json:
    """The schema with one more optional parameter, which every branch that forbids others now allows."""
    edited = with_own_root(schema)
    for path, node in _root_objects(edited):
        if not path or "additionalProperties" in node or "unevaluatedProperties" in node:
            node.setdefault("properties", {})[name] = {} if path else parameter
    return edited


def remove_parameters(schema: Json, names: Iterable[str]) -> Json:
    """The schema as it reads when these parameters are neither offered nor asked for."""
    gone = frozenset(names)
    if not gone:
        return schema
    edited = with_own_root(schema)
    objects = list(_root_objects(edited))
    changed = [path for path, node in objects if _without(node, gone) != node]
    if not changed:
        return schema
    # Branches that differed only in a removed parameter now overlap, and `oneOf` would refuse what matches both.
    choices = {path[:index] for path in changed for index, step in enumerate(path) if step == "oneOf"}
    removed: list[Path] = [(*path, "properties", name) for path in changed for name in sorted(gone)]
    _detach(edited, removed + [(*path, "oneOf") for path in choices])
    for path, node in reversed(objects):
        rest = _without(node, gone)
        node.clear()
        node.update(rest)
        if path in choices and "oneOf" in node:
            if "anyOf" in node:
                node.setdefault("allOf", []).append({"anyOf": node.pop("oneOf")})
            else:
                node["anyOf"] = node.pop("oneOf")
    return edited


def _without(node: Json, gone: Collection[str]) -> Json:
    rest = dict(node)
    for keyword in ("properties", "dependentRequired", "dependentSchemas", "dependencies"):
        if isinstance(node.get(keyword), dict):
            rest[keyword] = {
                name: [other for other in value if other not in gone] if isinstance(value, list) else value
                for name, value in node[keyword].items()
                if name not in gone and not (value and isinstance(value, list) and all(n in gone for n in value))
            }
    if node.get("required"):
        rest["required"] = [name for name in node["required"] if name not in gone]
        if not rest["required"]:
            del rest["required"]
    return rest


def _root_objects(node: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """The schemas, written in place, that describe the arguments object itself."""
    yield path, node
    for step, child in children(node):
        if step[0] in _SAME_OBJECT:
            yield from _root_objects(child, path + step)


def with_own_root(schema: Json) -> Json:
    """A copy in which definitions that describe the arguments object are written out, and so are safe to edit."""
    edited = copy_of(schema)
    if not any("$ref" in node for _, node in _root_objects(edited)):
        return edited
    use_pointers(edited)
    references = References(copy_of(edited))
    budget = _MAX_INLINED
    for path, node in _root_objects(edited):
        while budget and (target := references.followed((), node)) is not None and path[: len(target)] != target:
            budget -= 1
            shared = copy_of(as_object(node_at(references.schema, target)))
            shared = {keyword: value for keyword, value in shared.items() if keyword not in DEFINITIONS}
            del node["$ref"]
            if references.old_draft:
                for keyword in node.keys() - _NEVER_VALIDATES - (set() if path else {"type", "components"}):
                    del node[keyword]
            if node.keys() - _NEVER_VALIDATES <= {"type"} and shared.get("type") in (None, node.get("type", "object")):
                node.update({**shared, **node})
            else:
                node.setdefault("allOf", []).append(shared)
    return edited


def use_pointers(schema: Json) -> None:
    """Spell every `$ref` as a pointer from the root, so that parts can be copied and moved."""
    references = References(schema)
    found = [(path, node, references.followed(path, node)) for path, node in references.everywhere()]
    dynamic = any("$dynamicRef" in node for _, node, _ in found)
    for path, node, target in found:
        if target is not None:
            node["$ref"] = pointer(target)
        if path and not dynamic:
            node.pop("$anchor", None)
            node.pop(references.id_keyword, None)


def _detach(schema: Json, paths: list[Path]) -> None:
    """Give whatever refers into `paths` a definition of its own, so that they can change or go."""

    def referring() -> Iterator[tuple[Json, Path, Path]]:
        references = References(schema)
        for source, node in list(references.everywhere()):
            target = references.followed(source, node) or ()
            for path in paths:
                if target[: len(path)] == path:
                    yield node, target, target[: len(path) + (path[-1] == "oneOf")]
                    break

    if not any(referring()):
        return
    use_pointers(schema)
    home = "definitions" if References(schema).old_draft else "$defs"
    taken, moved = set(schema.get(home, ())), {}
    for node, target, top in list(referring()):
        if top not in moved:
            name = "shared"
            while name in taken:
                name = f"shared{len(taken)}" if name == "shared" else name + "_"
            taken.add(name)
            moved[top] = name
        node["$ref"] = pointer((home, moved[top], *target[len(top) :]))
    schema.setdefault(home, {}).update(copy_of({name: node_at(schema, top) for top, name in moved.items()}))

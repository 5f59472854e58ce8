"""Plain names for the fields inside a parameter, and the way back to the upstream's own."""

from collections.abc import Mapping
from typing import Any

from registry.policy.schemas.editing import copy_of, use_pointers
from registry.policy.schemas.portable import PARAMETER_NAME, Note, aliases_for, plain_name, with_line
from registry.policy.schemas.references import Path, References, children, pointer
from registry.policy.text.jsontext import Json

_MEMBERS = ("properties", "additionalProperties", "items", "prefixItems", "additionalItems")
_DEPENDENT = ("dependentRequired", "dependentSchemas", "dependencies")


def nested_aliases(schema: Json) -> dict[str, str]:
    """One table for the whole schema. A name stays if it is also used where `with_own_nested_names` does not look."""
    references = References(schema)
    nodes = dict(references.everywhere())
    names = {name for node in nodes.values() for name in _names(node)}
    if all(map(PARAMETER_NAME.fullmatch, names)):
        return {}
    nested, roots = _nested(references), dict(references.applying(()))
    kept: set[str] = set()
    for path, node in nodes.items():
        if (path not in nested and path not in roots) or any(it in node for it in (*_DEPENDENT, "propertyNames")):
            kept.update(_names(node))
        elif path in nested and (node.get("additionalProperties", False) is not False or "patternProperties" in node):
            names.update(map(plain_name, _names(node)))  # Beside `@type`, a caller may mean a `type` of its own.
    wanted = {name for node in nested.values() for name in _names(node)} - kept
    return {name: alias for name, alias in aliases_for(sorted(names)).items() if name in wanted}


def with_nested_aliases(schema: Json, aliases: Mapping[str, str], note: Note) -> Json:
    """The same object if it needs no change."""
    if not aliases:
        return schema
    use_pointers(schema := copy_of(schema))
    references = References(schema)
    nested = {path: node for path, node in _nested(references).items() if path}

    def renamed(path: Path) -> Path:
        return tuple(
            aliases.get(str(step), step) if at and path[at - 1] == "properties" and path[: at - 1] in nested else step
            for at, step in enumerate(path)
        )

    for node, target in [(node, references.followed(path, node)) for path, node in references.everywhere()]:
        if target is not None:
            node["$ref"] = pointer(renamed(target))
    for node in nested.values():
        for name in aliases.keys() & _names(node):
            if isinstance(field := node.get("properties", {}).get(name), dict):
                field.update(with_line(field, f"Also called `{name}`."))
        if isinstance(node.get("properties"), dict):
            node["properties"] = {aliases.get(name, name): field for name, field in node["properties"].items()}
        if isinstance(node.get("required"), list):
            node["required"] = [aliases.get(name, name) for name in node["required"]]
    for name, alias in aliases.items():
        note(f"Serves the nested field {name} as {alias}. Rules and the log keep the first name.")
    return schema


def with_own_nested_names(schema: Json, aliases: Mapping[str, str], arguments: Json) -> Json:
    """Only where the schema declares the field, so free-form data stays as it is. One given twice keeps its alias."""
    references = References(schema)

    def restored(value: Any, applying: list[tuple[Path, Json]], *, is_root: bool = False) -> Any:
        if applying and isinstance(value, list):
            return [restored(item, references.inside(applying, at)) for at, item in enumerate(value)]
        if not (applying and isinstance(value, dict)):
            return value
        declared = () if is_root else (name for _, node in applying for name in _names(node))
        own = {aliases[name]: name for name in declared if name in aliases and name not in value}
        named = {own.get(name, name): member for name, member in value.items()}
        return {name: restored(member, references.inside(applying, name)) for name, member in named.items()}

    whole: Json = restored(arguments, references.applying(()), is_root=True)
    return whole


def _names(node: Json) -> list[str]:
    listed = (node.get(keyword) for keyword in ("properties", "required"))
    return [name for names in listed if isinstance(names, dict | list) for name in names if isinstance(name, str)]


def _nested(references: References) -> dict[Path, Json]:
    """The schemas of everything inside the arguments."""
    found: dict[Path, Json] = {}
    holders = references.applying(())
    while holders:
        members = (path + step for path, node in holders for step, _ in children(node) if step[0] in _MEMBERS)
        holders = [(path, node) for path, node in references.applying(*members) if path not in found]
        found.update(holders)
    return found

"""Plain names for the fields inside a parameter, and the way back to the upstream's own."""

from collections.abc import Mapping
from typing import Any

from registry.policy.schemas.editing import copy_of, use_pointers
from registry.policy.schemas.portable import PARAMETER_NAME, Note, aliases_for, plain_name, with_line
from registry.policy.schemas.references import Path, References, children, pointer
from registry.policy.text.jsontext import Json

_MEMBERS = ("properties", "additionalProperties", "items", "prefixItems", "additionalItems")
_DEPENDENT = ("dependentRequired", "dependentSchemas", "dependencies")
_ANY_OTHER = "\x00"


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
    whole: Json = _Place(references, references.applying(()), aliases).restored(arguments, is_root=True)
    return whole


class _Place:
    """What the schema says of one place in the arguments. It is looked up once, however many values stand there."""

    def __init__(self, references: References, applying: list[tuple[Path, Json]], aliases: Mapping[str, str]) -> None:
        self._references, self._applying, self._aliases = references, applying, aliases
        self._declared = {name for _, node in applying for name in _names(node)}
        self._own = {aliases[name]: name for name in self._declared if name in aliases}
        tuples = (node.get(keyword) for _, node in applying for keyword in ("prefixItems", "items"))
        self._positions = max((len(it) for it in tuples if isinstance(it, list)), default=0)
        self._inner: dict[str | int, _Place] = {}

    def restored(self, value: Any, *, is_root: bool = False) -> Any:
        if self._applying and isinstance(value, list):
            return [self._inside(min(at, self._positions)).restored(item) for at, item in enumerate(value)]
        if not (self._applying and value and isinstance(value, dict)):
            return value
        own = {} if is_root else {alias: name for alias, name in self._own.items() if name not in value}
        named = ((str(own.get(name, name)), member) for name, member in value.items())
        return {name: self._inside(name if name in self._declared else _ANY_OTHER).restored(it) for name, it in named}

    def _inside(self, step: str | int) -> "_Place":
        if step not in self._inner:
            self._inner[step] = _Place(self._references, self._references.inside(self._applying, step), self._aliases)
        return self._inner[step]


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

"""A document's schemas as JSON Schema 2020-12, small and self-contained.

Whatever is in doubt is loosened, never tightened: the API checks its own input, and a wrong rule here would block a
good call.
"""

import re
from collections import Counter, deque
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from registry.policy.schemas.editing import copy_of
from registry.policy.schemas.references import walk
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.jsontext import Json, dumps, loads
from registry.policy.upstreams.openapi.document import Document, Skipped, is_true, listed, mapping, prose

MAX_REFERRED_CHARACTERS = 20_000
MAX_REFERENCE_DEPTH = 8
MAX_DESCRIPTION = 1000
_MAX_NESTING = 12
_WORTH_SHARING = 120
_OUTLINE_CHARACTERS = 60
_TYPES = {name: name for name in ("string", "number", "integer", "boolean", "array", "object", "null")}
_TYPES |= {"file": "string", "int": "integer", "long": "integer", "float": "number", "bool": "boolean"}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,17})?")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_SAYS_NOTHING = ("int32", "int64", "uint", "uint8", "uint16", "uint32", "uint64", "float", "double")


@dataclass(frozen=True)
class _Named:
    schema: Json
    size: int
    """In characters, with an outline in place of each reference."""
    refers_to: list[str]


class Schemas:
    """Each schema is converted once, however many operations use it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[int, str] = {}
        self._sources: dict[str, Json] = {}
        self._named: dict[str, _Named] = {}

    def convert(self, node: Any, depth: int = 0) -> Json:
        """Its references are bare names, until `bundle` spells them out."""
        node = mapping(node)
        described = {"description": text} if (text := prose(node.get("description"), MAX_DESCRIPTION)) else {}
        if isinstance(node.get("$ref"), str):
            reference = self._reference(node)
            return (_or_null(reference) if _is_nullable(node) else reference) | described
        schema: Json = _values(node) | described | _limits(node)
        if depth < _MAX_NESTING:
            schema |= self._members(node, depth + 1) | self._choices(node, depth + 1)
        if "array" in listed(schema.get("type")):
            schema.setdefault("items", {})
        if len(schema.get("allOf", ())) == 1 and schema.keys() <= {"allOf", "description", "default"}:
            only: Json = schema.pop("allOf")[0]
            schema = only | schema
        return _or_null(schema) if _is_nullable(node) else schema

    def is_read_only(self, node: Any) -> bool:
        return is_true(mapping(node).get("readOnly")) or is_true(self.behind(node).get("readOnly"))

    def behind(self, node: Any) -> Json:
        """The schema that `node` is or refers to; any value, if that cannot be known."""
        try:
            return self._document.resolved(node)
        except Skipped:
            return {}

    def _reference(self, node: Json) -> Json:
        try:
            source = self._document.resolved(node)
        except Skipped:
            return {"description": f"The API's {prose(node['$ref'], 200)}, which its document does not spell out."}
        if not source:
            return {}
        if id(source) not in self._names:
            name = re.sub(r"[^\w.-]", "_", node["$ref"].rpartition("/")[2], flags=re.ASCII)[:80]
            while not name or name in self._sources:
                name += f"_{len(self._sources)}"
            self._names[id(source)], self._sources[name] = name, source
        return {"$ref": self._names[id(source)]}

    def _members(self, node: Json, depth: int) -> Json:
        schema: Json = {}
        properties = mapping(node.get("properties"))
        read_only = {name for name, value in properties.items() if self.is_read_only(value)}
        if properties:
            schema["properties"] = {
                name: self.convert(value, depth) for name, value in properties.items() if name not in read_only
            }
        if required := [name for name in required_of(node) if name not in read_only]:
            schema["required"] = required
        if isinstance(others := node.get("additionalProperties"), dict):
            schema["additionalProperties"] = self.convert(others, depth)
        if isinstance(node.get("items"), dict):
            schema["items"] = self.convert(node["items"], depth)
        if isinstance(fixed := node.get("prefixItems", node.get("items")), list) and fixed:
            schema["prefixItems"] = [self.convert(item, depth) for item in fixed]
        return schema

    def _choices(self, node: Json, depth: int) -> Json:
        # Real `oneOf` branches overlap, and a value that fits two would be refused.
        found = {"allOf": listed(node.get("allOf")), "anyOf": listed(node.get("anyOf") or node.get("oneOf"))}
        return {
            keyword: [self.convert(it, depth) for it in branches] for keyword, branches in found.items() if branches
        }

    def _by_name(self, name: str) -> _Named:
        if name not in self._named:
            schema = self.convert(self._sources[name])
            references = _references_in(schema)
            size = len(dumps(schema)) + _OUTLINE_CHARACTERS * len(references)
            self._named[name] = _Named(schema, size, references)
        return self._named[name]

    def bundle(self, root: Json) -> Json:
        """`root` with what it refers to, nearest first and within the limits. Only what recurs goes into `$defs`."""
        uses = Counter(_references_in(root))
        kept: dict[str, _Named] = {}
        pending, room = deque((name, 1) for name in uses), MAX_REFERRED_CHARACTERS
        while pending:
            name, depth = pending.popleft()
            if name not in kept and depth <= MAX_REFERENCE_DEPTH and (named := self._by_name(name)).size <= room:
                kept[name], room = named, room - named.size
                uses.update(named.refers_to)
                pending += [(inner, depth + 1) for inner in named.refers_to]
        shared = {
            name: named.schema
            for name, named in kept.items()
            if uses[name] > 1 and (named.refers_to or named.size > _WORTH_SHARING)
        }
        bundled = copy_of({**root, "$defs": shared} if shared else root)
        for _, node in walk(bundled):
            while (name := node.pop("$ref", "")) and name not in shared:
                inner = copy_of(kept[name].schema) if name in kept else self._outline(name)
                node.update(inner | node)
            if name:
                node["$ref"] = f"#/$defs/{name}"
        return bundled

    def _outline(self, name: str) -> Json:
        source = self._sources[name]
        kinds = {} if _is_nullable(source) else _types(source)
        items: Json = {"items": {}} if kinds.get("type") == "array" else {}
        return kinds | items | {"description": f"The API's {name}, too large to spell out here."}


def required_of(node: Json) -> list[str]:
    """Many documents put `required: true` on the property itself."""
    flagged = [name for name, it in mapping(node.get("properties")).items() if mapping(it).get("required") is True]
    return list(dict.fromkeys(name for name in [*listed(node.get("required")), *flagged] if isinstance(name, str)))


def _references_in(schema: Json) -> list[str]:
    return [node["$ref"] for _, node in walk(schema) if "$ref" in node]


def _is_nullable(node: Json) -> bool:
    return is_true(node.get("nullable")) or is_true(node.get("x-nullable"))


def _or_null(schema: Json) -> Json:
    if schema.keys() & {"$ref", "allOf", "anyOf", "const"}:
        return {"anyOf": [schema, {"type": "null"}]}
    if "type" in schema:
        schema["type"] = list(dict.fromkeys([*listed(schema["type"]), "null"]))
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema


def _types(node: Json) -> Json:
    kinds = [_TYPES.get("null" if kind is None else str(kind).lower()) for kind in listed(node.get("type"))]
    kinds = list(dict.fromkeys(kinds))
    return {"type": kinds if len(kinds) > 1 else kinds[0]} if kinds and all(kinds) else {}


def _values(node: Json) -> Json:
    schema = _types(node)
    if isinstance(options := node.get("enum"), list) and options and schema.get("type") != "array":
        # In YAML, the unquoted options of a string come as numbers and booleans.
        as_text = schema.get("type") == "string"
        schema["enum"] = [dumps(it) if as_text and isinstance(it, int | float) else it for it in options]
    if (form := prose(node.get("format"), 40)) and form not in _SAYS_NOTHING:
        schema["format"] = form
    schema |= {keyword: node[keyword] for keyword in ("const", "default") if node.get(keyword) is not None}
    example = node.get("example", next(iter(listed(node.get("examples"))), None))
    if isinstance(example, str) and 0 < len(example) <= 60 and "enum" not in schema:
        schema["examples"] = [example]
    return schema


def _limits(node: Json) -> Json:
    limits = (*_COUNTS, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    # Some generators put a limit in quotes.
    node = node | {
        name: loads(it) for name in limits if isinstance(it := node.get(name), str) and _NUMBER.fullmatch(it)
    }
    schema: Json = {name: node[name] for name in _COUNTS if type(node.get(name)) is int and 0 <= node[name] < 2**53}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if _is_number(node.get(exclusive)):
            schema[exclusive] = node[exclusive]
        if _is_number(node.get(bound)):
            schema[exclusive if node.get(exclusive) is True else bound] = node[bound]
    if isinstance(pattern := node.get("pattern"), str) and len(pattern) <= 500 and _compiles(pattern):
        schema["pattern"] = pattern
    return schema


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**64


@lru_cache(maxsize=1024)
def _compiles(pattern: str) -> bool:
    try:
        compile_schema({"pattern": pattern})
    except ValueError:
        return False
    return True

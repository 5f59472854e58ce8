"""Finding the way around a JSON Schema: where its subschemas are, and what its references point at."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote, urljoin

from registry.policy.text.jsontext import Json

Path = tuple[str | int, ...]

DEFINITIONS = ("$defs", "definitions")
COMBINATORS = ("allOf", "anyOf", "oneOf")
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BY_NAME = frozenset({*DEFINITIONS, "properties", "patternProperties", "dependentSchemas", "dependencies"})
_DIRECT = frozenset(
    {*COMBINATORS, "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "unevaluatedItems"}
    | {"contains", "additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"}
)
_OLD_DRAFT = re.compile(r"json-schema\.org/draft-0([467])/")
_BASE = "https://schema.invalid/root"


def children(node: Json) -> Iterator[tuple[Path, Json]]:
    """The schemas directly inside one. Data (`const`, `default`) and names (a property called `$ref`) are not."""
    for keyword, value in node.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            yield from (((keyword, name), child) for name, child in value.items() if isinstance(child, dict))
        elif keyword in _DIRECT and isinstance(value, list):
            yield from (((keyword, index), child) for index, child in enumerate(value) if isinstance(child, dict))
        elif keyword in _DIRECT and isinstance(value, dict):
            yield (keyword,), value


def walk(node: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """A schema and all those inside it, parents first. The caller may edit each before its children are read."""
    yield path, node
    for step, child in children(node):
        yield from walk(child, path + step)


def node_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def pointer(path: Path) -> str:
    return "#" + "".join("/" + quote(str(step).replace("~", "~0").replace("/", "~1"), safe="$") for step in path)


class References:
    """Resolves the references of one schema document to paths inside it."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        draft = _OLD_DRAFT.search(str(schema.get("$schema")))
        # Up to draft-07, whatever stands beside a `$ref` is ignored.
        self.old_draft = draft is not None
        self.id_keyword = "id" if draft and draft[1] == "4" else "$id"

    @cached_property
    def _index(self) -> tuple[dict[Path, str], dict[tuple[str, str], Path]]:
        bases: dict[Path, str] = {(): _BASE}
        named: dict[tuple[str, str], Path] = {(_BASE, ""): ()}
        for path, node in walk(self.schema):
            base, anchors = _base_at(bases, path), [node.get("$anchor"), node.get("$dynamicAnchor")]
            identifier = node.get(self.id_keyword)
            if isinstance(identifier, str) and not (self.old_draft and "$ref" in node):
                address, _, fragment = identifier.partition("#")
                if address:
                    base = bases[path] = _join(base, address)
                    named.setdefault((base, ""), path)
                anchors.append(fragment)
            for anchor in anchors:
                if anchor and isinstance(anchor, str):
                    named.setdefault((base, anchor), path)
        return bases, named

    def target(self, source: Path, reference: str) -> Path | None:
        """Where a reference written at `source` leads; None when it leaves the document or leads nowhere."""
        bases, named = self._index
        address, _, fragment = reference.partition("#")
        base, fragment = _join(_base_at(bases, source), address), unquote(fragment)
        if not fragment.startswith("/"):
            return named.get((base, fragment))
        if (path := named.get((base, ""))) is None:
            return None
        node = node_at(self.schema, path)
        for token in fragment.split("/")[1:]:
            step: str | int = token.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list) and token.isdecimal() and len(token) < 10 and int(token) < len(node):
                step = int(token)
            elif not isinstance(node, dict) or step not in node:
                return None
            path, node = (*path, step), node_at(node, (step,))
        return path

    def everywhere(self) -> Iterator[tuple[Path, Json]]:
        """Every schema in the document, with those that only a reference reveals (`#/components/schemas/Pet`)."""
        seen: set[Path] = set()
        pending: list[Path] = [()]
        while pending:
            start = pending.pop()
            if start in seen or not isinstance(top := node_at(self.schema, start), dict):
                continue
            for path, node in walk(top, start):
                if path not in seen:
                    seen.add(path)
                    if (target := self.followed(path, node)) is not None:
                        pending.append(target)
                    yield path, node

    def followed(self, path: Path, node: Json) -> Path | None:
        reference = node.get("$ref")
        return self.target(path, reference) if isinstance(reference, str) else None

    def applying(self, *paths: Path) -> list[tuple[Path, Json]]:
        """The schemas at `paths`, and all that may apply to the same value through `$ref` and combinators."""
        found: dict[Path, Json] = {}
        pending = list(reversed(paths))
        while pending:
            path = pending.pop()
            if path in found or not isinstance(node := node_at(self.schema, path), dict):
                continue
            target = self.followed(path, node)
            if target is not None and self.old_draft:
                found[path] = {}
            else:
                found[path] = node
                for keyword in reversed(COMBINATORS):
                    if isinstance(branches := node.get(keyword), list):
                        pending += [(*path, keyword, index) for index in reversed(range(len(branches)))]
            if target is not None:
                pending.append(target)
        return list(found.items())

    def inside(self, applying: list[tuple[Path, Json]], step: str | int) -> list[tuple[Path, Json]]:
        """Given the schemas of an object or array, those of one of its members."""
        paths: list[Path] = []
        for path, node in applying:
            if isinstance(step, str):
                declared = isinstance(node.get("properties"), dict) and step in node["properties"]
                own: Path = ("properties", step) if declared else ("additionalProperties",)
            else:
                fixed, rest = ("prefixItems", "items")
                if isinstance(node.get("items"), list):
                    fixed, rest = ("items", "additionalItems")
                own = (fixed, step) if isinstance(node.get(fixed), list) and step < len(node[fixed]) else (rest,)
            if own[0] in node:
                paths.append(path + own)
        return self.applying(*paths)


def _base_at(bases: dict[Path, str], path: Path) -> str:
    if len(bases) == 1:
        return bases[()]
    return next(bases[path[:length]] for length in range(len(path), -1, -1) if path[:length] in bases)


def _join(base: str, address: str) -> str:
    try:
        return urljoin(base, address) if address else base
    except ValueError:
        return address

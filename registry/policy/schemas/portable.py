"""Schemas in the form that model vendors and editors take. Some refuse a whole request over one tool's schema.

Only what is listed changes. Arguments are still checked against the schema as it was, so no constraint is lost.
"""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any

from registry.policy.schemas.editing import as_object, copy_of, prune_definitions, use_pointers, with_own_root
from registry.policy.schemas.references import COMBINATORS, DEFINITIONS, References, walk
from registry.policy.text.jsontext import Json

PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NOT_AT_THE_ROOT = (*COMBINATORS, "not", "enum", "const", "$ref")
_NAMES_PARAMETERS = ("if", "then", "else", "dependentRequired", "dependentSchemas", "dependencies", "propertyNames")
_COMPARISONS = {"<=": "lte", ">=": "gte", "!=": "ne", "<": "lt", ">": "gt", "!": "not"}
_MAX_FORMS_TOLD = 8
# What ECMAScript's Unicode mode reads: its escapes, classes, groups and counts. Anything else there is a syntax error.
_ESCAPE = r"\\[dDsSwWbBfnrtv0-9cuxk^$\\.*+?()\[\]{}|/]|\\[pP]\{[\w=]+\}"
_ECMA_PATTERN = re.compile(
    rf"(?:{_ESCAPE}|\[(?:{_ESCAPE}|\\-|[^\\\]])*+\]|\((?!\?)|\(\?[:=!<]|(?:[*+?]|\{{\d+(?:,\d*)?\}})(?!\+)|[^\\\[\]{{}}(*+?])*+"
)

Note = Callable[[str], None]


def plain_name(name: str) -> str:
    """Its letters and digits, with a word for a comparison, so that `Sent<` and `Sent>` still differ in meaning."""
    worded = re.sub("|".join(_COMPARISONS), lambda match: f" {_COMPARISONS[match[0]]} ", name)
    letters = "".join(it for it in unicodedata.normalize("NFKD", worded) if not unicodedata.combining(it))
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", letters).strip("_")


def aliases_for(names: Collection[str]) -> dict[str, str]:
    """For each name that a vendor refuses, one that it takes and that is no other parameter's in any letter case."""
    refused = {name: plain_name(name) for name in names if not PARAMETER_NAME.fullmatch(name)}
    if not refused:
        return {}
    claimed = [name.casefold() for name in (*names, *refused.values())]
    return {
        name: plain
        if PARAMETER_NAME.fullmatch(plain) and claimed.count(plain.casefold()) == 1
        else f"{plain[:55] or 'parameter'}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
        for name, plain in refused.items()
    }


def portable_input(schema: Json, aliases: Mapping[str, str], note: Note) -> Json:
    """The same object if it needs no change."""
    if aliases or any(keyword in schema for keyword in _NOT_AT_THE_ROOT):
        schema = _with_plain_root(schema, aliases, note)
    if "properties" not in schema:
        schema = {**schema, "properties": {}}
    if any(_lacks_items(node) for _, node in References(schema).everywhere()):
        schema = copy_of(schema)
        for _, node in list(References(schema).everywhere()):
            if _lacks_items(node):
                node["items"] = {}
        note('Gave "items" to arrays that had none, which VS Code and OpenAI refuse.')
    return schema


def _lacks_items(node: Json) -> bool:
    kind = node.get("type")
    return (kind == "array" or (isinstance(kind, list) and "array" in kind)) and node.get("items", True) is True


def _with_plain_root(schema: Json, aliases: Mapping[str, str], note: Note) -> Json:
    root = with_own_root(schema)
    _point_away_from_the_root(root)
    properties, required = _merged(root)
    if folded := [keyword for keyword in _NOT_AT_THE_ROOT if keyword in schema]:
        note(
            f"Folded {', '.join(folded)} at the root of the input schema into one object. Calls are checked as before."
        )
    advice = _choices(root, aliases)
    gone = {*_NOT_AT_THE_ROOT, *(_NAMES_PARAMETERS if aliases else ()), "required"}
    plain = {keyword: value for keyword, value in root.items() if keyword not in gone}
    plain["properties"] = {
        aliases.get(name, name): with_line(it, f"Also called `{name}`.")
        if name in aliases and not PARAMETER_NAME.fullmatch(name)
        else it
        for name, it in properties.items()
    }
    if required:
        plain["required"] = [aliases.get(name, name) for name in required]
    for name in filter(aliases.__contains__, properties):
        note(f"Serves the parameter {name} as {aliases[name]}. Rules and the log keep the first name.")
    return prune_definitions(with_line(plain, advice) if advice else plain)


def _point_away_from_the_root(root: Json) -> None:
    """What refers into the root gets a copy of it to refer to, since the root is about to change."""
    use_pointers(root)
    references = References(root)
    kept = tuple(f"#/{keyword}/" for keyword in (*DEFINITIONS, "components"))
    inward = [it for _, it in references.everywhere() if not str(it.get("$ref", kept[0])).startswith(kept)]
    if not inward:
        return
    home, name = "definitions" if references.old_draft else "$defs", "arguments"
    while name in root.get(home, ()):
        name += "_"
    for node in inward:
        node["$ref"] = f"#/{home}/{name}{node['$ref'][1:]}"
    body = {keyword: value for keyword, value in root.items() if keyword not in (*DEFINITIONS, "$schema", "$id", "id")}
    root.setdefault(home, {})[name] = copy_of(body)


def _merged(node: Json) -> tuple[dict[str, Json], list[str]]:
    """Every parameter that any form has, and those that every form needs."""
    parts = [({name: as_object(it) for name, it in node.get("properties", {}).items()}, node.get("required", []))]
    parts += [_merged(as_object(branch)) for branch in node.get("allOf", ())]
    for keyword in ("anyOf", "oneOf"):
        if forms := [_merged(as_object(branch)) for branch in node.get(keyword, ())]:
            needed = [name for name in forms[0][1] if all(name in required for _, required in forms)]
            parts.append((_by_name([properties for properties, _ in forms], _either), needed))
    required = dict.fromkeys(name for _, names in parts for name in names)
    return _by_name([properties for properties, _ in parts], _both), list(required)


def _by_name(groups: list[dict[str, Json]], join: Callable[[list[Json]], Json]) -> dict[str, Json]:
    found: dict[str, list[Json]] = {}
    for group in groups:
        for name, schema in group.items():
            if schema not in found.setdefault(name, []):
                found[name].append(schema)
    return {name: schemas[0] if len(schemas) == 1 else join(schemas) for name, schemas in found.items()}


def _either(schemas: list[Json]) -> Json:
    allowed = [schema for schema in schemas if schema != as_object(False)]
    return allowed[0] if len(allowed) == 1 else {"anyOf": allowed}


def _both(schemas: list[Json]) -> Json:
    """The first stands for all. A branch may narrow a parameter for itself alone, which the others do not share."""
    return next(filter(None, schemas))


def _choices(root: Json, aliases: Mapping[str, str]) -> str:
    """The choice that the folded schema no longer shows, in words."""
    sentences = []
    for keyword, how_many in (("oneOf", "exactly"), ("anyOf", "at least")):
        forms = [_form(as_object(branch), aliases) for branch in root.get(keyword, ())]
        if 1 < len(set(forms)) <= _MAX_FORMS_TOLD and all(forms):
            sentences.append(f"Give {how_many} one of: {'; '.join(forms)}.")
    return " ".join(sentences)


def _form(branch: Json, aliases: Mapping[str, str]) -> str:
    properties, required = _merged(branch)
    values = {name: f"={it['const']}" for name, it in properties.items() if "const" in it}
    return " and ".join(f"{aliases.get(name, name)}{values.get(name, '')}" for name in required)


def with_line(schema: Json, line: str) -> Json:
    return {**schema, "description": f"{schema.get('description', '')}\n{line}".lstrip()}


def output_flaw(schema: Json) -> str:
    """Why the TypeScript SDK could not compile it. It compiles each as it lists them, and fails the whole list."""
    for _, node in walk(schema):
        patterns: list[Any] = [node.get("pattern", ""), *node.get("patternProperties", ())]
        if not all(isinstance(it, str) and _ECMA_PATTERN.fullmatch(it) for it in patterns):
            return "a pattern that JavaScript cannot read"
        if "id" in node:
            return 'the keyword "id"'
        if "nullable" in node and "type" not in node:
            return '"nullable" with no type'
        if node.get("enum") == []:
            return 'an empty "enum"'
    return ""

"""Repairs to a tool definition. Some clients drop a whole list over one tool that strays from the protocol."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from registry.policy.schemas.editing import as_object
from registry.policy.schemas.references import REFERENCES, Path, References, walk
from registry.policy.schemas.validators import compile_schema
from registry.policy.text import jsontext
from registry.policy.text.jsontext import SURROGATE, Json

MAX_BYTES = 1_000_000
MAX_NAME = 256
HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")

_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FIELDS = {"title": str, "description": str, "annotations": dict, "icons": list, "_meta": dict, "execution": dict}
_ANNOTATIONS = {"title": str} | dict.fromkeys(HINTS, bool)
_KEYWORDS = {"title": str, "description": str, "$schema": str, "$comment": str, "examples": list}
_KINDS = {str: "text", dict: "an object", list: "a list", bool: "true or false"}

Note = Callable[[str], None]
Mirrored = Mapping[tuple[str, ...], str]
"""By the path of an argument, the `Mcp-Param` header that repeats it."""


class Unusable(ValueError):
    """A definition that cannot be served. The message is the reason."""


def repair(definition: Any) -> tuple[Json, list[str]]:
    """The definition as it can be served, and a sentence for each kind of repair."""
    notes: list[str] = []
    tool = _readable_copy(definition, notes.append)
    _drop_mistyped(tool, _FIELDS, "", notes.append)
    _drop_mistyped(tool.get("annotations", {}), _ANNOTATIONS, "annotations.", notes.append)
    if not all(map(_is_icon, tool.get("icons", ()))):
        tool["icons"] = [icon for icon in tool["icons"] if _is_icon(icon)]
        notes.append("Left out icons that were malformed.")
    if tool.get("execution", {}).get("taskSupport", "optional") not in ("forbidden", "optional", "required"):
        del tool["execution"]["taskSupport"]
        notes.append("Left out execution.taskSupport, which had an unknown value.")
    if tool.get("inputSchema") is None or tool["inputSchema"] is True:
        tool["inputSchema"] = {"type": "object"}
        notes.append("There was no input schema, so the tool takes any arguments.")
    _mend_schema(tool["inputSchema"], "input", notes.append)
    drop_bad_header_marks(tool["inputSchema"], notes.append)
    if "outputSchema" in tool:
        output_notes: list[str] = []
        try:
            _mend_schema(tool["outputSchema"], "output", output_notes.append)
        except Unusable as reason:
            del tool["outputSchema"]
            output_notes = [f"Left out the output schema. {reason}"]
        notes += output_notes
    return (tool if notes else definition), list(dict.fromkeys(notes))


def _readable_copy(definition: Any, note: Note) -> Json:
    if not isinstance(definition, dict):
        raise Unusable("The definition is not a JSON object.")
    name = definition.get("name")
    if not isinstance(name, str) or not name.strip():
        raise Unusable("The tool has no name.")
    if len(name) > MAX_NAME or _CONTROL.search(name):
        raise Unusable(f"The name must be at most {MAX_NAME} characters, none of them control characters.")
    try:
        text, replaced = SURROGATE.subn("\ufffd", json.dumps(definition, ensure_ascii=False, separators=(",", ":")))
        size = len(text.encode())
        tool: Json = jsontext.loads(text) if size <= MAX_BYTES else {}
    except (TypeError, ValueError, RecursionError) as error:
        raise Unusable(f"The definition is not plain JSON: {error}.") from error
    if size > MAX_BYTES:
        raise Unusable(f"The definition takes {size:,} bytes, and the limit is {MAX_BYTES:,}.")
    if replaced:
        note("Replaced characters that were not valid Unicode.")
    return tool


def _drop_mistyped(holder: Json, kinds: dict[str, Any], where: str, note: Note) -> None:
    for key, kind in kinds.items():
        if key in holder and not isinstance(holder[key], kind):
            del holder[key]
            note(f"Left out {where}{key}, which was not {_KINDS[kind]}.")


def _is_icon(icon: Any) -> bool:
    return (
        isinstance(icon, dict)
        and isinstance(icon.get("src"), str)
        and isinstance(icon.get("mimeType", ""), str)
        and icon.get("theme", "dark") in ("dark", "light")
        and isinstance(sizes := icon.get("sizes", []), list)
        and all(isinstance(size, str) for size in sizes)
    )


def _mend_schema(schema: Any, which: str, note: Note) -> None:
    if not isinstance(schema, dict):
        raise Unusable(f"The {which} schema is not a JSON Schema object.")
    _mend_root_type(schema, which, note)
    for _, node in walk(schema):
        _drop_mistyped(node, _KEYWORDS, f"the {which} schema's ", note)
        if "properties" in node and node["properties"] in (None, []):
            node["properties"] = {}
            note(f'Made an empty "properties" in the {which} schema an object.')
        _mend_required(node, which, note)
    properties = schema.get("properties")
    if isinstance(properties, dict):
        for name, value in properties.items():
            if isinstance(value, bool):
                properties[name] = as_object(value)
                note(f"Wrote properties of the {which} schema that were just true or false as objects.")
    _check_compiles(schema, which)


def _mend_root_type(schema: Json, which: str, note: Note) -> None:
    declared = schema.get("type")
    if declared == "object":
        return
    if which == "input":
        fits = declared is None or (isinstance(declared, list) and "object" in declared)
    else:
        # Arguments are always an object. A result need not be, and narrowing its schema would fail good calls.
        kinds = [node["type"] for _, node in References(schema).applying(()) if "type" in node]
        fits = all(kind in ("object", ["object"]) for kind in kinds) and bool(kinds or "properties" in schema)
    if not fits:
        raise Unusable(f"The {which} schema does not describe an object.")
    schema["type"] = "object"
    note(f'Set "type": "object" at the root of the {which} schema.')


def _mend_required(node: Json, which: str, note: Note) -> None:
    given = node.get("required", [])
    listed = given if isinstance(given, list) else [given]
    # Draft 3, and many a hand-written schema, puts `"required": true` on the property itself.
    if isinstance(properties := node.get("properties"), dict):
        flagged = (name for name, value in properties.items() if as_object(value).get("required") is True)
        listed = [*listed, *flagged]
    names = list(dict.fromkeys(name for name in listed if isinstance(name, str)))
    if names != given:
        node["required"] = names
        if not names:
            del node["required"]
        note(f'Made "required" in the {which} schema a list of names.')


def _check_compiles(schema: Json, which: str) -> None:
    references = References(schema)
    for path, node in references.everywhere():
        for keyword in REFERENCES:
            reference = node.get(keyword)
            if isinstance(reference, str) and reference[:1] != "#" and references.target(path, reference) is None:
                raise Unusable(
                    f"The {which} schema refers to {reference[:200]!r}, and remote references are never fetched."
                )
    try:
        compile_schema(schema)
    except ValueError as error:
        cause = jsontext.storable(str(error).partition("\n")[0], 200)
        where = "/".join(map(str, getattr(error, "instance_path", ())))
        place = f" at {jsontext.storable(where, 200)}" if where else ""
        raise Unusable(f"The {which} schema is not valid{place}: {cause}.") from error


def _header_marks(schema: Json) -> Iterator[tuple[Path, Json, str]]:
    """Each schema with an `x-mcp-header` mark, and the rule of the 2026-07-28 protocol that it breaks, if any."""
    seen: set[str] = set()
    for path, node in walk(schema):
        if "x-mcp-header" not in node:
            continue
        header = node["x-mcp-header"]
        if set(path[::2]) != {"properties"}:
            yield path, node, 'is not on a parameter that "properties" alone lead to'
        elif node.get("type") not in ("string", "integer", "boolean"):
            yield path, node, "is on a parameter that is not a string, an integer or a boolean"
        elif not (isinstance(header, str) and _HEADER_NAME.fullmatch(header)):
            yield path, node, "is not a valid name for a header"
        elif header.lower() in seen:
            yield path, node, "repeats the header of another parameter"
        else:
            seen.add(header.lower())
            yield path, node, ""


def mirrored_arguments(schema: Json) -> Mirrored:
    marks = _header_marks(schema)
    return {tuple(map(str, path[1::2])): node["x-mcp-header"] for path, node, flaw in marks if not flaw}


def check_header_marks(schema: Any) -> None:
    """For a server that is sent these headers. It may route by them, so the protocol forbids calling it without."""
    for path, _, flaw in _header_marks(as_object(schema)):
        if flaw:
            place = jsontext.storable("/".join(map(str, path)), 200) or "the root"
            raise Unusable(f"Its x-mcp-header mark at {place} {flaw}, so the protocol forbids calling it.")


def drop_bad_header_marks(schema: Json, note: Note) -> None:
    """Our own clients would have to leave the tool out."""
    for _, node, flaw in _header_marks(schema):
        if flaw:
            del node["x-mcp-header"]
            note("Left out an x-mcp-header mark that clients would refuse.")

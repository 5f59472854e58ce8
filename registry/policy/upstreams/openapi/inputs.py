"""An operation's parameters and body as one flat set of arguments, with the place of each in the request."""

import re
from typing import Any

from registry.policy.schemas.portable import PARAMETER_NAME
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.openapi.document import Document, Skipped, is_true, listed, mapping, prose
from registry.policy.upstreams.openapi.route import Body, Place, essence, is_json
from registry.policy.upstreams.openapi.schemas import MAX_DESCRIPTION, Schemas, required_of
from registry.policy.upstreams.openapi.styles import FORM, MULTIPART, PLACEHOLDER, TOKEN

_DEFAULT_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}
_COLLECTION_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_OUR_HEADERS = re.compile(
    r"accept|accept-encoding|authorization|connection|content-(type|length)|cookie|expect|host|proxy-.*|te"
    r"|transfer-encoding|upgrade|x-(http-)?method(-override)?"
)
_KEEPS_RESERVED = ("allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")
_MAX_MERGED = 50
_FILE: Json = {
    "type": ["string", "object"],
    "description": "A file: its text, or an object with `text` or `base64`.",
    "properties": {name: {"type": "string"} for name in ("filename", "content_type", "text", "base64")},
    "additionalProperties": False,
}


class Inputs:
    def __init__(self, document: Document, schemas: Schemas, keys: set[tuple[str, str]]) -> None:
        """`keys` holds the location and lower-case name of each API key, which an agent never supplies."""
        self._document, self._schemas, self._keys = document, schemas, keys
        self._properties: Json = {}
        self._required: list[str] = []
        self.places: dict[str, Place] = {}
        self.body: Body | None = None

    def read(self, path: str, item: Json, operation: Json) -> Json:
        """The input schema."""
        given = map(self._document.resolved, [*listed(item.get("parameters")), *listed(operation.get("parameters"))])
        declared = {(str(it.get("in")).lower(), str(it.get("name", ""))): it for it in given if it}
        for name in dict.fromkeys(PLACEHOLDER.findall(path)):
            self._parameter("path", name, declared.get(("path", name), {"type": "string"}))
        for (location, name), parameter in declared.items():
            if not name and location != "body":
                raise Skipped("One of its parameters has no name.")
            if location in ("query", "header", "cookie"):
                self._parameter(location, name, parameter)
            elif location not in ("path", "body", "formdata") and is_true(parameter.get("required")):
                raise Skipped(f"Its parameter {prose(name, 80)!r} is not in the path, query, headers, cookies or body.")
        if request := self._document.resolved(operation.get("requestBody")) or self._swagger_body(operation, declared):
            self._body(request)
        required = {"required": self._required} if self._required else {}
        schema = {"type": "object", "properties": self._properties, **required, "additionalProperties": False}
        return self._schemas.bundle(schema)

    def _add(self, wanted: str, suffix: str, schema: Json, *, required: bool) -> str:
        name = wanted if PARAMETER_NAME.fullmatch(wanted) else re.sub(r"[^A-Za-z0-9_.-]+", "_", wanted).strip("_")[:48]
        if not name or name in self._properties:
            name = f"{name[:48]}_{suffix}"
        while name in self._properties:
            name = f"{name[:56]}_{len(self._properties)}"
        self._properties[name] = schema
        if required:
            self._required.append(name)
        return name

    def _parameter(self, location: str, name: str, parameter: Json) -> None:
        if (location, name.lower()) in self._keys or (location == "header" and _OUR_HEADERS.fullmatch(name.lower())):
            return
        if location in ("header", "cookie") and not TOKEN.fullmatch(name):
            raise Skipped(f"{prose(name, 80)!r} cannot be the name of a {location}.")
        place, source = self._place(location, name, parameter), parameter.get("schema", parameter)
        for media_type, media in list(mapping(parameter.get("content")).items())[:1]:
            source = mapping(media).get("schema")
            place["style"] = "json" if is_json(media_type) else place["style"]
        schema = _described(self._schemas.convert(source), parameter)
        required = location == "path" or is_true(parameter.get("required"))
        self.places[self._add(name, location, schema, required=required)] = place

    def _place(self, location: str, name: str, rules: Json) -> Place:
        if self._document.is_swagger or "collectionFormat" in rules:
            collection = str(rules.get("collectionFormat"))
            style, explode = _COLLECTION_STYLES.get(collection, _DEFAULT_STYLES[location]), collection == "multi"
        else:
            style = prose(rules.get("style"), 20) or _DEFAULT_STYLES[location]
            explode = is_true(rules.get("explode", style == "form"))
        place: Place = {"location": location, "name": name, "style": style, "explode": explode}
        if location in ("path", "query") and any(is_true(rules.get(mark)) for mark in _KEEPS_RESERVED):
            place["reserved"] = True
        return place

    def _swagger_body(self, operation: Json, declared: dict[tuple[str, str], Json]) -> Json:
        """Swagger's `body` and `formData` parameters, as the `requestBody` that they stand for."""
        consumes = [str(it) for it in listed(operation.get("consumes", self._document.root.get("consumes")))]
        if body := next((it for (location, _), it in declared.items() if location == "body"), None):
            return body | {"content": dict.fromkeys(consumes or ["application/json"], body)}
        fields = {name: it for (location, name), it in declared.items() if location == "formdata"}
        if not fields:
            return {}
        kinds = set(map(essence, consumes))
        in_parts = any(it.get("type") == "file" for it in fields.values()) or (MULTIPART in kinds and FORM not in kinds)
        media = {"schema": {"properties": fields}, "encoding": fields}
        return {"content": {MULTIPART if in_parts else FORM: media}}

    def _body(self, request: Json) -> None:
        if not (content := mapping(request.get("content"))):
            return
        media_type = min(content, key=_preference)
        media, kind = mapping(content[media_type]), essence(media_type)
        source = media.get("schema")
        if "*" in kind or not re.fullmatch(r"[ -~]+/[ -~]+", media_type):
            is_bytes = self._is_file(source) or kind.startswith(("image/", "audio/", "video/"))
            media_type = kind = "application/octet-stream" if is_bytes else "application/json"
        body: Body = {"media_type": kind if kind in (FORM, MULTIPART) else media_type}
        self.body, required = body, is_true(request.get("required"))
        if not is_json(kind) and kind not in (FORM, MULTIPART):
            text = {"type": "string", "description": f"The request's body, as {kind}."}
            schema = _described(_FILE if self._is_file(source) or "octet-stream" in kind else text, request, keep=True)
            body["argument"] = self._add("body", "request", schema, required=required)
            return
        fields, needed, is_plain = self._fields(source)
        converted = {name: self._schemas.convert(it) for name, it in fields.items()}
        if not is_json(kind):
            self._encode_fields(body, fields, converted, mapping(media.get("encoding")))
        is_flat = is_plain and all(PARAMETER_NAME.fullmatch(name) and name not in self._properties for name in fields)
        # Most documents leave `required` off a body that they need, so only an explicit false is believed.
        if is_flat and request.get("required") is not False:
            for name, schema in converted.items():
                self._add(name, "body", schema, required=name in needed)
            return
        whole = self._schemas.convert(self._schemas.behind(source))
        if "files" in body:
            whole = {"type": "object", "properties": converted, "required": [it for it in fields if it in needed]}
        required = required or (bool(needed) and "required" not in request)
        body["argument"] = self._add("body", "request", _described(whole, request), required=required)

    def _fields(self, source: Any) -> tuple[Json, set[str], bool]:
        """A body's writable fields through `allOf`, the required ones, and whether they are all there is to it."""
        fields: Json = {}
        needed: set[str] = set()
        parts, is_plain = [self._schemas.behind(source)], True
        for part in parts:
            for name, value in mapping(part.get("properties")).items():
                fields[name] = {"allOf": [fields[name], value]} if fields.get(name, value) is not value else value
            needed.update(required_of(part))
            is_open = part.get("additionalProperties", False) is not False
            if is_open or part.keys() & {"oneOf", "anyOf", "patternProperties"} or len(parts) > _MAX_MERGED:
                is_plain = False
            if len(parts) <= _MAX_MERGED:
                parts += map(self._schemas.behind, listed(part.get("allOf")))
        writable = {name: value for name, value in fields.items() if not self._schemas.is_read_only(value)}
        return writable, needed, is_plain and bool(writable) and needed <= fields.keys() and all(parts)

    def _encode_fields(self, body: Body, fields: Json, converted: Json, encoding: Json) -> None:
        for name, source in fields.items():
            rules, schema = mapping(encoding.get(name)), self._schemas.behind(source)
            if body["media_type"] == MULTIPART and (self._is_file(schema) or self._is_file(schema.get("items"))):
                file = _FILE if self._is_file(schema) else {"type": "array", "items": _FILE}
                converted[name] = _described(file, schema, keep=True)
                body.setdefault("files", []).append(name)
            elif rules.keys() & {"style", "explode"} or (self._document.is_swagger and schema.get("type") == "array"):
                body.setdefault("styles", {})[name] = self._place("query", name, rules)
            if re.fullmatch(r"[\w.+-]+/[\w.+-]+", part_type := prose(rules.get("contentType"), 100), re.ASCII):
                body.setdefault("part_types", {})[name] = part_type

    def _is_file(self, source: Any) -> bool:
        schema = self._schemas.behind(source)
        is_raw = "contentMediaType" in schema and "contentEncoding" not in schema
        return is_raw or schema.get("type") == "file" or schema.get("format") == "binary"


def _preference(media_type: str) -> int:
    kind = essence(media_type)
    return (kind == "application/json", is_json(kind), kind == FORM, kind == MULTIPART, "*" in kind, True).index(True)


def _described(schema: Json, holder: Json, *, keep: bool = False) -> Json:
    text = prose(holder.get("description"), MAX_DESCRIPTION)
    kept = [schema["description"]] if keep and "description" in schema else []
    return schema | {"description": "\n".join([text, *kept])} if text else schema

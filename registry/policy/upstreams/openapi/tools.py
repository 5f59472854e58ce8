"""Each operation of a document as a tool definition. One that cannot be a tool is listed with the reason."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json, digest, dumps
from registry.policy.upstreams.openapi.auth import KEY_LOCATIONS
from registry.policy.upstreams.openapi.document import Document, Skipped, is_true, listed, mapping, prose
from registry.policy.upstreams.openapi.inputs import Inputs
from registry.policy.upstreams.openapi.route import ROUTE, Place, Route, is_json
from registry.policy.upstreams.openapi.schemas import Schemas
from registry.policy.upstreams.openapi.styles import TOKEN

MAX_OPERATIONS = 10_000
MAX_TOOLS_CHARACTERS = 32 * 1024 * 1024
MAX_DESCRIPTION = 4000
PROGRESS_EVERY = 500
_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")
_NOT_READ = "Operations under x-ms-paths are not read. Move it to `paths`."
_OTHER_METHODS = ("connect", "x-amazon-apigateway-any-method")
_MAX_LISTED = 20

Progress = Callable[[str], None]
"""Takes a sentence on how far a long import has come."""


class _Operation(NamedTuple):
    method: str
    path: str
    item: Json
    fields: Any
    problem: str = ""


def tools_of(document: Document, progress: Progress | None = None) -> list[Json]:
    operations = list(_operations(document))
    if not operations:
        raise Invalid("The document's `paths` hold no operations. Check that it is complete.")
    reader, tools, size = _Reader(document), [], 0
    for name, operation in zip(_names(operations), operations, strict=True):
        tools.append(reader.tool(name, operation))
        if (size := size + len(dumps(tools[-1]))) > MAX_TOOLS_CHARACTERS:
            limit = MAX_TOOLS_CHARACTERS >> 20
            raise Invalid(f"Spelled out, the document's tools pass the limit of {limit} MiB. Split it into several.")
        if progress and len(tools) % PROGRESS_EVERY == 0:
            progress(f"Read {len(tools):,} of {len(operations):,} operations.")
    if progress and len(tools) >= PROGRESS_EVERY:
        progress(f"Checking and storing {len(tools):,} tools.")
    return tools


def _operations(document: Document) -> Iterator[_Operation]:
    count = 0
    paths = [(path, given, "") for path, given in document.root["paths"].items() if not path.startswith("x-")]
    paths += [(path, given, _NOT_READ) for path, given in mapping(document.root.get("x-ms-paths")).items()]
    for path, given, problem in paths:
        try:
            item = document.resolved(given) | mapping(given)
            found = [
                _Operation(key.lower(), path, item, it, problem) for key, it in item.items() if key.lower() in _METHODS
            ]
            others = mapping(item.get("additionalOperations")) | {
                key.removeprefix("x-amazon-apigateway-"): it
                for key, it in item.items()
                if key.lower() in _OTHER_METHODS
            }
            found += [
                _Operation(prose(key, 20), path, item, it, "This method is not supported.")
                for key, it in others.items()
            ]
            if given is not None and not isinstance(given, dict):
                raise Skipped("It does not hold operations by their methods.")
        except Skipped as reason:
            found = [_Operation("", path, {}, {}, str(reason))]
        if (count := count + len(found)) > MAX_OPERATIONS:
            raise Invalid(f"The document has more than the limit of {MAX_OPERATIONS:,} operations. Split it.")
        yield from found


def _names(operations: list[_Operation]) -> list[str]:
    """The first holder of an `operationId` keeps it. Other names come from the method and path, not the position."""
    identifiers = [mapping(operation.fields).get("operationId") for operation in operations]
    wanted = [" ".join(prose(str(it), 150).split()) if isinstance(it, str | int) else "" for it in identifiers]
    reserved, taken = set(wanted), dict[str, None]()
    for name, operation in zip(wanted, operations, strict=True):
        if not name or name in taken:
            words = f"{name} {operation.method} {operation.path[:90].replace('{', ' by ')}"
            name = "_".join(re.findall(r"[A-Za-z0-9]+", words))[:240]
            while name in taken or name in reserved:
                name = f"{name[:240]}_{digest([name, operation.method, operation.path, name in taken])[:6]}"
        taken[name] = None
    return list(taken)


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document, self._schemas, root = document, Schemas(document), document.root
        schemes = mapping(mapping(root.get("components")).get("securitySchemes") or root.get("securityDefinitions"))
        self._keys: dict[str, Place] = {
            label: {"location": scheme["in"], "name": scheme["name"]}
            for label, given in list(schemes.items())[:100]
            if str((scheme := self._schemas.behind(given)).get("type")).lower() == "apikey"
            and scheme.get("in") in KEY_LOCATIONS
            and isinstance(scheme.get("name"), str)
            and TOKEN.fullmatch(scheme["name"])
        }
        self._key_places = {(place["location"], place["name"].lower()) for place in self._keys.values()}

    def tool(self, name: str, operation: _Operation) -> Json:
        try:
            return {"name": name, **self._definition(operation)}
        except Skipped as reason:
            label = f"{operation.method.upper()} {prose(operation.path, 200)}".strip()
            return {"name": name, ROUTE: {"skipped": f"{label}: {reason}"}}

    def _definition(self, operation: _Operation) -> Json:
        method, path, item, fields, problem = operation
        if problem or not isinstance(fields, dict):
            raise Skipped(problem or "The operation is not an object.")
        if method == "trace":
            raise Skipped("TRACE would echo the credentials.")
        # Some documents tell two operations on one path apart by a fragment, which is never sent.
        path = "/" + path.partition("#")[0].strip().removeprefix("/")
        if len(path) > 2000 or not path.isprintable() or {".", ".."} & {*path.lower().replace("%2e", ".").split("/")}:
            raise Skipped("The path is too long, holds a control character, or has `..` or `.` as a segment.")
        inputs = Inputs(self._document, self._schemas, self._key_places)
        schema = inputs.read(path, item, fields)
        tags = (re.sub(r"[^\w-]+", "-", str(tag)[:64]).strip("-") for tag in listed(fields.get("tags"))[:_MAX_LISTED])
        route: Route = {
            "method": method.upper(),
            "path": path,
            "server": self._document.server(fields, item),
            "tags": list(dict.fromkeys(filter(None, tags))),
            "accept": self._accept(fields),
            "parameters": inputs.places,
        }
        if inputs.body:
            route["body"] = inputs.body
        if key := self._api_key(fields):
            route["api_key"] = key
        reads = method in ("get", "head", "query")
        hints = {"readOnlyHint": True} if reads else {"readOnlyHint": False, "destructiveHint": method == "delete"}
        description = _description(fields, item) or f"{method.upper()} {path}"
        return {"description": description, "inputSchema": schema, "annotations": hints, ROUTE: route}

    def _accept(self, fields: Json) -> str:
        offered = listed(fields.get("produces", self._document.root.get("produces")))[:_MAX_LISTED]
        for status, response in mapping(fields.get("responses")).items():
            if status.startswith("2"):
                offered += list(mapping(self._schemas.behind(response).get("content")))[:_MAX_LISTED]
        kinds = [kind for kind in offered if isinstance(kind, str) and re.fullmatch(r"[ -~]{3,200}", kind)]
        return f"{next(filter(is_json, kinds), kinds[0] if kinds else 'application/json')}, */*;q=0.8"

    def _api_key(self, fields: Json) -> Place | None:
        """Of the keys that the operation takes, one in a header if there is one: a query ends up in logs."""
        choices = listed(fields.get("security") or self._document.root.get("security"))[:_MAX_LISTED]
        taken = [place for label, place in self._keys.items() if any(label in mapping(it) for it in choices)]
        return min(taken or self._keys.values(), key=lambda place: place["location"] != "header", default=None)


def _description(fields: Json, item: Json) -> str:
    summary, text = (prose(fields.get(name), MAX_DESCRIPTION) for name in ("summary", "description"))
    if text.lower().startswith(summary.lower().rstrip(".")):
        summary = ""
    parts = [summary, text] if summary or text else [prose(item.get("summary"), MAX_DESCRIPTION)]
    return "\n".join(filter(None, [*parts, "Deprecated." if is_true(fields.get("deprecated")) else ""]))

"""Reads an OpenAPI or Swagger document within limits, and finds the way around it. Nothing is ever fetched."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from registry.policy.errors import Invalid
from registry.policy.text.jsontext import MAX_DEPTH, Json, loads, storable
from registry.policy.text.yaml_text import InvalidYaml, load_yaml

MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
MAX_VALUES = 2_000_000
_ALIASED_VALUES = 100_000
_MAX_HOPS = 20
_EXPECTED = "Give an OpenAPI 3.0 or 3.1 or a Swagger 2.0 document, as JSON or YAML."


class Skipped(Exception):
    """Why one operation cannot be a tool. The others are not affected."""


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    """Documents often give one value where a list belongs."""
    return value if isinstance(value, list) else [] if value is None else [value]


def prose(value: Any, limit: int) -> str:
    return storable(value[: 2 * limit].strip(), limit) if isinstance(value, str) else ""


def is_true(value: Any) -> bool:
    return value is True or value in ("true", "yes")


def is_whole(server: str) -> bool:
    return server.lower().startswith(("http://", "https://")) and "{" not in server


@dataclass(frozen=True, eq=False)
class Document:
    root: Json

    @property
    def is_swagger(self) -> bool:
        return "openapi" not in self.root

    def resolved(self, node: Any) -> Json:
        """What a chain of `$ref` leads to."""
        for _ in range(_MAX_HOPS):
            if not isinstance(reference := mapping(node).get("$ref"), str):
                return mapping(node)
            node = self._at(reference)
        raise Skipped(f"The reference {prose(reference, 200)!r} leads in a circle.")

    def _at(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise Skipped(f"It refers to {prose(reference, 200)!r}, and other files are never fetched. Bundle them.")
        node: Any = self.root
        for token in unquote(reference).split("/")[1:]:
            step = token.replace("~1", "/").replace("~0", "~")
            try:
                node = node[int(step) if isinstance(node, list) else step]
            except (LookupError, TypeError, ValueError):
                raise Skipped(f"It refers to {prose(reference, 200)!r}, which is not in the document.") from None
        return node

    def server(self, *levels: Json) -> str:
        """The first server of the first of `levels` that names one, or else of the document. It may be relative."""
        if self.is_swagger:
            base, host = prose(self.root.get("basePath"), 2000), prose(self.root.get("host"), 300)
            schemes = listed(self.root.get("schemes"))
            scheme = "https:" if "https" in schemes else "http:" if "http" in schemes else ""
            return f"{f'{scheme}//{host}' if host else ''}/{base.lstrip('/')}"
        first: Any = next((found[0] for level in (*levels, self.root) if (found := listed(level.get("servers")))), {})
        variables = mapping(mapping(first).get("variables"))
        url = prose(first.get("url") if isinstance(first, dict) else first, 2000)
        return re.sub(r"\{([^{}]*)\}", lambda it: str(mapping(variables.get(it[1])).get("default", it[0]))[:300], url)


def read_document(data: bytes) -> Document:
    if len(data) > MAX_DOCUMENT_BYTES:
        limit = MAX_DOCUMENT_BYTES >> 20
        raise Invalid(f"The document is larger than the limit of {limit} MiB. Split it into several upstreams.")
    root = _parsed(data)
    if root is None:
        raise Invalid(f"The document is empty. {_EXPECTED}")
    if not isinstance(root, dict) or not root.keys() & {"openapi", "swagger", "paths"}:
        raise Invalid(f"This is not an API description: it has no `openapi`, `swagger` or `paths`. {_EXPECTED}")
    if not root.keys() & {"openapi", "swagger"} and root.keys() & {"components", "servers"}:
        root["openapi"] = "3"
    if not (version := str(root.get("openapi", root.get("swagger", "2")))).strip().startswith(("2", "3")):
        raise Invalid(f"Version {prose(version, 20)!r} is not supported. {_EXPECTED}")
    if not mapping(root.get("paths")):
        raise Invalid("The document has no `paths`, so it offers nothing to call. Check that it is complete.")
    return Document(root)


def _parsed(data: bytes) -> Any:
    text = data.decode(json.detect_encoding(data), errors="replace").lstrip("\ufeff \t\r\n")
    if text.startswith("<"):
        raise Invalid(f"This is a web page or XML, not the document itself; look for its link there. {_EXPECTED}")
    as_json = ""
    if text.startswith(("{", "[")):
        try:
            return loads(data.decode(json.detect_encoding(data)))
        except json.JSONDecodeError as error:
            as_json = f"The document is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        except ValueError as error:
            if "nested" in str(error):
                raise Invalid(f"The document is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    # JSON with a trailing comma or a NaN is still YAML. Without aliases, each value takes at least a byte.
    try:
        limit = min(MAX_VALUES, len(data) + _ALIASED_VALUES)
        return load_yaml(data, max_bytes=MAX_DOCUMENT_BYTES, max_values=limit).root.value
    except InvalidYaml as error:
        raise Invalid(as_json or f"The document cannot be read at line {error.line}: {error.reason}") from None

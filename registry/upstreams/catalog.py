"""A saved `tools/list` as an upstream: it can be listed, previewed and linted, but not called."""

import json
from typing import Any

from registry.policy.errors import Invalid
from registry.policy.text.encodings import unicode_text
from registry.policy.text.jsontext import Json, loads
from registry.policy.text.yaml_text import unfenced
from registry.upstreams.net.wire import MAX_TOOLS, readable_tool
from registry.upstreams.protocol import OnProgress, Target, Unavailable

MAX_CATALOG_BYTES = 16 * 1024 * 1024
_EXPECTED = 'Save the answer to tools/list: {"tools": [...]}, the whole JSON-RPC reply, or the array alone.'


def read_catalog(data: bytes) -> list[Any]:
    """The entries of a saved catalog as they were written, malformed ones included."""
    if len(data) > MAX_CATALOG_BYTES:
        raise Invalid(f"The catalog is larger than the limit of {MAX_CATALOG_BYTES >> 20} MiB. Split it into several.")
    text = unfenced(unicode_text(data))
    if not text.strip():
        raise Invalid(f"The catalog is empty. {_EXPECTED}")
    try:
        return _tools_in(loads(text))
    except ValueError:
        return [readable_tool(tool) for tool in _tools_in(_lenient(text))]


def _lenient(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Invalid(f"The catalog is not valid JSON at {place}: {error.msg}. {_EXPECTED}") from None
    except (ValueError, RecursionError):
        raise Invalid(f"The catalog is nested too deeply, or holds a number that is too long. {_EXPECTED}") from None


def _tools_in(document: Any) -> list[Any]:
    for key in ("result", "tools"):
        if isinstance(document, dict) and not (key == "result" and "tools" in document):
            document = document.get(key, document)
    if not isinstance(document, list):
        raise Invalid(f"The catalog holds no list of tools. {_EXPECTED}")
    if len(document) > MAX_TOOLS:
        raise Invalid(f"The catalog holds more than the limit of {MAX_TOOLS:,} tools. Split it into several.")
    return document


class CatalogConnection:
    """`Target.catalog` is the text of the catalog."""

    def __init__(self, target: Target) -> None:
        self._target = target

    async def list_tools(self) -> list[Any]:
        try:
            return read_catalog(self._target.catalog.encode(errors="backslashreplace"))
        except Invalid as error:
            message = f"Upstream {self._target.name!r} is a saved catalog that cannot be read."
            raise Unavailable(message, detail=str(error)) from None

    async def call_tool(
        self, name: str, arguments: Json, *, is_read: bool, on_progress: OnProgress | None, route: Json | None = None
    ) -> Json:
        raise Unavailable(
            f"Upstream {self._target.name!r} is a saved catalog, so its tools can be listed but not called.",
            detail="To call them, connect the server itself by its URL or command.",
        )

    async def aclose(self) -> None:
        """Nothing is held open."""

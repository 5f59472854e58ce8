"""How OpenAPI's parameter styles write a value."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote

from registry.policy.text.jsontext import dumps
from registry.policy.upstreams.openapi.route import Place

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}

Escape = Callable[[str], str]


class Unsendable(ValueError):
    """Arguments that fit the schema and still cannot be put into a request. The message tells a model what to do."""


def escaped(text: str) -> str:
    return quote(text, safe="", errors="replace")


def escape_for(place: Place) -> Escape:
    """Whatever a document allows, nothing that could end the value or begin another is sent as it is."""
    if not place.get("reserved"):
        return escaped
    return partial(quote, safe="/:@" if place["location"] == "path" else "/:@?[]!$'()*,", errors="replace")


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # JSON Schema takes 3.0 for an integer, and a server's parser does not.
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def single(value: Any, place: Place, escape: Escape) -> str:
    """As one text, for a path or a header."""
    style, explode = place.get("style", "simple"), place.get("explode", False)
    if style == "json":
        return escape(dumps(value))
    if style == "matrix":
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs(value, place, escape))
    opening = "." if style == "label" else ""
    between = escape(_DELIMITERS[style]) if style in _DELIMITERS else opening if explode and opening else ","
    if isinstance(value, dict):
        joint = "=" if explode else between
        return opening + between.join(f"{escape(name)}{joint}{escape(as_text(it))}" for name, it in value.items())
    return opening + between.join(escape(as_text(it)) for it in (value if isinstance(value, list) else [value]))


def pairs(value: Any, place: Place, escape: Escape) -> list[tuple[str, str]]:
    """As names and values, for a query, a cookie or a form."""
    name, style = place["name"], place.get("style", "form")
    if style == "deepObject":
        return [(escape(key), escape(text)) for key, text in _deep(name, value)]
    if style != "json" and place.get("explode", True):
        if isinstance(value, dict):
            return [(escape(key), escape(as_text(it))) for key, given in value.items() for it in _several(given)]
        return [(escape(name), escape(as_text(it))) for it in _several(value)]
    plain: Place = {**place, "style": "simple"} if style == "matrix" else place
    return [(escape(name), single(value, plain, escape))]


def _several(value: Any) -> list[Any]:
    return [it for it in (value if isinstance(value, list) else [value]) if it is not None]


def _deep(name: str, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return [pair for key, member in members for pair in _deep(f"{name}[{key}]", member)]
    return [] if value is None else [(name, as_text(value))]

"""A call's arguments as the HTTP request that its pinned route describes."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from registry.policy.text.jsontext import Json
from registry.policy.upstreams.openapi.bodies import encode_body
from registry.policy.upstreams.openapi.route import Route
from registry.policy.upstreams.openapi.styles import PLACEHOLDER, Unsendable, escape_for, pairs, single

_BREAKS_A_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True)
class Request:
    """Everything is encoded as it goes on the wire, and header names are lower case."""

    method: str
    path: str
    query: list[str]
    cookies: list[str]
    headers: dict[str, str]
    body: bytes | None


def build_request(route: Route, arguments: Json, reserved: Collection[tuple[str, str]] = ()) -> Request:
    """`reserved` holds the location and lower-case name of what the admin's settings supply, which always wins."""
    template, _, fixed_query = route["path"].partition("?")
    in_path: dict[str, str] = {}
    written: dict[str, list[str]] = {"query": [], "cookie": []}
    headers = {"accept": route["accept"]}
    taken = {(it["location"], it["name"].lower()) for it in route["parameters"].values()} | {*reserved}
    taken |= {("query", pair.partition("=")[0].lower()) for pair in [*fixed_query.split("&"), "_method"]}
    for argument, place in route["parameters"].items():
        location, name, value = place["location"], place["name"], arguments.get(argument)
        if location == "path":
            in_path[name] = _segment(argument, single(value, place, escape_for(place)))
        elif value is None or (location, name.lower()) in reserved:
            continue
        elif location == "header":
            headers[name.lower()] = single(value, place, str)
            if _BREAKS_A_HEADER.search(headers[name.lower()]):
                raise Unsendable(f"`{argument}` is sent as a header, so it must be one line. Remove the line break.")
        else:
            for key, text in pairs(value, place, escape_for(place)):
                if unquote(key) != name and (location, unquote(key).lower()) in taken:
                    raise Unsendable(f"`{argument}` may not hold the key {unquote(key)!r}. Leave it out.")
                written[location].append(f"{key}={text}")
    path = _filled(template, in_path)
    if {".", ".."} & {*path.split("/")}:
        raise Unsendable("Together, the path's arguments make `.` or `..`. Give the real names or ids.")
    query = [_filled(fixed_query, in_path)] * bool(fixed_query) + written["query"]
    data = None
    if (body := route.get("body")) and (content := _body(route, arguments)):
        headers["content-type"], data = encode_body(body, content[0])
    return Request(route["method"], path, query, written["cookie"], headers, data)


def _segment(argument: str, text: str) -> str:
    # Encoding the dots would not do: many servers and proxies decode a path before they resolve `..` in it.
    if not text or {".", ".."} & {*re.split(r"[/\\]", unquote(text))}:
        raise Unsendable(f"`{argument}` is part of the address, so it cannot be empty, or hold `.` or `..` as a step.")
    if "" in text.removesuffix("/").split("/"):
        raise Unsendable(f"`{argument}` is part of the address, so it cannot begin with `/` or hold `//`.")
    return text


def _filled(template: str, values: dict[str, str]) -> str:
    pieces = PLACEHOLDER.split(template)
    return "".join(values[it] if at % 2 else quote(it, safe="/%:@!$&'()*+,;=") for at, it in enumerate(pieces))


def _body(route: Route, arguments: Json) -> list[Any]:
    """The body's value in a list, which is empty when there is none to send: null is a value."""
    if argument := route["body"].get("argument"):
        return [arguments[argument]] if argument in arguments else []
    fields = {name: value for name, value in arguments.items() if name not in route["parameters"]}
    return [fields] if fields or route["method"] in ("POST", "PUT", "PATCH") else []

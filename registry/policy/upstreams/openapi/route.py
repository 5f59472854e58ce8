"""How a tool maps to an HTTP request. It is pinned inside the tool's definition, and is never served."""

from collections.abc import Collection
from typing import Any, NotRequired, TypedDict

ROUTE = "toolweir/http"


class Place(TypedDict):
    """Where an argument, or an API key, goes in the request."""

    location: str
    name: str
    style: NotRequired[str]
    explode: NotRequired[bool]
    reserved: NotRequired[bool]
    """A path value keeps its slashes, and a query value the characters that cannot end it."""


class Body(TypedDict):
    media_type: str
    argument: NotRequired[str]
    """The argument that is the whole body. Without one, each argument that is not a parameter is a field of it."""
    files: NotRequired[list[str]]
    styles: NotRequired[dict[str, Place]]
    part_types: NotRequired[dict[str, str]]


class Route(TypedDict):
    method: str
    path: str
    server: str
    """As the document writes it, so perhaps relative. An upstream's `base_url` replaces it."""
    tags: list[str]
    accept: str
    parameters: dict[str, Place]
    body: NotRequired[Body]
    api_key: NotRequired[Place]


def without_route(definition: Any) -> Any:
    """Only our own reading of a document may write a route: one in a server's list or a catalog is dropped."""
    if isinstance(definition, dict) and ROUTE in definition:
        return {name: value for name, value in definition.items() if name != ROUTE}
    return definition


def request_shape(definition: dict[str, Any]) -> dict[str, Any]:
    """The part of a route that decides what a call does."""
    shape = {name: value for name, value in definition.get(ROUTE, {}).items() if name not in ("tags", "server")}
    if places := shape.get("parameters"):
        # A request without it is still a good one, so a pin that lacks it is served until the change is accepted.
        shape["parameters"] = {name: {**place, "reserved": None} for name, place in places.items()}
    return shape


def with_slashes_in(route: dict[str, Any], arguments: Collection[str]) -> dict[str, Any]:
    """The route in which these arguments of the path may span segments."""
    places = route["parameters"]
    opened = {it: {**places[it], "reserved": True} for it in arguments if places.get(it, {}).get("location") == "path"}
    return {**route, "parameters": places | opened}


def first_server(definitions: list[Any]) -> str | None:
    """Where the first operation that can be called is sent."""
    return next((str(it[ROUTE]["server"]) for it in definitions if "server" in it.get(ROUTE, ())), None)


def skip_reason(definition: Any) -> str:
    return str(definition.get(ROUTE, {}).get("skipped", "")) if isinstance(definition, dict) else ""


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()

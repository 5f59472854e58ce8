"""JSON in and out, by the same rules as everywhere else in Toolweir."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime
from rest_framework.exceptions import UnsupportedMediaType
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from registry.policy.config.fields import Entry
from registry.policy.config.sections import parse
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json, dumps, loads


class JsonRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else dumps(data).encode()


class AlwaysJson(BaseContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return JsonRenderer(), JsonRenderer.media_type


@dataclass(frozen=True)
class Body:
    """What an operation takes: how the schema describes it, and how it is read."""

    schema: Any
    read: Callable[[Request], Any]


def checked(model: type[Entry]) -> Body:
    return Body(model, lambda request: parse(model, read_object(request)))


def read_bytes(request: Request) -> bytes:
    # `request.data` would skip the size limit, and take a chunked body for an empty one.
    data: bytes = request.body
    kind = request.content_type.partition(";")[0].strip().lower()
    if data and kind != "application/json" and not kind.endswith("+json"):
        raise UnsupportedMediaType(kind, "Send JSON, with the header `Content-Type: application/json`.")
    return data


def read_object(request: Request) -> Json:
    """No body counts as `{}`."""
    data = read_bytes(request)
    try:
        body = loads(data.decode(json.detect_encoding(data)).strip() or "{}")
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Invalid('The body must be a JSON object, such as {"name": "value"}.')
    return body


def in_utc(moment: datetime) -> datetime:
    """Raises ValueError for a time that a database could not hold or give back."""
    if not 1900 <= moment.year <= 9000:
        raise ValueError("Give a time between the years 1900 and 9000.")
    return moment.astimezone(UTC)


Moment = Annotated[AwareDatetime, AfterValidator(in_utc)]

"""Query parameters. Each filter carries its own description for the OpenAPI document."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict
from django_filters import Filter
from drf_spectacular.utils import OpenApiParameter

from console.api.framework.wire import in_utc
from registry.policy.errors import Invalid, did_you_mean
from registry.policy.text.jsontext import Json, storable

LARGEST_NUMBER = 10**18


class _Choice(forms.TypedChoiceField):
    def validate(self, value: str) -> None:
        forms.Field.validate(self, value)  # Whether it is required.
        known: list[str] = [name for name, _ in self.choices]  # type: ignore[misc, union-attr]
        if value and value not in known:
            hint = did_you_mean(value, known)
            raise ValidationError(f"{storable(value, 80)!r} is not one of {', '.join(known)}.{hint}")


class _Switch(_Choice):
    def to_python(self, value: str | None) -> str:
        word = (value or "").lower()
        return {"1": "true", "0": "false"}.get(word, word)


class _Time(forms.Field):
    def to_python(self, value: str | None) -> datetime | None:
        if not value:
            return None
        # An unescaped + in a query string arrives as a space.
        text = value.replace(" ", "+") if "T" in value else value
        try:
            moment = datetime.fromisoformat(text)
            return in_utc(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        except ValueError:
            raise ValidationError("Give a time such as 2026-03-01T09:30:00Z, or a date.") from None


def _filter(field: type[forms.Field], schema: Json, about: str, **options: Any) -> Filter:
    made = Filter(help_text=about, **options)
    made.field_class, made.schema = field, schema
    return made


def text(about: str = "", *, max_length: int = 2000, **options: Any) -> Filter:
    return _filter(forms.CharField, {"type": "string"}, about, max_length=max_length, strip=False, **options)


def search(about: str) -> Filter:
    return text(f"Words that must all occur in {about}.", max_length=200)


def choice(values: Iterable[object], about: str = "", **options: Any) -> Filter:
    names = [str(value) for value in values if value]
    return _filter(_Choice, {"type": "string", "enum": names}, about, choices=[(it, it) for it in names], **options)


def switch(about: str = "", **options: Any) -> Filter:
    choices = [("true", "true"), ("false", "false")]
    return _filter(_Switch, {"type": "boolean"}, about, choices=choices, coerce=lambda it: it == "true", **options)


def whole(about: str = "", *, least: int = 0, most: int = LARGEST_NUMBER, **options: Any) -> Filter:
    return _filter(forms.IntegerField, {"type": "integer"}, about, min_value=least, max_value=most, **options)


def number(about: str = "", **options: Any) -> Filter:
    return _filter(forms.FloatField, {"type": "number"}, about, **options)


def time(about: str = "", **options: Any) -> Filter:
    return _filter(_Time, {"type": "string", "format": "date-time"}, about, **options)


def read_query(query: QueryDict, filters: Mapping[str, Filter]) -> dict[str, Any]:
    """The value of each parameter that was given. A mistake is refused: ignoring it would widen the answer."""
    values, problems = {}, {}
    for name in query:
        if name not in filters:
            known = f" The parameters here are {', '.join(filters)}." if filters else " This address takes none."
            problems[storable(name, 80)] = f"Unknown parameter.{did_you_mean(name, filters) or known}"
        elif len(query.getlist(name)) > 1:
            problems[name] = "Give this once."
    for name, wanted in filters.items():
        try:
            if (value := wanted.field.clean(query.get(name))) not in (None, ""):
                values[name] = value
        except ValidationError as error:
            problems[name] = " ".join(error.messages)
    if problems:
        raise Invalid(fields=problems)
    return values


def described(filters: Mapping[str, Filter]) -> list[OpenApiParameter]:
    return [
        OpenApiParameter(name, one.schema, required=one.field.required, description=one.extra["help_text"])
        for name, one in filters.items()
    ]

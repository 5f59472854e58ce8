"""Serializer fields that several resources show."""

import json
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from registry.policy.config.fields import Entry
from registry.policy.text.jsontext import Json

Shape = serializers.Serializer[Any]
ModelShape = serializers.ModelSerializer[Any]
AnyField = serializers.Field[Any, Any, Any, Any]

_SCALARS: dict[str, type[AnyField]] = {
    "string": serializers.CharField,
    "integer": serializers.IntegerField,
    "number": serializers.FloatField,
    "boolean": serializers.BooleanField,
}


class StoredJson(serializers.JSONField):
    """A text column that holds JSON, shown as that JSON."""

    def to_representation(self, value: Any) -> Any:
        return json.loads(value) if value else None


def strings(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)


def described_as(schema: Any, **options: Any) -> AnyField:
    """Any JSON, which the OpenAPI document describes by this pydantic model or JSON Schema."""
    field: AnyField = extend_schema_field(schema)(type("Described", (serializers.JSONField,), {}))(**options)
    return field


def entry_fields(model: type[Entry], *, without: tuple[str, ...] = ()) -> dict[str, AnyField]:
    """A field for each of the model's, so that whatever the policy gains is shown and filtered."""
    properties = model.model_json_schema(ref_template="#/components/schemas/{model}")["properties"]
    return {name: _field(schema) for name, schema in properties.items() if name not in without}


def _field(schema: Json) -> AnyField:
    kinds = [kind for kind in schema.get("anyOf", [schema]) if kind != {"type": "null"}]
    kind, nullable = kinds[0] if len(kinds) == 1 else {}, {"type": "null"} in schema.get("anyOf", ())
    if "enum" in kind:
        return serializers.ChoiceField(kind["enum"], allow_null=nullable)
    if kind.get("type") in _SCALARS:
        return _SCALARS[kind["type"]](allow_null=nullable)
    if kind.get("items", {}).get("type") == "string":
        return strings(allow_null=nullable)
    return described_as(schema)

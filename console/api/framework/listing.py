"""Lists: the filters come from the fields that a resource shows, and pages follow a cursor."""

import inspect
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db.models import QuerySet
from django_filters import Filter
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.operations import Operation, named_by
from console.api.framework.shapes import AnyField, Shape, StoredJson
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json
from registry.services.access import Ability, Actor, Scope

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000

_PAGING = {
    "limit": filters.whole(f"Rows in a page: {DEFAULT_LIMIT} unless given.", least=1, most=MAX_LIMIT),
    "cursor": filters.text("Where the page starts. Follow `next` rather than set this."),
}
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "exact": operator.eq,
    "gte": operator.ge,
    "lte": operator.le,
    "lt": operator.lt,
    "has": operator.contains,
}


def listing(
    shape: type[Shape],
    *,
    ability: Ability = Ability.VIEW,
    key: str = "name",
    scope: Scope = Scope.INSTALLATION,
    columns: Mapping[str, str] | None = None,
    shown: Callable[[Actor, list[Any]], object] = lambda actor, rows: None,
    **own: Filter,
) -> Callable[[Callable[..., Iterable[Any]]], Operation]:
    """Decorates a function that gives a queryset, listed newest first, or dicts, listed in the order of `key`.

    The values of the `own` filters are passed to the function, which applies them itself. `columns` names what to
    filter by in place of a field's own column. `shown` is given the rows of a page before they are sent.
    """
    derived = {name: one for field in shape().fields.values() for name, one in _filters_of(field) if name not in own}
    for one in derived.values():
        one.field_name = (columns or {}).get(one.field_name, one.field_name)
    page_fields = {"results": shape(many=True), "next": serializers.URLField(allow_null=True)}
    page = type(shape.__name__.replace("Serializer", "PageSerializer"), (serializers.Serializer,), page_fields)

    def declare(source: Callable[..., Iterable[Any]]) -> Operation:
        def run(request: Request, actor: Actor, query: Json, **parts: Any) -> Json:
            limit, cursor = query.pop("limit", DEFAULT_LIMIT), query.pop("cursor", "")
            passed = {name: value for name, value in query.items() if name not in derived}
            offered = named_by(source, actor=actor, user=request.user, credential=request.auth, query=query)
            rows = source(**parts, **passed, **offered)
            wanted = [(derived[name], value) for name, value in query.items() if name in derived]
            found = list(
                _of_table(rows, wanted, cursor)[: limit + 1]
                if isinstance(rows, QuerySet)
                else islice(_of_dicts(rows, wanted, cursor, key), limit + 1)
            )
            shown(actor, found[:limit])
            if len(found) <= limit:
                return {"results": found, "next": None}
            last = found[limit - 1]
            cursor = last[key] if isinstance(last, dict) else last.pk
            return {"results": found[:limit], "next": address_with(request, cursor=cursor)}

        about = inspect.getdoc(source) or ""
        return Operation(source.__name__, about, ability, run, page, query={**derived, **own, **_PAGING}, scope=scope)

    return declare


def _filters_of(field: AnyField) -> Iterator[tuple[str, Filter]]:
    name, column = str(field.field_name), "__".join(field.source_attrs)
    match field:
        case serializers.ChoiceField():
            yield name, filters.choice(field.choices, field_name=column)
        case serializers.BooleanField():
            yield name, filters.switch(field_name=column)
        case serializers.CharField():
            yield name, filters.text(field_name=column)
        case serializers.IntegerField() | serializers.FloatField():
            kind = filters.number if isinstance(field, serializers.FloatField) else filters.whole
            for suffix, lookup in (("", "exact"), ("_min", "gte"), ("_max", "lte")):
                yield name + suffix, kind(field_name=column, lookup_expr=lookup)
        case serializers.DateTimeField():
            for suffix, lookup in (("", "exact"), ("_after", "gte"), ("_before", "lt")):
                yield name + suffix, filters.time(field_name=column, lookup_expr=lookup)
        case serializers.ListField():
            yield name, filters.text("One value that the list holds.", field_name=column, lookup_expr="has")
        case StoredJson():
            yield name, filters.text("Text that the compact JSON holds.", field_name=column, lookup_expr="icontains")


def _of_table(rows: QuerySet[Any], wanted: list[tuple[Filter, Any]], cursor: str) -> QuerySet[Any]:
    for one, value in wanted:
        rows = one.filter(rows, value)
    if cursor:
        if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
            raise Invalid(fields={"cursor": "This cursor is not from this list. Follow the `next` address."})
        rows = rows.filter(pk__lt=int(cursor))
    return rows.order_by("-pk")


def _of_dicts(rows: Iterable[Json], wanted: list[tuple[Filter, Any]], cursor: str, key: str) -> Iterator[Json]:
    for row in sorted(rows, key=operator.itemgetter(key)):
        if row[key] > cursor and all(_holds(row, one, value) for one, value in wanted):
            yield row


def _holds(row: Mapping[str, Any], one: Filter, value: Any) -> bool:
    shown = row[one.field_name]
    return shown is not None and _TESTS[one.lookup_expr](shown, value)


def address_with(request: Request, **changed: object) -> str:
    query = request.query_params.copy()
    for name, value in changed.items():
        query[name] = str(value)
    address = f"{request.path}?{query.urlencode()}"
    is_public = settings.IS_BEHIND_TLS or request.get_host() == urlsplit(settings.PUBLIC_URL).netloc
    return f"{settings.PUBLIC_ORIGIN}{address}" if is_public else request.build_absolute_uri(address)

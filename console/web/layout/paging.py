"""Pages of a list. The list is never counted, so a page of a million rows costs what a page of ten does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

_LAST_PAGE = 1_000_000


@dataclass(frozen=True)
class Page:
    rows: list[Any]
    number: int
    size: int
    has_next: bool

    @property
    def first(self) -> int:
        return (self.number - 1) * self.size + 1

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1


def whole_number(request: HttpRequest, name: str, default: int = 0) -> int:
    """A number from the address, or `default` when it is absent or is not one that a database can hold."""
    text = request.GET.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else default


def paginate(request: HttpRequest, rows: QuerySet[Any, Any] | Sequence[Any], size: int = 50) -> Page:
    number = min(max(whole_number(request, "page", 1), 1), _LAST_PAGE)
    found = list(rows[(number - 1) * size : number * size + 1])
    return Page(rows=found[:size], number=number, size=size, has_next=len(found) > size)

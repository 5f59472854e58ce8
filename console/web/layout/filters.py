"""Choices that several lists are filtered by."""

from datetime import UTC, date, datetime, timedelta

from django.http import HttpRequest
from django.utils import timezone

from registry.policy.errors import Invalid

PERIODS = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}
_HOURS = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}
_LONGEST_SEARCH = 200


def period_start(request: HttpRequest) -> datetime | None:
    hours = _HOURS.get(request.GET.get("period", ""))
    return timezone.now() - timedelta(hours=hours) if hours else None


def day_of(text: str) -> datetime:
    """Its start, in UTC."""
    try:
        if 1900 <= (day := date.fromisoformat(text)).year <= 9000:
            return datetime(day.year, day.month, day.day, tzinfo=UTC)
    except ValueError:
        pass
    raise Invalid("A date is written as 2026-03-01. Correct it and try again.")


def day_range(request: HttpRequest) -> tuple[datetime | None, datetime | None]:
    """The start of the day `from` and the end of the day `to`. The two may come in either order."""
    first, last = (day_of(text) if (text := request.GET.get(name)) else None for name in ("from", "to"))
    if first and last and first > last:
        first, last = last, first
    return first, last and last + timedelta(days=1)


def search_text(request: HttpRequest, name: str = "q") -> str:
    text = request.GET.get(name, "")
    if len(text) > _LONGEST_SEARCH:
        raise Invalid(f"A search takes up to {_LONGEST_SEARCH} characters. Shorten it.")
    return text


def is_filtered(request: HttpRequest) -> bool:
    return any(request.GET.values())

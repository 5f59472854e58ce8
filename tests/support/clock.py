from datetime import UTC, datetime

import pytest
from django.utils import timezone


class Clock:
    """Runs on from the moment that it was set to."""

    def set(self, *moment):
        self._offset = datetime(*moment, tzinfo=UTC) - datetime.now(UTC)

    def now(self, tz=UTC):
        return datetime.now(tz) + self._offset

    def __instancecheck__(self, value):
        return isinstance(value, datetime)


@pytest.fixture
def clock(monkeypatch):
    """Starts in the middle of an hour, so that no test meets the end of a window by chance."""
    made = Clock()
    made.set(2030, 1, 15, 10, 30)
    # Fields' defaults hold `timezone.now` itself, so the clock goes in underneath it.
    monkeypatch.setattr(timezone, "datetime", made)
    return made

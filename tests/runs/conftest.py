from datetime import timedelta

import pytest
from django.utils import timezone

from registry.services.identity.accounts import create_api_token
from tests.support.policy import OPERATOR, key_for, person, publish, put
from tests.support.runs import Caller


@pytest.fixture
def boss(server, published):
    """An orchestrator of the role `lead`."""
    return Caller(server.url, key_for("lead", "boss", orchestrator=True))


@pytest.fixture
def reviewer(server):
    return Caller(server.url, create_api_token(actor=OPERATOR, user=person("reviewer", "sample-reviewer")))


@pytest.fixture
def under(boss):
    """Starts a run under a profile with these fields."""

    def start(**fields):
        put("profiles", "careful", **fields)
        publish()
        return boss.start(profile="careful")

    return start


@pytest.fixture
def later(monkeypatch):
    """`later(seconds)` moves the clock on."""
    real, offset = timezone.now, [timedelta()]
    monkeypatch.setattr(timezone, "now", lambda: real() + offset[0])

    def move(seconds):
        offset[0] += timedelta(seconds=seconds)

    return move

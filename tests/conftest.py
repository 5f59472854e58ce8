import pytest

from tests.support.upstream import FakeUpstream


@pytest.fixture
def upstream():
    with FakeUpstream() as fake:
        yield fake


@pytest.fixture
def server(transactional_db):
    """The console, the API and /mcp, really served. See tests/support/server.py."""
    from tests.support.server import Server

    with Server() as running:
        yield running


@pytest.fixture
def published(transactional_db, upstream):
    """The fake upstream, live as `notes`, with the roles `reader` (*:read) and `lead` (everything)."""
    from tests.support.policy import connect, publish, put

    connect("notes", upstream)
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"])
    publish()
    return upstream

import pytest

from registry.services.identity.accounts import create_api_token
from tests.support.api import Api
from tests.support.policy import OPERATOR, add_catalog, person, publish, put
from tests.support.upstreams.fake import tool


def make_teams():
    put("roles", "reader", allow=["*:read"])
    put("roles", "refund-bot", includes=["reader"], allow=["billing:write"])
    put("roles", "helper", allow=["*"])
    put("teams", "payments", upstreams=["billing"], roles=["refund-bot"], budget={"cost": 200, "per": "month"})
    put("teams", "support", upstreams=["desk"], roles=["helper"])
    publish()


@pytest.fixture
def teams(db):
    """payments owns billing and refund-bot, and support owns desk and helper. wiki and reader are nobody's."""
    for name in ("billing", "desk", "wiki"):
        add_catalog(name, [tool("find", "read", id="string"), tool("change", "write", id="string")])
    make_teams()


@pytest.fixture
def member():
    """The REST API, as someone who has only these groups within teams."""

    def make(*memberships, group=None):
        user = person(group, teams=memberships)
        return Api(create_api_token(actor=OPERATOR, user=user), user)

    return make

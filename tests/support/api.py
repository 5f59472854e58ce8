"""The REST API, called as a person of any group."""

import json

import pytest
from django.test import Client

from registry.services.identity.accounts import create_api_token
from tests.support.policy import OPERATOR, add_catalog, person, publish, put
from tests.support.upstreams.fake import default_tools


class Api:
    """Each method checks the status (any 2xx unless `expect` is given) and returns the decoded body."""

    def __init__(self, token=None, user=None):
        self.token, self.user = token, user
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"} if token else {})

    def send(self, method, address, body=None, content_type="application/json"):
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body)
        url = address if address.startswith("http") else f"/api/v1/{address}"
        return self.client.generic(method.upper(), url, data, content_type=content_type)

    def __getattr__(self, method):
        def ask(address, body=None, expect=None):
            response = self.send(method, address, body)
            assert response.status_code == expect if expect else response.status_code < 300, response.content
            return response.json() if response.content else None

        return ask

    def column(self, address, field):
        return [row[field] for row in self.get(address)["results"]]


@pytest.fixture
def api_as(db):
    def make(group=None, *, token=None):
        user = person(group) if group else None
        return Api(create_api_token(actor=OPERATOR, user=user) if user else token, user)

    return make


@pytest.fixture
def api(api_as):
    return api_as("admin")


@pytest.fixture
def catalog(db):
    """The fake upstream's tools as the saved catalog `notes`, live with the roles `reader` and `lead`."""
    add_catalog("notes", default_tools())
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"])
    publish()

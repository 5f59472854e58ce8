import json
from urllib.parse import quote_plus

import pytest
from django.test import Client

USER = "urn:ietf:params:scim:schemas:core:2.0:User"
GROUP = "urn:ietf:params:scim:schemas:core:2.0:Group"
PATCH = "urn:ietf:params:scim:api:messages:2.0:PatchOp"


class Provider:
    """An identity provider's side of SCIM."""

    def __init__(self, token):
        self.token = token
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})

    def send(self, method, address, body=None, expect=None, content_type="application/scim+json; charset=utf-8"):
        data = body if isinstance(body, bytes) else json.dumps(body) if body else b""
        response = self.client.generic(method, f"/scim/v2/{address}", data, content_type=content_type)
        assert response.status_code == expect if expect else response.status_code < 300, response.content
        assert not response.content or response["Content-Type"] == "application/scim+json"
        return json.loads(response.content or "null")

    def user(self, name, /, expect=201, **more):
        return self.send("POST", "Users", {"schemas": [USER], "userName": name, **more}, expect)

    def group(self, name, *members, expect=201, **more):
        listed = [{"value": it["id"]} for it in members]
        return self.send("POST", "Groups", {"schemas": [GROUP], "displayName": name, "members": listed, **more}, expect)

    def address(self, resource):
        return resource["meta"]["location"].partition("/scim/v2/")[2]

    def patch(self, resource, *operations, expect=None):
        """The resource as it is afterwards."""
        self.send("PATCH", self.address(resource), {"schemas": [PATCH], "Operations": operations}, expect)
        return self.send("GET", self.address(resource))

    def find(self, kind, wanted):
        return [it["id"] for it in self.send("GET", f"{kind}?filter={quote_plus(wanted)}")["Resources"]]


@pytest.fixture
def provider(api):
    return Provider(api.post("scim-tokens/", {"label": "Sample provider"})["token"])


@pytest.fixture
def provider_with():
    return Provider

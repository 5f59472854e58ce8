import json

import pytest
from django.urls import reverse

from registry.models import Offer
from registry.policy.errors import Invalid
from registry.policy.tools.definitions import contract
from registry.policy.upstreams.openapi.document import read_document
from registry.policy.upstreams.openapi.tools import tools_of
from registry.selectors.releases.draft import draft_snapshot, unpublished
from registry.services.upstreams.sync import upload_document
from tests.support.clients import outcome_of
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.upstreams.http_api import FakeApi


def document(*parameters, **more):
    listed = [{"in": "query", "schema": {"type": "string"}, **it} for it in parameters]
    paths = {"/files/{path}": {"get": {"operationId": "read", "parameters": listed}}}
    return json.dumps({"openapi": "3.1.0", "paths": paths, **more}).encode()


def upload(data, **body):
    upload_document(actor=OPERATOR, name="api", data=data, body=body, create=True)


@pytest.fixture
def api(server, tmp_path):
    with FakeApi() as fake:
        path = tmp_path / "api.json"
        path.write_bytes(
            document({"name": "Sent<"}, {"name": "Sent>"}, {"name": "Sent"}, {"name": "at", "allowReserved": True})
        )
        connect("api", openapi=str(path), base_url=fake.document_url.rpartition("/")[0])
        put("roles", "reader", allow=["*:read"])
        publish()
        yield fake


def test_comparisons_are_told_apart_and_the_pinned_names_still_work(server, api):
    agent = server.client(key_for("reader"))
    parameters = agent.tools()[0]["inputSchema"]["properties"]
    assert (parameters["Sent_lt"]["description"], parameters["Sent_gt"]["description"]) == (
        "Sent as `Sent<`.",
        "Sent as `Sent>`.",
    )
    agent.call("api_read", path="a", Sent_lt="1", Sent_gt="2")
    agent.call("api_read", path="a", Sent_query="2")
    assert [it.target.partition("?")[2] for it in api.received] == ["Sent%3C=1&Sent%3E=2", "Sent%3E=2"]


def test_slashes_are_kept_only_where_the_document_or_an_admin_says_so(server, api, client):
    agent = server.client(key_for("reader"))
    agent.call("api_read", path="plans/june.md", at="a/b:c&d")
    put("tools", "api/read", parameters={"path": {"multi_segment": True}})
    assert "may now hold slashes" in " ".join(unpublished().widenings)
    client.force_login(person("admin"))
    assert "path may span segments" in client.get(reverse("tool", kwargs={"key": "api/read"})).text
    publish()
    agent.call("api_read", path="plans/june?.md")
    for escape in ("../a", "a/../../b", "/a", "a//b"):
        assert outcome_of(agent.call("api_read", path=escape)) == "invalid_arguments"
    assert [it.target.partition("/files/")[2] for it in api.received] == [
        "plans%2Fjune.md?at=a/b:c%26d",
        "plans/june%3F.md",
    ]


def test_a_pin_without_allow_reserved_is_not_suspended():
    was, now = (tools_of(read_document(document({"name": "at", "allowReserved": it})))[0] for it in (False, True))
    assert was != now
    assert contract(was) == contract(now)


def test_an_api_key_with_no_place_is_refused_at_once(db):
    with pytest.raises(Invalid, match="where an API key goes"):
        upload(document(), base_url="https://api.example.com", auth={"api_key": "sample-key-1"})
    assert not draft_snapshot().upstreams


def test_every_operation_is_imported_or_set_aside(db):
    item = {"query": {"operationId": "find"}, "additionalOperations": {"COPY": {"operationId": "copy"}}}
    upload(document(paths={"/a": item}, **{"x-ms-paths": {"/a?paid": {"post": {"operationId": "paid"}}}}))
    assert {key: tool.effect for key, tool in draft_snapshot().tools.items()} == {"api/find": "read"}
    assert set(Offer.objects.exclude(problem="").values_list("key", flat=True)) == {"api/copy", "api/paid"}

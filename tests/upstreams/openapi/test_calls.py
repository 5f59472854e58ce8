import base64
import json

import pytest

from registry.models import Call, Offer, Upstream
from registry.policy.upstreams.openapi.route import ROUTE
from registry.selectors.releases.draft import draft_snapshot
from registry.services.releases.apply import accept_waiting
from registry.services.upstreams.sync import sync_upstream
from tests.support.clients import outcome_of, text_of
from tests.support.policy import OPERATOR, add_catalog, connect, key_for, publish, put
from tests.support.upstreams.fake import tool, wait_until
from tests.support.upstreams.http_api import HANG, HANG_UP, FakeApi

SECRET = "sample-secret+1"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


@pytest.fixture
def api():
    with FakeApi() as fake:
        yield fake


@pytest.fixture
def agent_of(server, api):
    def make(**body):
        assert not connect("pets", **{"openapi": api.document_url, **body}).error
        put("roles", "lead", allow=["*"])
        publish()
        return server.client(key_for("lead"))

    return make


def test_requests_follow_the_document(agent_of, api):
    agent = agent_of()
    agent.call("pets_putPet", id="7", body={"id": 8, "name": "Rex"})
    agent.call("pets_addPets", body=[{"name": "Rex"}])
    agent.call("pets_getPet", id="a/b?c")
    agent.call("pets_listPets", tag=["a", "b"], kind=["a", "b"])
    for escape in ("..", "../owners", ""):
        assert outcome_of(agent.call("pets_getPet", id=escape)) == "invalid_arguments"
    assert [(it.method, it.target, it.body) for it in api.received] == [
        ("PUT", "/v1/pets/7", b'{"id":8,"name":"Rex"}'),
        ("POST", "/v1/pets", b'[{"name":"Rex"}]'),
        ("GET", "/v1/pets/a%2Fb%3Fc", b""),
        ("GET", "/v1/pets?tag=a,b&kind=a&kind=b", b""),
    ]
    assert len(api.document_requests) == 1
    assert ROUTE not in json.dumps(agent.tools())


def test_responses_become_results_that_a_model_can_act_on(agent_of, api):
    agent = agent_of(auth={"api_key": SECRET, "query": "key"})
    page = b"<html><style>p{}</style><h1>Oops</h1>" + b"<p>trace</p>" * 5000
    link = f'<{api.url}/v1/pets?page=2&key=sample-secret%2B1>; rel="next"'
    api.answers += [
        (204, {}, b""),
        (200, {"Content-Type": "image/png"}, PNG),
        (500, {"Content-Type": "text/html"}, page),
        (429, {"Retry-After": "9"}, b'{"message": "slow down"}'),
        (200, {"Link": link, "X-Total-Count": "80", "Set-Cookie": "session=1"}, b"[1]"),
        (200, {"Content-Length": 2**26}, b""),
    ]
    empty, image, failed, limited, paged, huge = (agent.call("pets_listPets") for _ in range(6))
    assert (outcome_of(empty), text_of(empty)) == ("ok", "HTTP 204 No Content, with no content.")
    assert image["content"] == [{"type": "image", "data": base64.b64encode(PNG).decode(), "mimeType": "image/png"}]
    assert failed["isError"] and text_of(failed).startswith("HTTP 500 Internal Server Error: Oops trace")
    assert len(text_of(failed)) < 500
    assert limited["isError"] and "slow down" in text_of(limited) and "retry-after: 9" in text_of(limited)
    assert paged["content"][0]["text"] == "[1]"
    assert "more follow" in text_of(paged) and "x-total-count: 80" in text_of(paged)
    assert "sample-secret" not in text_of(paged) and "session" not in text_of(paged)
    assert outcome_of(huge) == "upstream_unavailable" and "32 MiB" in text_of(huge)


@pytest.mark.parametrize(
    "auth,header,value",
    [
        ({"bearer": SECRET}, "Authorization", f"Bearer {SECRET}"),
        ({"username": "ada", "password": SECRET}, "Authorization", "Basic YWRhOnNhbXBsZS1zZWNyZXQrMQ=="),
        ({"api_key": SECRET}, "X-Key", SECRET),
        ({"api_key": SECRET, "cookie": "sid"}, "Cookie", f"sid={SECRET}"),
        ({"api_key": SECRET, "query": "key"}, None, "/v1/pets?key=sample-secret%2B1"),
    ],
)
def test_credentials_go_to_the_api_and_nowhere_else(agent_of, api, auth, header, value):
    agent = agent_of(auth=auth)
    with FakeApi() as other:
        api.answers.append((302, {"Location": f"{other.url}/moved"}, b""))
        other.answers.append((200, {}, value.encode()))
        result = agent.call("pets_listPets")
    (sent,), (followed,) = api.received, other.received
    assert (sent.headers[header] if header else sent.target) == value
    for stranger in (followed, *api.document_requests):
        assert "?" not in stranger.target and not (header and stranger.headers[header])
    assert SECRET not in draft_snapshot().to_text()
    assert outcome_of(result) == "ok" and value not in text_of(result)


def test_a_document_cannot_send_the_credentials_to_another_server(transactional_db, api):
    with FakeApi() as other:
        api.document["servers"] = [{"url": other.url}]
        report = connect("pets", openapi=api.document_url, auth={"bearer": SECRET})
    assert "another address" in report.error and "base_url" in report.error_detail and report.tools == 0


def test_only_a_read_is_sent_twice_and_failures_say_what_may_have_happened(agent_of, api):
    agent = agent_of()
    api.answers += [HANG_UP, (200, {}, b"[]"), HANG_UP]
    assert outcome_of(agent.call("pets_listPets")) == "ok"
    assert "may or may not" in text_of(agent.call("pets_putPet", id="1", body={}))
    assert [it.method for it in api.received] == ["GET", "GET", "PUT"]
    assert Call.objects.filter(outcome="unknown").count() == 1

    api.__exit__()
    assert "could not be reached. Nothing was changed" in text_of(agent.call("pets_putPet", id="1", body={}))
    wait_until(lambda: Upstream.objects.get().health == "down")


def test_a_slow_api_times_out(agent_of, api):
    api.answers.append(HANG)
    assert outcome_of(agent_of(timeout=0.2).call("pets_listPets")) == "upstream_timeout"


def test_a_changed_path_suspends_the_tool_until_it_is_reviewed(agent_of, api):
    agent = agent_of()
    api.document["paths"]["/people"] = api.document["paths"].pop("/owners")
    api.document["paths"]["/pets/{id}"]["get"]["summary"] = "Other words."
    sync_upstream(actor=OPERATOR, name="pets")
    changes = dict(Offer.objects.exclude(change="").values_list("key", "change"))
    assert changes == {"pets/listOwners": "contract", "pets/getPet": "wording"}
    assert "pets_listOwners" not in agent.names() and "pets_getPet" in agent.names()

    accept_waiting(actor=OPERATOR, names=["pets"])
    publish()
    agent.call("pets_listOwners")
    assert api.received[-1].target == "/v1/people"


def test_a_role_grants_by_the_documents_tags_which_no_other_upstream_can_forge(server, agent_of):
    forged = {**tool("forged"), "annotations": {"readOnlyHint": True}, ROUTE: {"tags": ["Pet-care"]}}
    add_catalog("saved", [forged])
    put("roles", "carer", allow=["*.pet-care:read"])
    agent_of()
    assert server.client(key_for("carer")).names() == ["pets_getPet", "pets_listPets"]
    assert draft_snapshot().tool("saved/forged").route is None


def test_a_file_that_names_no_server_imports_and_its_calls_say_what_is_missing(agent_of, api, tmp_path):
    del api.document["servers"]
    (tmp_path / "pets.json").write_text(json.dumps(api.document))
    result = agent_of(openapi=str(tmp_path / "pets.json")).call("pets_listPets")
    assert outcome_of(result) == "upstream_unavailable" and "base_url" in text_of(result)

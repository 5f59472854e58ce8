"""A client that is known by its metadata document, which a local server gives over TLS."""

import json

import pytest

from tests.support.oauth import OAuthClient
from tests.support.outside.certificates import self_signed
from tests.support.pages import words
from tests.support.policy import person
from tests.support.upstreams.fake import FakeUpstream


@pytest.fixture
def host(published, monkeypatch, tmp_path):
    certificate, serving = self_signed(tmp_path)
    monkeypatch.setenv("TOOLWEIR_CA_FILE", str(certificate))
    with FakeUpstream() as it:
        it._server.socket = serving.wrap_socket(it._server.socket, server_side=True)
        it.client_id = f"https://localhost:{it.port}/client.json"
        it.document = {"client_id": it.client_id, "client_name": "IDE", "redirect_uris": ["http://127.0.0.1/callback"]}
        it.intercept = lambda request: (200, {"Content-Type": "application/json"}, json.dumps(it.document).encode())
        yield it


def client_of(server, client_id):
    return OAuthClient(server, person(None, roles=["reader"]), client_id=client_id)


def test_a_client_that_prefers_what_we_lack_signs_in_with_what_we_have(server, host):
    host.document |= {
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["private_key_jwt", "none"],
        "grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
        "redirect_uris": ["sample-ide://back", *host.document["redirect_uris"]],
    }
    client = client_of(server, host.client_id)
    assert "described by localhost" in words(client.browser.get(client.address()))
    assert client.works(client.refresh(client.tokens("reader")))
    assert len(host.headers) == 1


@pytest.mark.parametrize(
    ("changes", "answer", "said"),
    [
        ({"client_id": "https://other.example/client.json"}, None, "that of another client"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, None, "must allow the token_endpoint_auth_method none"),
        ({"redirect_uris": ["sample-ide://back"]}, None, "None of its redirect_uris"),
        ({"logo_uri": "x" * 300_000}, None, "more than 256 KiB"),
        ({}, (302, {"Location": "/elsewhere.json"}), "answered HTTP 302"),
    ],
)
def test_the_person_is_told_why_a_document_cannot_be_used(server, host, changes, answer, said):
    host.document |= changes
    if answer:
        host.intercept = lambda request: answer
    client = client_of(server, host.client_id)
    page = client.browser.get(client.address())
    assert page.status_code == 400 and said in words(page) and len(host.headers) == 1


def test_no_document_is_taken_from_a_forbidden_address_or_under_a_wrong_certificate(server, host, settings):
    by_number = client_of(server, host.client_id.replace("localhost", "127.0.0.1"))
    assert "could not be reached securely" in words(by_number.browser.get(by_number.address()))
    settings.LISTENS_ON_LOOPBACK = False
    client = client_of(server, host.client_id)
    assert "may not connect to" in words(client.browser.get(client.address())) and not host.headers

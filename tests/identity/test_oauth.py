import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata
from oauth2_provider.models import AccessToken, Application, RefreshToken

from registry.encryption import token_hash
from registry.models import Agent, Approval, Call, Run
from registry.services.identity.consents import forget_unused_clients
from tests.support.clients import at_once, outcome_of
from tests.support.oauth import REDIRECT, OAuthClient, query_of
from tests.support.outside.receivers import Receiver
from tests.support.pages import MARKUP, elements, words
from tests.support.policy import PASSWORD, key_for, person, publish, put


@pytest.fixture
def kim(published):
    put("scenes", "echoing", tools=["notes/echo"])
    publish()
    return person(None, "sample-kim", roles=["reader"])


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def test_the_official_client_signs_in_from_the_url_alone(server, kim, page):
    opened, answered, url = Future(), Future(), f"{server.mcp_url}/echoing"

    async def use(redirect):
        async def open_browser(address):
            opened.set_result(address)

        async def wait_for_code():
            return AuthorizationCodeResult(**await asyncio.wrap_future(answered))

        metadata = OAuthClientMetadata(client_name="Sample IDE", redirect_uris=[redirect])
        auth = OAuthClientProvider(url, metadata, Memory(), open_browser, wait_for_code)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            tools = (await client.list_tools()).tools
            return [tool.name for tool in tools], (await client.call_tool("notes_echo", {"text": "hi"})).content[0].text

    with Receiver() as landing, ThreadPoolExecutor(1) as thread:
        result = thread.submit(asyncio.run, use(landing.url))
        try:
            page.goto(opened.result(120))
            page.get_by_label("User name").fill("sample-kim")
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click()
            shown = page.locator("main:has(.consent)").inner_text()
            assert "Sample IDE" in shown and "reader" in shown and "echoing" in shown and "lead" not in shown
            page.get_by_role("button", name="Allow").click()
            page.wait_for_url(f"{landing.url}?*")
            answered.set_result(query_of(page.url))
        finally:
            answered.cancel()
        assert result.result(120) == (["notes_echo"], "hi")
    assert Call.objects.get().session.person == "sample-kim"


def test_only_the_safe_parts_of_oauth_are_offered(server, kim):
    client = OAuthClient(server, kim)
    offered = client.http.get("/.well-known/oauth-authorization-server").json()
    assert (offered["issuer"], offered["code_challenge_methods_supported"]) == (server.url, ["S256"])
    assert (offered["grant_types_supported"], offered["response_types_supported"]) == (
        ["authorization_code", "refresh_token"],
        ["code"],
    )
    for changes in (
        {"code_challenge_method": "plain"},
        {"code_challenge_method": ""},
        {"code_challenge": ""},
        {"response_type": "token"},
    ):
        answer = client.allow("reader", **changes)["Location"]
        assert "error" in query_of(answer) and "code" not in query_of(answer) and "access_token" not in answer
    for grant in ("password", "client_credentials", "urn:ietf:params:oauth:grant-type:device_code"):
        assert (
            client.exchange("x", grant_type=grant, username="sample-kim", password=PASSWORD)["error"]
            == "unsupported_grant_type"
        )
        assert (
            client.http.post("/oauth/register/", json={"grant_types": [grant], "redirect_uris": [REDIRECT]}).status_code
            == 400
        )
    for body in (
        b"{",
        b"[]",
        b'{"client_name": "a\\u0000"}',
        b'{"redirect_uris": ["javascript:alert(1)"]}',
        b" " * 20_000,
    ):
        assert client.http.post("/oauth/register/", content=body).status_code == 400
    assert not Agent.objects.exists()


def test_a_token_for_another_audience_is_refused(server, kim):
    client = OAuthClient(server, kim)
    for other in ("https://other.example/mcp", f"{server.url}/api/v1/", f"{server.mcp_url}/absent"):
        assert query_of(client.allow("reader", resource=other)["Location"])["error"] == "invalid_target"
    assert client.exchange(client.code("reader"), resource="https://other.example/mcp")["error"] == "invalid_target"
    for resource in (["https://other.example/mcp"], []):
        tokens = client.tokens("reader")
        AccessToken.objects.filter(token_checksum=token_hash(tokens["access_token"])).update(resource=resource)
        assert not client.works(tokens)
    tokens = client.tokens("reader", resource="")
    assert client.works(tokens)
    assert (
        client.http.get("/api/v1/me/", headers={"Authorization": f"Bearer {tokens['access_token']}"}).status_code == 401
    )
    assert client.agent(client.tokens("reader", resource=f"{server.mcp_url}/echoing")).names() == ["notes_echo"]


@pytest.mark.both_databases
def test_a_code_works_once_with_its_verifier_and_its_redirect(server, kim):
    client = OAuthClient(server, kim)
    assert "other.example" not in client.allow("reader", redirect_uri="https://other.example/callback").url
    refused = client.browser.get(client.address(redirect_uri="https://other.example/callback"))
    assert refused.status_code == 400 and not Agent.objects.exists()
    code = client.code("reader")
    assert "error" in client.exchange(code, code_verifier="x" * 50)
    assert "error" in client.exchange(code, redirect_uri=f"{REDIRECT}/other")
    assert sum("access_token" in it for it in at_once(6, lambda _: client.exchange(code))) == 1
    assert client.exchange(code)["error"] == "invalid_grant"
    insecure = OAuthClient(server, kim, redirect_uris=["http://other.example/callback"])
    assert insecure.browser.get(insecure.address(redirect_uri="http://other.example/callback")).status_code == 400


def test_refresh_tokens_rotate_and_a_reused_one_ends_the_family(server, kim):
    client = OAuthClient(server, kim)
    first = client.tokens("reader")
    second = client.refresh(first)
    assert client.works(second) and second["refresh_token"] != first["refresh_token"]
    assert second["access_token"] not in str(list(AccessToken.objects.values()))
    RefreshToken.objects.exclude(revoked=None).update(revoked=timezone.now() - timedelta(seconds=61))
    assert client.refresh(first)["error"] == "invalid_grant"
    assert not client.works(second) and client.refresh(second)["error"] == "invalid_grant"

    fourth = client.tokens("reader")
    assert client.works(fourth)
    client.http.post("/oauth/revoke/", data={"client_id": client.id, "token": fourth["refresh_token"]})
    assert not client.works(fourth)


def test_a_refresh_may_name_further_scopes_and_gains_nothing_by_them(server, kim):
    client = OAuthClient(server, kim)
    first = client.tokens("reader")
    listed = server.client(first["access_token"]).names()
    second = client.refresh(first, scope="mcp offline_access admin")
    assert server.client(second["access_token"]).names() == listed


@pytest.mark.both_databases
def test_windows_that_race_with_one_refresh_token_all_get_the_same_working_pair(server, kim):
    client = OAuthClient(server, kim)
    first = client.tokens("reader")
    answers = [*at_once(6, lambda _: client.refresh(first)), client.refresh(first)]
    assert len({(it["access_token"], it["refresh_token"], it["scope"]) for it in answers}) == 1
    assert client.works(answers[0])
    third = client.refresh(answers[-1])
    assert client.works(third)
    assert client.refresh(first)["error"] == "invalid_grant" and not client.works(third)

    signed_out = client.tokens("reader")
    client.http.post(
        "/oauth/revoke/", data={"client_id": client.id, "token": client.refresh(signed_out)["refresh_token"]}
    )
    assert client.refresh(signed_out)["error"] == "invalid_grant"
    stolen = client.tokens("reader")
    client.refresh(stolen)
    assert OAuthClient(server, kim).refresh(stolen)["error"] == "invalid_grant"


def test_registering_keeps_what_can_be_used_and_answers_in_full(server, kim):
    def register(**metadata):
        return httpx2.post(f"{server.url}/oauth/register/", json=metadata, timeout=60, trust_env=False).json()

    uris = ["sample-ide://back", REDIRECT, "javascript:alert(1)", f"{REDIRECT} https://other.example/", 7]
    method = {"token_endpoint_auth_method": "client_secret_post"}
    made = register(redirect_uris=uris, grant_types=None, client_name="n" * 400, **method)
    assert (made["redirect_uris"], made["client_secret_expires_at"]) == ([REDIRECT], 0)
    assert method.items() <= made.items() and made["client_id_issued_at"] > 0
    client = OAuthClient(server, kim, client_id=made["client_id"])
    assert client.works(client.exchange(client.code("reader"), client_secret=made["client_secret"]))
    assert register(redirect_uris=uris[:1])["error"] == "invalid_redirect_uri"
    either = {"token_endpoint_auth_method": "private_key_jwt", "token_endpoint_auth_methods_supported": ["none"]}
    assert register(redirect_uris=uris, **either)["token_endpoint_auth_method"] == "none"


def test_a_person_gives_only_roles_that_they_hold_and_for_as_long_as_they_do(server, kim, api):
    client = OAuthClient(server, kim, client_name=MARKUP)
    shown = client.browser.get(client.address())
    assert "onerror" in words(shown) and not elements(shown, "img")
    assert client.allow("lead").status_code == 403
    assert query_of(client.browser.post(client.address(), {"role": "reader"})["Location"])["error"] == "access_denied"
    api.patch("users/sample-kim/", {"roles": ["reader", "lead"]})
    reading = client.tokens("reader")
    leading = client.tokens("lead")
    assert not client.works(reading) and "notes_write_note" in client.agent(leading).names()
    api.patch("users/sample-kim/", {"roles": ["reader"]})
    assert not client.works(leading) and "error" in client.refresh(leading)


def test_registering_again_resets_no_budget(server, kim):
    put("roles", "reader", budget={"calls": 3, "per": "month"})
    publish()
    clients = [OAuthClient(server, kim) for _ in range(3)]
    agents = [client.agent(client.tokens("reader")) for client in clients]
    assert at_once(9, lambda n: outcome_of(agents[n % 3].call("notes_echo", text=str(n)))).count("ok") == 3
    other = OAuthClient(server, person(None, roles=["reader"]))
    assert outcome_of(other.agent(other.tokens("reader")).call("notes_echo")) == "ok"


def test_clients_that_nobody_authorised_are_forgotten(server, kim):
    used, _ = OAuthClient(server, kim), OAuthClient(server, kim)
    tokens = used.tokens("reader")
    Application.objects.update(created=timezone.now() - timedelta(days=8))
    forget_unused_clients()
    assert [it.client_id for it in Application.objects.all()] == [used.id] and used.works(tokens)


def test_deactivating_ends_everything_at_once_and_for_good(server, kim, api, api_as):
    api.patch("users/sample-kim/", {"roles": ["lead"]})
    client, key = OAuthClient(server, kim), key_for("lead", username="sample-kim", orchestrator=True)
    tokens, run = client.tokens("lead"), api_as(token=key).post("runs/", {"name": "sample"})
    assert outcome_of(client.agent(tokens).call("notes_delete_note", id=1)) == "approval_pending"
    callers = [server.client(it) for it in (key, run["token"], tokens["access_token"])]
    assert all(caller.names() for caller in callers)
    for active in (False, True):
        api.patch("users/sample-kim/", {"active": active})
        assert [caller.post("tools/list").status_code for caller in callers] == [401] * 3
        assert "error" in client.refresh(tokens) and client.browser.get("/me/").status_code == 302
    assert (Approval.objects.get().status, Run.objects.get().status) == ("cancelled", "stopped")


def test_my_page_shows_and_ends_only_what_is_mine(server, kim):
    mine, theirs = OAuthClient(server, kim), OAuthClient(server, person(None, "sample-lee", roles=["lead"]))
    tokens = mine.tokens("reader")
    mine.agent(tokens).call("notes_echo", text="my own words")
    theirs.agent(theirs.tokens("lead")).call("notes_delete_note", id=1)
    own, other = Call.objects.order_by("pk")
    page = mine.browser.get("/", follow=True)
    assert "sample-kim in Sample client" in words(page) and "sample-lee" not in page.text and "/tools/" not in page.text
    assert "notes_delete_note" in words(theirs.browser.get("/me/")) and "notes_delete_note" not in page.text
    assert "my own words" in words(mine.browser.get(f"/me/sessions/{own.session_id}/"))
    for url in (f"/me/sessions/{other.session_id}/", f"/me/sessions/{own.session_id}/?call={other.pk}"):
        assert mine.browser.get(url).status_code == 404
    assert mine.browser.post(f"/me/agents/{other.agent_id}/revoke/").status_code == 404
    mine.browser.post(f"/me/agents/{own.agent_id}/revoke/")
    assert not mine.works(tokens)

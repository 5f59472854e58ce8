"""Connecting a server that wants OAuth, from its URL alone."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import Client

from registry.models import Agent, AuditEntry, ClientRegistration, PersonalConnection, SharedConnection, Upstream
from registry.policy.http import Challenge
from registry.services.identity.agents import revoke_agent
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.command import toolweir
from tests.support.oauth import query_of
from tests.support.pages import MARKUP, elements, fields, signed_in, submit, words
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.upstreams.fake import FakeUpstream, wait_until
from tests.support.upstreams.protected import Protected

ADD, SHARED, OWN = "/upstreams/-/add/", "/upstreams/notes/connection/", "/me/connections/notes/"
SECRET = "sample-client-secret-0123"


@pytest.fixture
def protected(transactional_db, upstream):
    with Protected(upstream) as it:
        yield it


@pytest.fixture
def admin(transactional_db):
    return signed_in("admin", "sample-admin")


def go_live():
    put("roles", "lead", allow=["*"])
    publish()


def shared_agent(server, protected, admin, **body):
    connect("notes", protected.upstream, credential="shared_oauth", **body)
    protected.sign_in(admin, SHARED)
    go_live()
    return server.client(key_for("lead"))


def test_a_pasted_url_asks_who_signs_in_and_then_lists_its_tools(server, protected, admin):
    asked = submit(admin, ADD, name="notes", url=protected.upstream.url)
    assert f"asks for a sign-in at {protected.issuer}, with the scope read" in words(asked)
    assert not Upstream.objects.exists() and not protected.clients
    sent = admin.post(ADD, fields(asked) | {"credential": "shared_oauth"})["Location"]
    assert (query_of(sent)["resource"], query_of(sent)["scope"]) == (protected.upstream.url, "read")
    back = protected.allow(sent)
    assert "notes has 9 tools in the draft" in words(admin.get(back, follow=True))
    assert admin.get(back).status_code == 409 and len(protected.token_requests) == 1
    go_live()
    agent = server.client(key_for("lead"))
    assert text_of(agent.call("notes_echo", text="hi")) == "hi"
    assert not any(it in str(list(SharedConnection.objects.values())) for it in protected.access)

    admin.post(SHARED, {"disconnect": "1"})
    refusal = agent.call("notes_delete_note", id=1)
    assert outcome_of(refusal) == "blocked" and refusal["_meta"]["toolweir/connect"].endswith(SHARED)
    assert signed_in("editor").post(SHARED).status_code == 403


def test_a_server_that_wants_a_plain_key_is_not_taken_for_one_with_oauth(admin, upstream):
    upstream.intercept = lambda request: (401, {"WWW-Authenticate": "Bearer"})
    assert "answered HTTP 401 (Unauthorized). Nothing was saved" in words(
        submit(admin, ADD, name="a", url=upstream.url)
    )


def test_a_key_can_still_be_chosen_after_a_sign_in_was_offered(protected, admin):
    protected.access["sample-key"] = {}
    asked = fields(submit(admin, ADD, name="notes", url=protected.upstream.url)) | {"credential": "shared"}
    added = admin.post(ADD, asked | {"header_0": "Authorization", "secret_0": "Bearer sample-key"}, follow=True)
    assert "notes has 9 tools" in words(added) and not protected.clients


def test_from_a_file_with_no_oauth_block_each_person_is_seen_as_themselves(server, protected, admin, folder):
    upstreams = f"upstreams: {{notes: {{url: '{protected.upstream.url}', credential: personal_oauth}}}}"
    (folder / "toolweir.yaml").write_text(f"{upstreams}\nroles: {{lead: {{allow: ['*']}}}}\n")
    applied = toolweir("apply", "toolweir.yaml")
    assert OWN in applied.stdout + applied.stderr
    protected.sign_in(admin, OWN, "ada")
    publish()
    (browser := Client()).force_login(person(None, "sample-kim"))
    agents = {it: server.client(key_for("lead", username=it)) for it in ("sample-admin", "sample-kim")}
    assert outcome_of(agents["sample-kim"].call("notes_echo")) == "blocked"
    protected.sign_in(browser, OWN, "kim")
    for agent, account in zip(agents.values(), ("ada", "kim"), strict=True):
        assert outcome_of(agent.call("notes_echo")) == "ok" and protected.account == account
    assert len(protected.clients) == 1


@pytest.mark.parametrize("is_imported", [True, False])
def test_the_command_line_notices_a_server_that_wants_a_sign_in(protected, admin, folder, is_imported):
    url = protected.upstream.url
    (folder / "mcp.json").write_text(
        f'{{"mcpServers": {{"notes": {{"command": "npx", "args": ["mcp-remote", "{url}"]}}}}}}'
    )
    added = toolweir(*(["import", "mcp.json", "--add"] if is_imported else ["upstream", "add", "notes", "--url", url]))
    assert OWN in added.stdout and "no role yet" in added.stderr
    protected.sign_in(admin, OWN)
    assert "notes_echo" in words(admin.get("/upstreams/notes/"))


def test_rest_says_what_a_server_wants_and_where_to_connect(protected, admin, api):
    added = api.post("upstreams/", {"name": "notes", "url": protected.upstream.url})
    assert "shared_oauth or personal_oauth" in added["error"] and added["connect_url"] is None
    edited = api.patch("upstreams/notes/", {"credential": "shared_oauth"})
    assert edited["connect_url"].endswith(SHARED) and edited["connected"] is False
    protected.sign_in(admin, SHARED)
    now = api.get("upstreams/notes/")
    assert (now["connected"], now["health"], now["tool_count"]) == (True, "up", 9)
    api.delete("upstreams/notes/connection/")
    assert api.get("upstreams/notes/")["connected"] is False


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_a_401_costs_one_refresh_and_each_write_still_runs_once(server, protected, admin, era):
    protected.upstream.era = era
    agent = shared_agent(server, protected, admin)
    for round_ in (1, 2):
        protected.access.clear()
        calls = at_once(8, lambda n, round_=round_: agent.call("notes_write_note", text=f"{round_}.{n}"))
        assert set(map(outcome_of, calls)) == {"ok"}
        assert (protected.refreshes, len(protected.upstream.calls)) == (round_, 8 * round_)
    protected.access.clear()
    assert "is synced" in words(admin.post("/upstreams/notes/sync/", follow=True))
    assert outcome_of(agent.call("notes_echo")) == "ok" and protected.refreshes == 3

    protected.access.clear()
    protected.refresh.clear()
    refusal = agent.call("notes_echo", text="again")
    assert outcome_of(refusal) == "blocked" and SHARED in text_of(refusal)
    assert "not connected" in words(admin.get(SHARED)) and AuditEntry.objects.filter(action="connection.ended")


def test_a_token_endpoint_that_is_down_ends_no_connection(server, protected, admin):
    agent = shared_agent(server, protected, admin)
    protected.access.clear()
    protected._server.stop()
    failure = agent.call("notes_write_note", text="x")
    assert outcome_of(failure) == "upstream_unavailable" and "authorisation server" in text_of(failure)
    protected._server.start()
    assert outcome_of(agent.call("notes_write_note", text="x")) == "ok"


def test_a_server_that_forgot_us_is_registered_with_again(server, protected, admin):
    protected.grant = {"refresh_token": None}
    agent = shared_agent(server, protected, admin)
    protected.access.clear()
    protected.clients.clear()
    assert "no longer accepts" in text_of(agent.call("notes_echo")) and "refused" in words(admin.get(SHARED))
    protected.sign_in(admin, SHARED)
    assert outcome_of(agent.call("notes_echo")) == "ok"


def test_a_client_that_is_no_longer_authorised_is_not_used_for_the_next_sign_in(server, protected, admin):
    agent, serve = shared_agent(server, protected, admin), protected._server.intercept
    protected.access.clear()
    protected.clients.clear()
    protected._server.intercept = lambda request: (401, {}, b'{"error": "unauthorized_client"}')
    assert outcome_of(agent.call("notes_echo")) == "blocked"
    protected._server.intercept = serve
    assert "is connected" in words(protected.sign_in(admin, SHARED))


def test_a_call_that_needs_more_scope_makes_the_next_sign_in_ask_for_both(server, protected, admin):
    protected.needs = {"write_note": "write"}
    agent = shared_agent(server, protected, admin)
    refusal = agent.call("notes_write_note", text="x")
    assert outcome_of(refusal) == "blocked" and "the scope write" in text_of(refusal)
    assert outcome_of(agent.call("notes_echo")) == "ok" and "needed the scope write" in words(admin.get(SHARED))
    protected.sign_in(admin, SHARED)
    assert outcome_of(agent.call("notes_write_note", text="x")) == "ok"
    assert SharedConnection.objects.get().scope == "read write"


@pytest.mark.parametrize("takes_scope", [True, False])
def test_a_client_is_registered_for_the_scopes_that_it_asks_for(server, protected, admin, takes_scope):
    """The Python SDK's server refuses a sign-in with any other scope."""
    serve, registered = protected._server.intercept, []

    def register(request):
        if request.path == "/register":
            if "scope" in request.message and not takes_scope:
                return (400,)
            registered.append(request.message.get("scope"))
        return serve(request)

    protected._server.intercept, protected.needs = register, {"write_note": "write"}
    agent = shared_agent(server, protected, admin)
    assert outcome_of(agent.call("notes_write_note", text="x")) == "blocked"
    for _ in range(2):
        protected.sign_in(admin, SHARED)
    assert outcome_of(agent.call("notes_write_note", text="x")) == "ok"
    assert registered == (["read", "read write"] if takes_scope else [None])


def test_a_client_that_must_have_a_secret_registers_to_send_it_in_the_form(protected, admin):
    serve = protected._server.intercept

    def register(request):
        if request.path != "/register":
            return serve(request)
        protected.clients["us"] = SECRET
        return 201, {}, json.dumps(request.message | {"client_id": "us", "client_secret": SECRET}).encode()

    protected._server.intercept = register
    protected.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post", "client_secret_basic"]}
    connect("notes", protected.upstream, credential="shared_oauth")
    assert "is connected" in words(protected.sign_in(admin, SHARED))


def test_a_scope_that_the_admin_set_is_never_exceeded(server, protected, admin):
    protected.needs = {"write_note": "write"}
    agent = shared_agent(server, protected, admin, oauth={"scope": "read"})
    assert "add it to its oauth.scope" in text_of(agent.call("notes_write_note", text="x"))
    assert query_of(admin.post(SHARED)["Location"])["scope"] == "read"


@pytest.mark.parametrize("iss", ["", "https://other.example", "{}/"])
def test_an_answer_from_another_issuer_is_not_redeemed_or_shown(protected, admin, iss):
    connect("notes", protected.upstream, credential="shared_oauth")
    page = protected.sign_in(admin, SHARED, iss=iss.format(protected.issuer), error="sample_words")
    assert page.status_code == 409 and "sample_words" not in page.text and not protected.token_requests


def test_a_sign_in_that_was_declined_or_outlived_its_settings_connects_nothing(protected, admin, api):
    connect("notes", protected.upstream, credential="shared_oauth")
    declined = protected.sign_in(admin, SHARED, code="", error="access_denied", error_description=MARKUP)
    assert "access_denied" in words(declined) and not elements(declined, "img")
    back = protected.allow(admin.post(SHARED)["Location"])
    assert signed_in("admin").get(back).status_code == 409
    api.patch("upstreams/notes/", {"url": f"{protected.upstream.url}/other"})
    assert "have changed" in words(admin.get(back))
    assert not (protected.token_requests or SharedConnection.objects.exists() or ClientRegistration.objects.exists())


@pytest.mark.parametrize(
    ("part", "changes", "said"),
    [
        ("described", {"resource": "https://other.example/mcp"}, "describes another server"),
        ("described", {"authorization_servers": ["file:///etc/hosts"]}, "not an http or https address"),
        ("metadata", {"issuer": "https://other.example"}, "another issuer's metadata"),
        ("metadata", {"authorization_endpoint": "javascript:alert(1)"}, "not an http or https address"),
        ("metadata", {"code_challenge_methods_supported": ["plain"]}, "with PKCE"),
        ("metadata", {"registration_endpoint": None}, "does not let clients register"),
    ],
)
def test_metadata_that_cannot_be_trusted_or_used_is_explained(protected, admin, part, changes, said):
    setattr(protected, part, changes)
    connect("notes", protected.upstream, credential="shared_oauth")
    assert said in words(submit(admin, SHARED)) and not protected.clients


def test_the_operators_leave_for_one_host_does_not_cover_those_that_it_names(protected, admin, settings):
    settings.LISTENS_ON_LOOPBACK = False
    protected.metadata = {"token_endpoint": f"{protected.issuer.replace('127.0.0.1', 'localhost')}/token"}
    connect("notes", protected.upstream, credential="shared_oauth")
    assert "add localhost to TOOLWEIR_ALLOWED_UPSTREAMS" in words(submit(admin, SHARED))
    settings.ALLOWED_UPSTREAMS = ["localhost"]
    assert "is connected" in words(protected.sign_in(admin, SHARED))


@pytest.mark.parametrize("place", ["header", "form"])
def test_a_given_secret_is_sent_the_way_that_works_and_to_no_other_issuer(server, protected, admin, place):
    protected.clients["us"], protected.secret_in = SECRET, place
    agent = shared_agent(server, protected, admin, oauth={"client_id": "us", "client_secret": SECRET})
    protected.access.clear()
    assert outcome_of(agent.call("notes_echo")) == "ok" and protected.refreshes == 1
    with FakeUpstream() as unused, Protected(unused) as other:
        protected.described = {"authorization_servers": [other.issuer]}
        assert f"now sends people to {other.issuer}" in words(admin.post(SHARED, follow=True))


def test_signing_in_for_the_draft_leaves_the_live_connection_alone(server, protected, admin, api):
    agent = shared_agent(server, protected, admin)
    with FakeUpstream() as moved, Protected(moved) as other:
        api.patch("upstreams/notes/", {"url": moved.url})
        other.sign_in(admin, SHARED, "new")
        assert outcome_of(agent.call("notes_echo")) == "ok" and len(protected.upstream.calls) == 1
        publish()
        assert outcome_of(agent.call("notes_echo")) == "ok" and other.account == "new"
    assert SharedConnection.objects.count() == 1


def test_our_metadata_document_is_our_id_unless_a_sign_in_with_it_never_came_back(protected, admin, settings):
    settings.PUBLIC_URL, protected.metadata = "https://testserver", {"client_id_metadata_document_supported": True}
    connect("notes", protected.upstream, credential="personal_oauth")
    asked = query_of(admin.post(OWN, secure=True)["Location"])
    document = Client().get(asked["client_id"]).json()
    assert (document["client_id"], document["redirect_uris"]) == (asked["client_id"], [asked["redirect_uri"]])
    assert not protected.clients
    admin.get(protected.allow(admin.post(OWN, secure=True)["Location"]), secure=True)
    assert PersonalConnection.objects.exists()


def test_tokens_outlive_other_changes_and_a_stalled_endpoint_takes_no_shared_thread(server, protected):
    protected.clients["us"] = SECRET
    oauth = {"issuer": protected.issuer, "client_id": "us", "client_secret": SECRET}
    for name in ("notes", "slow"):
        connect(name, protected.upstream, credential="client_credentials", oauth=oauth)
    go_live()
    agent = server.client(key_for("lead"))
    assert outcome_of(agent.call("notes_echo")) == "ok"
    asked = len(protected.token_requests)
    key_for("lead", "leaver")
    revoke_agent(actor=OPERATOR, agent_id=Agent.objects.get(name="leaver").pk)
    assert outcome_of(agent.call("notes_echo", text="x")) == "ok" and len(protected.token_requests) == asked

    loop = server.application.endpoint.runtime.loop
    loop.set_default_executor(ThreadPoolExecutor(1))
    protected.open.clear()
    with ThreadPoolExecutor(1) as thread:
        stalled = thread.submit(agent.call, "slow_echo")
        wait_until(lambda: len(protected.token_requests) > asked)
        assert asyncio.run_coroutine_threadsafe(asyncio.to_thread(int), loop).result(10) == 0
        assert outcome_of(agent.call("notes_echo", text="y")) == "ok" and not stalled.done()
        protected.open.set()
        assert outcome_of(stalled.result()) == "ok"


@pytest.mark.parametrize(
    ("header", "read"),
    [
        ('Basic realm="a, scope=b", scope="no", BEARER Scope="a b a"', ("", "a b", "")),
        ("Bearer error=insufficient_scope,scope=files:read", ("insufficient_scope", "files:read", "")),
        (
            'Bearer error="insufficient_scope", error_description="Required scope: write"',
            ("insufficient_scope", "write", ""),
        ),
        ('Bearer realm="say \\"x\\"", resource_metadata = "https://a/b?c=d"', ("", "", "https://a/b?c=d")),
        ('Bearer xscope="a", DPoP scope="b"', ("", "", "")),
    ],
)
def test_only_the_bearer_part_of_a_challenge_is_read(header, read):
    assert Challenge.read(401, header) == Challenge(401, *read)

import base64
import json
import logging
import re
from datetime import timedelta
from urllib.parse import parse_qsl

import httpx2
import jwt
import pytest
from django.apps import apps
from django.test import Client
from django.utils import timezone

from registry.models import Approval, Call, KeptResult, PersonalConnection, Submission
from registry.services.access import Actor
from registry.services.operations import key_rotation
from registry.services.releases.state import announce_live_change
from registry.services.upstreams.connections import connect_with_token
from tests.api.test_every_route import operations
from tests.support.browser import sign_in
from tests.support.clients import RawClient, at_once, outcome_of, text_of
from tests.support.command import toolweir
from tests.support.oauth import query_of
from tests.support.outside.receivers import Receiver
from tests.support.pages import submit, words
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.processes import Installation
from tests.support.upstreams.gitea import PASSWORD, gitea
from tests.web.test_access import guarded

SECRET = "sample-client-secret-0123"


def browser_of(user):
    (client := Client()).force_login(user)
    return client


def live(name, upstream=None, **body):
    assert not connect(name, upstream, **body).error
    put("roles", "lead", allow=["*"])
    publish()


def granted(access, refresh=None, seconds=3600):
    return 200, {}, json.dumps({"access_token": access, "refresh_token": refresh, "expires_in": seconds}).encode()


def sent_with_calls(upstream, header="authorization"):
    lower = ({name.lower(): value for name, value in it.items()} for it in upstream.headers)
    return [it.get(header) for it in lower if it.get("mcp-method") == "tools/call"]


def test_two_people_call_gitea_at_once_and_each_is_seen_as_themselves(server):
    shared, *accounts = (gitea().user() for _ in range(3))
    where = {"openapi": gitea().document_url, "base_url": gitea().base_url}
    live("gitea", **where, auth={"bearer": shared.token}, credential="personal_token")
    people = [person(None) for _ in accounts]
    agents = [server.client(key_for("lead", username=it.username)) for it in people]
    assert "acts for nobody" in text_of(server.client(key_for("lead")).call("gitea_userGetCurrent"))
    for user, account, agent in zip(people, accounts, agents, strict=True):
        refusal = agent.call("gitea_repoDelete", owner="a", repo="b")
        assert outcome_of(refusal) == "blocked" and refusal["_meta"]["toolweir/connect"] in text_of(refusal)
        assert "is connected" in words(
            submit(browser_of(user), refusal["_meta"]["toolweir/connect"], token=account.token)
        )
    assert not Approval.objects.exists()

    seen = at_once(60, lambda n: json.loads(text_of(agents[n % 2].call("gitea_userGetCurrent")))["login"])
    assert seen == [account.name for account in accounts] * 30
    browser_of(people[0]).post("/me/connections/gitea/remove/")
    assert [outcome_of(agent.call("gitea_userGetCurrent")) for agent in agents] == ["blocked", "ok"]
    connect_with_token(actor=Actor.of(people[0]), name="gitea", token="0" * 40)
    assert "connect their account again" in text_of(agents[0].call("gitea_userGetCurrent"))


def test_a_person_connects_gitea_by_oauth_in_a_browser_and_the_token_is_refreshed(server, page):
    account, user = gitea().user(), person(None)
    registration = {"name": "Toolweir", "redirect_uris": [f"{server.url}/me/connected/"], "confidential_client": True}
    app = account.api.post("user/applications/oauth2", json=registration).json()
    oauth = {
        "authorize_url": f"{gitea().url}/login/oauth/authorize",
        "token_url": f"{gitea().url}/login/oauth/access_token",
    }
    oauth |= {name: app[name] for name in ("client_id", "client_secret")}
    live("gitea", openapi=gitea().document_url, base_url=gitea().base_url, credential="personal_oauth", oauth=oauth)
    sign_in(page, server.url, user)
    page.goto(f"{server.url}/me/connections/gitea/")
    page.get_by_role("button", name="Sign in to gitea").click()
    page.fill("#user_name", account.name)
    page.fill("#password", PASSWORD)
    page.keyboard.press("Enter")
    page.click("#authorize-app")
    page.get_by_text("gitea is connected").wait_for()
    page.problems[:] = [it for it in page.problems if "Content Security Policy" in it]
    agent = server.client(key_for("lead", username=user.username))
    for _ in range(2):
        assert json.loads(text_of(agent.call("gitea_userGetCurrent")))["login"] == account.name
        assert PersonalConnection.objects.get().expires_at > timezone.now()
        PersonalConnection.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
        announce_live_change()


def test_people_never_share_an_mcp_session(server, upstream):
    upstream.era = "legacy"
    live(
        "notes",
        upstream,
        headers={"Authorization": "Bearer shared-token"},
        credential="personal_token",
        token_header="X-Key",
    )
    for user in (person(None, "one"), person(None, "two")):
        connect_with_token(actor=Actor.of(user), name="notes", token=f"token-of-{user.username}")
    agents = [server.client(key_for("lead", username=name)) for name in ("one", "two")]
    assert set(at_once(20, lambda n: outcome_of(agents[n % 2].call("notes_echo", text=str(n))))) == {"ok"}
    own = [
        it for it in ({name.lower(): value for name, value in it.items()} for it in upstream.headers) if "x-key" in it
    ]
    sessions = {(it["mcp-session-id"], it["x-key"]) for it in own if "mcp-session-id" in it}
    assert len(sessions) == len(dict(sessions)) == len({key for _, key in sessions}) == 2
    assert not any("authorization" in it for it in own)


@pytest.mark.both_databases
def test_a_connection_is_refreshed_once_over_two_processes(tmp_path, upstream):
    with Receiver() as issuer, Installation(tmp_path) as site:
        oauth = {"authorize_url": issuer.url, "token_url": issuer.url, "client_id": "us", "client_secret": "${SECRET}"}
        notes = {"url": upstream.url, "credential": "personal_oauth", "oauth": oauth}
        site.apply({"upstreams": {"notes": notes}, "roles": {"lead": {"allow": ["*"]}}}, env={"SECRET": SECRET})
        assert SECRET not in site.run("export").stdout
        site.run("user", "create", "sample-kim")
        key, servers = site.key("bot", "lead", "--user", "sample-kim"), [site.serve(), site.serve()]
        issuer.answers = [granted("first-access", "first-refresh"), granted("second-access", "second-refresh")]
        with httpx2.Client(base_url=servers[0].url, timeout=60, trust_env=False) as web:

            def post(path):
                web.get(path)
                return web.post(path, data={"csrfmiddlewaretoken": web.cookies["toolweir_csrf"]})

            post(re.search(r"/invitation/\S+", site.run("user", "link", "sample-kim").stdout)[0])
            post("/me/connections/notes/")
            assert web.get("/me/connected/", params={"code": "c", "state": "forged"}).status_code == 409
            state = query_of(post("/me/connections/notes/").headers["location"])["state"]
            assert web.get("/me/connected/", params={"code": "c", "state": state}).status_code == 302

        def call_when_expired():
            site.execute("UPDATE registry_personalconnection SET expires_at = '2020-01-01 00:00:00'")
            site.execute(f"UPDATE registry_state SET live_version = 'v{len(issuer.requests)}'")
            return set(
                at_once(
                    24, lambda n: outcome_of(RawClient(servers[n % 2].mcp_url, key).call("notes_echo", text=str(n)))
                )
            )

        assert call_when_expired() == {"ok"} and set(sent_with_calls(upstream)) == {"Bearer second-access"}
        assert [dict(parse_qsl(it.body.decode())).get("refresh_token") for it in issuer.requests] == [
            None,
            "first-refresh",
        ]
        issuer.answers = [(400, {}, b'{"error": "invalid_grant"}')]
        assert call_when_expired() == {"blocked"} and len(issuer.requests) == 3


@pytest.mark.both_databases
def test_client_credentials_are_fetched_once_and_their_secret_follows_no_new_url(server, upstream, api):
    with Receiver() as issuer:
        issuer.answers = [granted("for-listing"), granted("for-calling")]
        oauth = {"token_url": issuer.url, "client_id": "us", "client_secret": SECRET, "scope": "notes"}
        live("notes", upstream, credential="client_credentials", oauth=oauth)
        agent = server.client(key_for("lead"))
        at_once(12, lambda n: agent.call("notes_echo", text=str(n)))
        assert sent_with_calls(upstream) == ["Bearer for-calling"] * 12
        assert (len(issuer.requests), issuer.requests[1].body) == (2, b"grant_type=client_credentials&scope=notes")
        assert base64.b64decode(issuer.requests[1].headers["authorization"][6:]).decode() == f"us:{SECRET}"
        assert (
            "secret again"
            in api.patch("upstreams/notes/", {"oauth": {"token_url": f"{issuer.origin}/other"}}, 400)["detail"]
        )
        api.patch("upstreams/notes/", {"oauth": {"client_secret": "sample-wrong-secret"}})
        issuer.answers = [(401, {}, b'{"error": "invalid_client"}')] * 2
        failure = agent.call("notes_write_note", text="x")
        assert outcome_of(failure) == "upstream_unavailable" and "invalid_client" in text_of(failure)


def test_an_upstream_checks_who_calls_against_the_published_keys(server, upstream):
    live("notes", upstream)
    submit(browser_of(person("admin")), "/upstreams/notes/credential/", signed_caller="on", credential="shared")
    publish()
    user = person(None, "sample-kim", email="kim@example.com")
    for key in (key_for("lead", "helper", username=user.username), key_for("lead", "nightly")):
        server.client(key, headers={"X-Toolweir-Caller": "forged"}).call("notes_echo")
    (key,) = jwt.PyJWKSet.from_dict(
        httpx2.get(f"{server.url}/.well-known/jwks.json", timeout=60, trust_env=False).json()
    ).keys
    statements = sent_with_calls(upstream, "x-toolweir-caller")
    kim, nightly = (jwt.decode(it, key, ["ES256"], audience=upstream.url.removesuffix("/mcp")) for it in statements)
    assert (kim["sub"], kim["email"], kim["role"], kim["agent"]) == (str(user.pk), "kim@example.com", "lead", "helper")
    assert kim["exp"] - kim["iat"] == 120 and nightly["name"] == "nightly" and "email" not in nightly


def test_the_encryption_key_is_rotated_under_a_running_server(tmp_path, upstream):
    with Installation(tmp_path) as site:
        notes = {"url": upstream.url, "headers": {"Authorization": f"Bearer {SECRET}"}}
        site.apply({"upstreams": {"notes": notes}, "roles": {"lead": {"allow": ["*"]}}})
        server, old = site.serve(), (site.data_dir / "encryption.key").read_text()
        assert "Rewrote 1 value under a new key" in site.run("encryption", "rotate", "--forget-old").stdout
        assert old not in (site.data_dir / "encryption.key").read_text()
        assert outcome_of(RawClient(server.mcp_url, site.key("bot", "lead")).call("notes_echo")) == "ok"
        assert sent_with_calls(upstream) == [f"Bearer {SECRET}"]
        assert "No key opens 1 value" in site.run("encryption", "rotate", env={"TOOLWEIR_ENCRYPTION_KEYS": old}).stderr


def test_every_column_that_says_it_is_encrypted_is_rotated():
    fields = [(model, it) for model in apps.get_app_config("registry").get_models() for it in model._meta.fields]
    said = {(model, it.name) for model, it in fields if "ncrypted" in it.help_text}
    # These lapse within a day, and open only with a secret that their browser or agent holds.
    held_by_others = {(Submission, "content"), (KeptResult, "content")}
    assert len(said) > 5 and said - set(key_rotation.sealed_columns()) == held_by_others


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse")
def test_a_planted_secret_is_in_no_page_export_log_or_error(server, upstream, api, caplog):
    caplog.set_level(logging.INFO)
    planted = {"shared": "planted-shared-0001", "own": "planted-personal-0002"}
    live("notes", upstream, headers={"Authorization": f"Bearer {planted['shared']}"}, credential="personal_token")
    connect_with_token(actor=Actor.of(api.user), name="notes", token=planted["own"])
    planted |= {"key": key_for("lead", username=api.user.username), "api": api.token}
    agent, echoed = server.client(planted["key"]), f"{planted['shared']} {planted['own']}"
    upstream.handlers["echo"] = lambda call: echoed
    texts = [str(agent.call("notes_echo")), str(agent.call("notes_delete_note", id=1))]
    upstream.intercept = lambda request: (500, {}, str(request.headers).encode())
    texts += [str(agent.call("notes_echo")), str(api.post("upstreams/notes/sync/")), toolweir("export").stdout]
    assert "[redacted]" in texts[0] and "[redacted]" in texts[3]

    admin, call = browser_of(api.user), Call.objects.earliest("pk")
    numbers = {call.pk, call.pk + 2, call.session_id, call.agent_id, api.user.pk, Approval.objects.get().pk, 1}
    pages = [url for url, _ in guarded()] + [
        f"/api/v1/{re.sub('<[^>]+>', '1', it)}" for it, method, _ in operations() if method == "get"
    ]
    urls = {url.replace("/1", f"/{part}", 1) for url in pages for part in (*numbers, "notes")} | {"/tools/notes/echo"}
    for url in urls:
        response = admin.get(url, headers={"Authorization": f"Bearer {api.token}"}, follow=True)
        texts.append(str(b"".join(response.streaming_content) if response.streaming else response.content))
    texts += [caplog.text, *(str(list(model.objects.values())) for model in apps.get_models())]
    assert len(texts) > 250
    assert [name for name, secret in planted.items() if any(secret in text for text in texts)] == []


def test_a_connection_that_has_run_out_for_good_is_not_called_connected(transactional_db, upstream, api):
    live("notes", upstream, credential="personal_token")
    api.put("me/connections/notes/", {"token": "sample-token"})
    assert api.column("me/connections/", "connected") == [True]
    PersonalConnection.objects.update(expires_at=timezone.now())
    assert api.column("me/connections/", "connected") == [False]
    assert "not connected" in words(browser_of(api.user).get("/me/"))

"""Signing in, in a browser, to servers that others wrote."""

import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager

import httpx2
import jwt
import pytest

from tests.support.browser import sign_in
from tests.support.clients import at_once, outcome_of, text_of
from tests.support.policy import key_for, person, publish, put
from tests.support.processes import Installation, free_port
from tests.support.upstreams import real_servers
from tests.support.upstreams.fake import wait_until


@contextmanager
def listening(command, port, **env):
    def is_up():
        assert process.poll() is None, "it ended before it listened"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(is_up)
            yield
        finally:
            process.kill()


@contextmanager
def provider(page, *clients):
    """The issuer of a running oidc-provider."""
    port = free_port()
    page.route(re.compile("^https://"), lambda route: route.fulfill(body=""))  # Its pages ask for web fonts.
    with listening(real_servers.openid_provider(port, json.dumps(clients)), port):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def issuer(page):
    with provider(page) as url:
        yield url


def sign_in_at_the_provider(page, name):
    page.fill("[name=login]", name)
    page.fill("[name=password]", "sample")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def paste(page, server, url, who):
    sign_in(page, server.url, person("admin", "sample-admin"))
    page.goto(f"{server.url}/upstreams/-/add/")
    page.fill("#id_name", "hosted")
    page.fill("#id_url", url)
    page.get_by_role("button", name="Connect").click()
    page.get_by_label(who).check()
    page.get_by_role("button", name="Sign in and connect").click()


def agent_once_live(page, server):
    page.get_by_role("heading", name=re.compile(r"hosted has [1-9]\d* tools in the draft")).wait_for()
    put("roles", "lead", allow=["*"])
    publish()
    return server.client(key_for("lead", username="sample-admin"))


def test_the_typescript_sdks_protected_server_is_connected_from_its_url_alone(server, page):
    port = free_port()
    with listening(real_servers.protected(), port, MCP_PORT=str(port), MCP_AUTH_PORT=str(free_port())):
        paste(page, server, f"http://localhost:{port}/mcp", "You, once")
        assert text_of(agent_once_live(page, server).call("hosted_multi-greet", name="Ada")) == "Good morning, Ada!"


def test_tokens_of_a_real_provider_are_for_the_server_and_survive_rotation(server, page, issuer, upstream):
    keys, seen, refused = (
        jwt.PyJWKSet.from_dict(httpx2.get(f"{issuer}/jwks", timeout=60, trust_env=False).json()),
        {},
        set(),
    )
    described = {"resource": upstream.url, "authorization_servers": [issuer], "scopes_supported": ["notes"]}

    def guard(request):
        if request.path == "/.well-known/oauth-protected-resource/mcp":
            return 200, {}, json.dumps(described).encode()
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not token or token in refused:
            return (401,)
        key = keys[jwt.get_unverified_header(token)["kid"]]
        seen[token] = jwt.decode(token, key, audience=upstream.url, issuer=issuer)["sub"]
        return None

    upstream.intercept = guard
    paste(page, server, upstream.url, "Each person")
    sign_in_at_the_provider(page, "sample-ada")
    agent = agent_once_live(page, server)
    for _ in range(2):
        refused.update(seen)
        assert set(at_once(6, lambda n: outcome_of(agent.call("hosted_echo", text=f"{len(seen)}.{n}")))) == {"ok"}
    assert list(seen.values()) == ["sample-ada"] * 3


def test_single_sign_on_takes_the_person_and_their_groups_from_a_real_provider(page, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    client = {"client_id": "toolweir", "client_secret": "sample-secret"}
    with provider(page, client | {"redirect_uris": [f"{url}/sign-on/sso/callback/"]}) as issuer:
        env = {f"TOOLWEIR_SSO_{name.upper()}": it for name, it in (client | {"url": f"{issuer}?scope=groups"}).items()}
        with Installation(tmp_path, env=env) as site:
            headers = {"Authorization": f"Bearer {site.token('sample-admin')}"}
            site.serve(port=port)
            mapping = {"provider_group": "staff", "groups": ["reviewer"]}
            assert page.request.post(f"{url}/api/v1/groups/mappings/", data=mapping, headers=headers).ok
            page.goto(f"{url}/account/")
            page.get_by_role("link", name="Sign in with your organisation").click()
            sign_in_at_the_provider(page, "sample-ada")
            page.get_by_text("You sign in through your organisation").wait_for()
            ada = page.request.get(f"{url}/api/v1/users/sample-ada/", headers=headers).json()
            page.close()  # Or it would poll a server that has stopped.
    assert (ada["email"], ada["groups"]) == ("sample-ada@example.com", ["reviewer"])

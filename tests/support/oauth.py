"""An OAuth client that shows each step, against the served product."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from django.test import Client

REDIRECT = "http://127.0.0.1:1/callback"


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class OAuthClient:
    def __init__(self, server, user, **metadata):
        self.server, self.http = server, httpx2.Client(base_url=server.url, trust_env=False, timeout=60)
        self.browser = Client(headers={"Host": urlsplit(server.url).netloc})
        self.browser.force_login(user)
        usual = {"client_name": "Sample client", "redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"}
        self.id = (
            metadata.get("client_id") or self.http.post("/oauth/register/", json=usual | metadata).json()["client_id"]
        )
        self.verifier = secrets.token_urlsafe(48)

    def address(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        asked = {"response_type": "code", "client_id": self.id, "redirect_uri": REDIRECT, "state": "s 1"}
        asked |= {"code_challenge": challenge, "code_challenge_method": "S256", "resource": self.server.mcp_url}
        return f"/oauth/authorize/?{urlencode({name: it for name, it in (asked | changes).items() if it})}"

    def allow(self, role, **changes):
        return self.browser.post(self.address(**changes), {"allow": "1", "role": role})

    def code(self, role, **changes):
        return query_of(self.allow(role, **changes)["Location"])["code"]

    def exchange(self, code, **changes):
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": REDIRECT,
            "code_verifier": self.verifier,
        }
        return self.http.post("/oauth/token/", data={"client_id": self.id} | form | changes).json()

    def refresh(self, tokens, **more):
        form = {"client_id": self.id, "grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return self.http.post("/oauth/token/", data=form | more).json()

    def tokens(self, role, **changes):
        return self.exchange(self.code(role, **changes))

    def agent(self, tokens):
        return self.server.client(tokens["access_token"])

    def works(self, tokens):
        return self.agent(tokens).post("tools/list").status_code == 200

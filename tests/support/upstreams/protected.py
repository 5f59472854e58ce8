"""The fake upstream behind OAuth, with a scriptable authorisation server on another port."""

import base64
import hashlib
import json
import secrets
import threading
from urllib.parse import parse_qsl, urlencode

from tests.support.oauth import query_of
from tests.support.pages import values
from tests.support.upstreams.fake import FakeUpstream


def _json(body, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(body).encode()


class Protected:
    """`metadata`, `described` and `grant` are laid over what it answers. `needs` gives a tool a scope of its own."""

    def __init__(self, upstream):
        self.upstream, self._server = upstream, FakeUpstream()
        self.metadata, self.described, self.grant, self.needs = {}, {}, {}, {}
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.token_requests, self.secret_in, self.open = [], None, threading.Event()
        self.open.set()
        upstream.intercept, self._server.intercept = self._guard, self._serve

    def __enter__(self):
        self._server.start()
        self.issuer = self._server.url.removesuffix("/mcp")
        return self

    def __exit__(self, *exception):
        self.open.set()
        self._server.stop()

    @property
    def refreshes(self):
        return sum(it["grant_type"] == "refresh_token" for it in self.token_requests)

    def allow(self, url, account="sample-account", **changes):
        """What the person's browser is sent back to."""
        asked, code = query_of(url), secrets.token_urlsafe()
        assert url.startswith(f"{self.issuer}/authorize?") and asked["client_id"] in self.clients
        self.codes[code] = asked | {"account": account}
        answer = {"code": code, "state": asked["state"], "iss": self.issuer} | changes
        return f"{asked['redirect_uri']}?{urlencode({name: it for name, it in answer.items() if it})}"

    def sign_in(self, browser, page, account="sample-account", **changes):
        sent = browser.post(page, {"binding": values(browser.get(page), "binding")[-1:]})
        return browser.get(self.allow(sent["Location"], account, **changes), follow=True)

    def _guard(self, request):
        if request.path == "/metadata":
            return _json({"resource": self.upstream.url, "authorization_servers": [self.issuer]} | self.described)
        pointer = f'resource_metadata="{self.upstream.url.removesuffix("/mcp")}/metadata"'
        held = self.access.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if held is None:
            return 401, {"WWW-Authenticate": f'Bearer {pointer}, scope="read"'}
        needed = self.needs.get(request.message.get("params", {}).get("name"))
        if needed and needed not in held.get("scope", "").split():
            return 403, {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{needed}", {pointer}'}
        if request.message.get("method") == "tools/call":
            self.account = held["account"]
        return None

    def _serve(self, request):
        if request.path == "/.well-known/oauth-authorization-server":
            paths = {"authorization": "authorize", "token": "token", "registration": "register"}
            usual = {f"{name}_endpoint": f"{self.issuer}/{path}" for name, path in paths.items()}
            usual |= {"issuer": self.issuer, "code_challenge_methods_supported": ["S256"]}
            usual |= {"token_endpoint_auth_methods_supported": ["none"]}
            return _json(usual | {"authorization_response_iss_parameter_supported": True} | self.metadata)
        if request.path == "/register":
            self.clients[client_id := secrets.token_hex(8)] = None
            return _json(request.message | {"client_id": client_id}, 201)
        return self._token(request) if request.path == "/token" else (404,)

    def _token(self, request):
        self.token_requests.append(form := dict(parse_qsl(request.body.decode())))
        self.open.wait(30)
        basic = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode().split(":")
        client, secret = basic if self.secret_in == "header" else (form.get("client_id"), form.get("client_secret"))
        if client not in self.clients or self.clients[client] != secret:
            return _json({"error": "invalid_client"}, 401)
        if form["grant_type"] == "client_credentials":
            held = form | {"account": client}
        else:
            held = self.codes.pop(form.get("code"), None) or self.refresh.pop(form.get("refresh_token"), None)
        if held is None or held.get("resource") != form.get("resource"):
            return _json({"error": "invalid_grant"}, 400)
        if "code" in form:
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            assert (proof.decode().rstrip("="), form["redirect_uri"]) == (held["code_challenge"], held["redirect_uri"])
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = self.refresh[refresh] = held
        return _json({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"} | self.grant)

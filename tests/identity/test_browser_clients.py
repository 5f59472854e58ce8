"""MCP clients that run in a web page."""

import httpx2
import pytest
from django.core.exceptions import ImproperlyConfigured

from console import environment
from tests.support.clients import LEGACY
from tests.support.outside.receivers import Receiver
from tests.support.policy import key_for

APP = "https://app.example.com"
CLIENT = """async ([url, key, version]) => {
  const post = (path, headers, body) => fetch(url + path, {method: "POST", headers, body});
  const json = {"Content-Type": "application/json", Accept: "application/json, text/event-stream"};
  const hello = JSON.stringify({jsonrpc: "2.0", id: 1, method: "initialize",
    params: {protocolVersion: version, capabilities: {}, clientInfo: {name: "page", version: "1"}}});
  const challenge = (await post("/mcp", json, hello)).headers.get("WWW-Authenticate");
  const pointer = challenge.match(/resource_metadata="(.*?)"/)[1];
  const described = await fetch(pointer, {headers: {"MCP-Protocol-Version": version}});
  const registered = await post("/oauth/register/", json, JSON.stringify({redirect_uris: [location.href]}));
  const refused = await post("/oauth/token/", {Authorization: "Basic YTpi"}, new URLSearchParams({grant_type: "x"}));
  const greeted = await post("/mcp", {...json, Authorization: `Bearer ${key}`}, hello);
  return [described.status, registered.status, refused.status, Boolean(greeted.headers.get("Mcp-Session-Id"))];
}"""


def test_a_page_of_a_listed_origin_can_sign_in_and_talk(server, published, page, settings):
    with Receiver() as site:
        settings.LISTENS_ON_LOOPBACK, settings.ALLOWED_ORIGINS = False, [site.origin]
        page.goto(site.url)
        assert page.evaluate(CLIENT, [server.url, key_for("reader"), LEGACY]) == [200, 201, 400, True]


def test_other_origins_and_other_paths_stay_closed(server, published, settings):
    def allowed(path, origin):
        asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        headers = httpx2.options(server.url + path, headers=asking, trust_env=False).headers
        assert "access-control-allow-credentials" not in headers
        return headers.get("access-control-allow-origin")

    settings.ALLOWED_ORIGINS = [APP]
    for path in ("/mcp", "/mcp/scene", "/oauth/token/", "/oauth/revoke/", "/oauth/register/"):
        assert [allowed(path, it) for it in (APP, f"{APP}.other.example", "null")] == [APP, None, None]
    assert {allowed(it, APP) for it in ("/", "/api/v1/me/", "/oauth/authorize/", "/mcpx")} == {None}
    stranger = server.client(key_for("reader"), headers={"Origin": "https://other.example"}).post("tools/list")
    assert stranger.status_code == 403 and "TOOLWEIR_ALLOWED_ORIGINS" in stranger.text


def test_origins_are_read_as_browsers_write_them(monkeypatch):
    monkeypatch.setenv("ORIGINS", "HTTPS://App.Example.com:443/, http://[::1]:6274 chrome-extension://abc")
    assert environment.origins("ORIGINS") == [APP, "http://[::1]:6274", "chrome-extension://abc"]
    for wrong in ("*", "app.example.com", f"{APP}/chat", "https://*.example.com"):
        monkeypatch.setenv("ORIGINS", wrong)
        with pytest.raises(ImproperlyConfigured, match="no path or wildcard"):
            environment.origins("ORIGINS")

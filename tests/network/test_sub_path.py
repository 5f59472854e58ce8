"""Toolweir under a path of a shared host, behind nginx with TLS."""

import base64
import hashlib
import re
import ssl
from urllib.parse import urlencode, urljoin

import httpx2
import pytest
from django.core.exceptions import ImproperlyConfigured

from console import environment
from console.sub_path import without_prefix
from tests.support.clients import RawClient, text_of
from tests.support.oauth import REDIRECT, query_of
from tests.support.pages import elements, fields
from tests.support.processes import ROOT, Installation, free_port

# As in the manual. "/tools" is also the address of one of our pages.
SERVER = """
server {{
  listen 127.0.0.1:{port} ssl;
  ssl_certificate {certificate}; ssl_certificate_key {certificate};
  proxy_set_header Host $http_host;
  proxy_http_version 1.1;
  location /tools/ {{ proxy_pass {toolweir}; }}
  location ~ ^/\\.well-known/oauth-[a-z-]+/tools(/|$) {{ proxy_pass {toolweir}; }}
  location / {{ return 418; }}
}}
"""
_LINKS = {"a": "href", "link": "href", "script": "src", "form": "action"}


def test_pages_rest_and_a_clients_sign_in_work_under_a_sub_path(nginx, authority, tmp_path, upstream):
    origin = f"https://localhost:{(port := free_port())}"
    base, trust = f"{origin}/tools", ssl.create_default_context(cafile=authority.file)
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with (
        Installation(tmp_path, env={"TOOLWEIR_PUBLIC_URL": f"{base}/"}, sqlite=True) as site,
        httpx2.Client(verify=trust, trust_env=False, timeout=60, headers={"Origin": origin}) as http,
    ):
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}})
        admin = {"Authorization": f"Bearer {site.token('sample-admin')}"}
        server = site.serve()
        nginx(port, SERVER.format(port=port, certificate=authority.server_file, toolweir=server.url))
        assert f"{base}/mcp" in server.output and http.get(f"{base}/readyz").status_code == 200

        first = http.get(f"{base}/api/v1/tools/?limit=1", headers=admin).json()
        assert http.get(first["next"], headers=admin).json()["results"] != first["results"]
        http.patch(f"{base}/api/v1/users/sample-admin/", headers=admin, json={"roles": ["lead"]}).raise_for_status()

        assert http.get(f"{base}/usage/").headers["location"] == "/tools/sign-in/?next=/tools/usage/"
        link = site.run("user", "link", "sample-admin").stdout.strip()
        assert http.post(link, data=fields(http.get(link))).headers["location"] == "/tools/account/"
        assert {(it.path, it.secure) for it in http.cookies.jar} == {("/tools/", True)}
        places = {f"{base}/{it}" for it in ("", "tools/", "upstreams/notes/")}
        for address in sorted(places):
            page = http.get(address).raise_for_status()
            links = [it[name] for tag, name in _LINKS.items() for it in elements(page, tag) if name in it]
            places |= {urljoin(address, it) for it in links if "sign-out" not in it}
            assert [it for it in places if not it.startswith(f"{base}/")] == []
        assets = [it for it in places if "/static/" in it]
        assert len(assets) > 3 and {http.get(it).status_code for it in assets} == {200}
        assert "strict-transport-security" not in page.headers

        challenge = http.post(f"{base}/mcp").headers["www-authenticate"]
        resource = http.get(re.search('resource_metadata="([^"]+)', challenge)[1]).json()
        assert (resource["resource"], resource["authorization_servers"]) == (f"{base}/mcp", [base])
        assert http.get(f"{origin}/.well-known/oauth-protected-resource/tools/mcp").json() == resource
        about = http.get(f"{origin}/.well-known/oauth-authorization-server/tools").json()
        assert about["issuer"] == base
        assert http.get(f"{base}/.well-known/openid-configuration").json().items() >= about.items()

        client = {"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"}
        asked = {"client_id": http.post(about["registration_endpoint"], json=client).json()["client_id"]}
        asked |= {"redirect_uri": REDIRECT, "resource": resource["resource"]}
        proof = base64.urlsafe_b64encode(hashlib.sha256(b"v" * 50).digest()).decode().rstrip("=")
        query = urlencode(asked | {"response_type": "code", "code_challenge": proof, "code_challenge_method": "S256"})
        consent = f"{about['authorization_endpoint']}?{query}"
        allowed = http.post(consent, data=fields(http.get(consent)) | {"allow": "1", "role": "lead"})
        answer = query_of(allowed.headers["location"])
        grant = {"grant_type": "authorization_code", "code": answer["code"], "code_verifier": "v" * 50}
        token = http.post(about["token_endpoint"], data=asked | grant).json()["access_token"]
        call = RawClient("", token).envelope("tools/call", {"name": "notes_echo", "arguments": {"text": "hi"}})
        assert answer["iss"] == base
        assert text_of(http.post(f"{base}/mcp", **call).json()["result"]) == "hi"


@pytest.mark.parametrize(
    ("sent", "meant"),
    [("/a/b", "/"), ("/a/b/mcp/x", "/mcp/x"), ("/mcp", "/mcp"), ("/healthz", "/healthz"), ("/a/bc/", "/a/bc/")],
)
def test_the_proxy_may_pass_the_path_on_or_take_it_off(settings, sent, meant):
    settings.PUBLIC_PATH = "/a/b"
    assert without_prefix({"path": sent})["path"] == meant


@pytest.mark.parametrize("end", ["/a b", "/a//b", "/../a", "/a?b", "#a", "/%2e"])
def test_a_public_url_with_an_odd_path_is_refused(monkeypatch, end):
    monkeypatch.setenv("TOOLWEIR_PUBLIC_URL", f"https://example.com{end}")
    with pytest.raises(ImproperlyConfigured, match="plain path"):
        environment.public_url()


def test_no_template_script_or_view_links_to_the_root_of_the_host():
    rooted = re.compile(r"""(href|action|src|hx-(get|post))(=|: )["'`]/|(fetch|[Rr]edirect)\(f?["'`]/|url\(["']?/""")
    files = [
        it for where in ("templates/**/*.html", "static/**/*.*s", "console/web/**/*.py") for it in ROOT.glob(where)
    ]
    assert len(files) > 100 and [it.name for it in files if rooted.search(it.read_text())] == []

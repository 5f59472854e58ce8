"""Forward proxies and private certificate authorities, for everything that we call."""

import json
import os
import socket
from contextlib import aclosing

import pytest
import requests
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography.hazmat.primitives.serialization import Encoding
from yarl import URL

from console.web.identity.sign_on import Adapter
from registry.models import Delivery
from registry.outside import receivers
from registry.services.notifications.outbox import announce
from registry.services.operations.checkup import check_installation
from registry.upstreams.faults import Fault
from registry.upstreams.net.proxies import for_children, proxy_for
from registry.upstreams.net.web import WebClient
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import Target, Unavailable
from tests.notifications.test_channels import sweep
from tests.support.clients import text_of
from tests.support.outside.receivers import MailServer
from tests.support.policy import key_for, publish, put
from tests.support.processes import free_port
from tests.support.upstreams.fake import FakeUpstream


@pytest.fixture
def proxy(programs, monkeypatch):
    """Tinyproxy, which wants a login. Gives what reads its log."""
    port = free_port()
    log = programs.folder / "proxy.log"
    settings = f'Port {port}\nListen 127.0.0.1\nBasicAuth sample proxy-password\nLogFile "{log}"\n'
    programs.start(port, ["tinyproxy", "-d", "-c"], settings)
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://sample:proxy-password@localhost:{port}")
    monkeypatch.setenv("NO_PROXY", "<-loopback>")
    return log.read_text


def tools_at(url):
    return [it["name"] for it in fetch_tools(Target("notes", "url", url=url))]


def refusal_at(url):
    with pytest.raises(Unavailable) as refusal:
        tools_at(url)
    return f"{refusal.value} {refusal.value.detail}"


def test_calls_webhooks_and_sign_on_go_through_a_real_proxy(server, api, proxy, secure, authority, monkeypatch):
    monkeypatch.setenv("TOOLWEIR_CA_FILE", str(authority.file))
    with FakeUpstream(era="legacy") as plain:
        for name, url in (("secure", secure.address), ("plain", plain.url)):
            assert not (made := api.post("upstreams/", {"name": name, "url": url})).get("error"), made
        put("roles", "lead", allow=["*"])
        publish()
        agent = server.client(key_for("lead", "bot"))
        assert [text_of(agent.call(f"{it}_echo", text="hi")) for it in ("secure", "plain")] == ["hi", "hi"]
        assert f"CONNECT localhost:{secure.port}" in proxy()
        assert all("tinyproxy" in it["Via"] for it in plain.headers)

        secure.intercept = lambda request: (200, {}, b"ok") if request.path != "/mcp" else None
        for send in (lambda url: receivers.post(url, {}, b"{}"), Adapter().get_requests_session().get):
            before = proxy().count("CONNECT localhost")
            assert "200" in str(send(f"https://localhost:{secure.port}/other"))
            assert proxy().count("CONNECT localhost") > before
        assert not any("Proxy-Authorization" in it for it in plain.headers + secure.headers)


def test_a_proxy_that_refuses_or_is_down_is_named_without_its_password(proxy, secure, upstream, monkeypatch):
    right = os.environ["HTTP_PROXY"]
    for written, said in [
        (right.replace("proxy-password", "wrong-password"), "Check the login in HTTP"),
        (right.replace("sample:proxy-password@", ""), "answered HTTP 407"),
        (f"sample:proxy-password@127.0.0.1:{free_port()}", "through the proxy http://127.0.0.1"),
        (right.replace("http:", "socks5:"), "the proxy's address cannot be used"),
    ]:
        monkeypatch.setenv("HTTP_PROXY", written)
        monkeypatch.setenv("HTTPS_PROXY", written)
        for url in (secure.address, *([] if "wrong" in written else [upstream.url])):
            assert said in (told := refusal_at(url)) and "-password" not in told
    assert not secure.headers and not upstream.headers


@pytest.mark.anyio
async def test_the_address_rules_hold_behind_a_proxy(upstream, settings, monkeypatch):
    """The proxy here is a stand-in that forwards nothing, and names are looked up in a table."""
    table = {"public.test": ["8.8.8.8"], "private.test": ["10.0.0.5"], "both.test": ["8.8.8.8", "10.0.0.5"]}
    table |= {"link-local.test": ["169.254.0.9"], "proxy.test": ["127.0.0.1"]}

    def look_up(host, port, *args, **options):
        if host not in table:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (it, port)) for it in table[host]]

    async def passes(host, **fields):
        upstream.headers.clear()
        async with aclosing(WebClient(Target("notes", "url", url=f"http://{host}/", **fields))) as client:
            try:
                (await client.request("GET", client.url, {})).close()
            except Fault as fault:
                assert "may not connect" in fault.cause
                return False
        return bool(upstream.headers)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setenv("HTTP_PROXY", f"proxy.test:{upstream.port}")
    settings.LISTENS_ON_LOOPBACK = False
    upstream.intercept = lambda request: (200, {}, b"")
    hosts = [*table, "unknown.test"]
    assert [it for it in hosts if await passes(it)] == ["public.test"]
    assert [it for it in hosts if not await passes(it, from_operator=True)] == ["link-local.test"]
    settings.ALLOWED_UPSTREAMS = ["10.0.0.0/8", "unknown.*"]
    assert [it for it in hosts if not await passes(it)] == ["link-local.test", "proxy.test"]
    settings.ALLOWED_UPSTREAMS, settings.TRUST_PROXY_DNS = [], True
    assert [it for it in hosts if await passes(it)] == ["public.test", "unknown.test"]

    monkeypatch.setenv("NO_PROXY", "proxy.test")
    for elsewhere in ("private.test", f"proxy.test:{upstream.port}"):
        upstream.intercept = lambda request, to=elsewhere: (307, {"Location": f"http://{to}/"}, b"")
        assert not await passes("public.test") and len(upstream.headers) == 1


@pytest.mark.parametrize(
    ("exempt", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.9 [::1] a.localhost", "example.com 10.0.0.1"),
        ("Example.com, .b.test *.c.test", "example.com a.EXAMPLE.com. b.test a.c.test", "notexample.com c.test.org"),
        ("10.0.0.0/8,fd00::/8,[2001:db8::1],192.0.2.1", "10.1.2.3 [fd00::5] [2001:db8::1] 192.0.2.1", "192.0.2.10"),
        ("a.test:8443,[fd00::1]:443", "a.test:8443 [fd00::1]", "a.test [fd00::1]:444"),
        ("other.test,*", "example.com 10.0.0.1", ""),
    ],
)
def test_no_proxy_is_read_as_people_write_it(monkeypatch, exempt, direct, proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert [it for it in f"{direct} {proxied}".split() if proxy_for(URL(f"https://{it}/"))] == proxied.split()


def test_the_doctor_names_a_proxy_or_an_authority_that_cannot_be_used(transactional_db, monkeypatch, tmp_path):
    monkeypatch.setenv("HTTP_PROXY", "http://sample:proxy-password@proxy.test:3128")
    monkeypatch.setenv("HTTPS_PROXY", "socks5://sample:proxy-password@proxy.test")
    monkeypatch.setenv("TOOLWEIR_CA_FILE", str(tmp_path / "missing.pem"))
    found = {it.name: it for it in check_installation()}
    assert [found[it].status for it in ("http proxy", "https proxy", "certificates")] == ["ok", "failed", "failed"]
    assert "proxy-password" not in str(found)


def test_a_local_server_inherits_a_proxy_but_not_its_login(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://proxy.test:3128")
    monkeypatch.setenv("HTTPS_PROXY", "http://sample:password@proxy.test:3128")
    assert for_children() == {"http_proxy": "http://proxy.test:3128"}


def test_a_private_authority_is_trusted_once_it_is_named_in_any_usual_form(secure, authority, tmp_path, monkeypatch):
    assert "TOOLWEIR_CA_FILE" in refusal_at(secure.address)
    with pytest.raises(requests.exceptions.SSLError):
        Adapter().get_requests_session().get(secure.address)

    def name(file, data):
        (tmp_path / file).write_bytes(data)
        monkeypatch.setenv("TOOLWEIR_CA_FILE", str(tmp_path / file))

    name("empty.pem", b"")
    assert "holds no certificate" in refusal_at(secure.address)
    name("saved.crt", "\ufeff# Société\n".encode() + authority.file.read_bytes().replace(b"\n", b"\r\n"))
    assert "echo" in tools_at(secure.address)
    name("exported.cer", authority.certificate.public_bytes(Encoding.DER))
    assert "echo" in tools_at(secure.address)
    assert "securely" in refusal_at(secure.address.replace("localhost", "127.0.0.1"))


@pytest.mark.parametrize("scheme", ["smtp+tls", "smtps"])
def test_mail_goes_over_tls_with_a_login_and_never_to_an_unknown_certificate(authority, settings, monkeypatch, scheme):
    mail, logins, starts = MailServer(), [], scheme == "smtp+tls"
    options = {"tls_context": authority.serving, "require_starttls": True} if starts else {}
    options |= {} if starts else {"ssl_context": authority.serving, "auth_require_tls": False}
    options["authenticator"] = lambda *given: logins.append(tuple(given[-1])) or AuthResult(success=True)
    mail._controller = Controller(mail, hostname="127.0.0.1", port=mail.port, ready_timeout=60, **options)
    settings.SENDS_EMAIL, settings.EMAIL_BACKEND = True, "registry.outside.libraries.MailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "localhost", mail.port
    settings.EMAIL_USE_TLS, settings.EMAIL_USE_SSL = starts, not starts
    settings.EMAIL_HOST_USER, settings.EMAIL_HOST_PASSWORD = "sample", "mail-password"
    message = {"to": "reviewer@example.com", "subject": "Sample", "body": "Hello", "message_id": "1"}
    with mail:
        with pytest.raises(receivers.Undelivered, match="certificate"):
            receivers.mail(**message)
        assert not logins
        monkeypatch.setenv("TOOLWEIR_CA_FILE", str(authority.file))
        receivers.mail(**message)
    assert (logins, [it["Subject"] for it in mail.messages]) == ([(b"sample", b"mail-password")], ["Sample"])


def test_slack_gets_its_own_format_over_tls_and_its_refusal_is_shown(
    transactional_db, api, secure, authority, monkeypatch
):
    posts = []

    def slack(request):
        posts.append((request.command, request.headers["Content-Type"], json.loads(request.body)))
        return (200, {}, b"ok") if len(posts) == 1 else (410, {}, b"channel_is_archived")

    monkeypatch.setenv("TOOLWEIR_CA_FILE", str(authority.file))
    secure.intercept = slack
    url = f"https://localhost:{secure.port}/services/T000/B000/sample"
    channel = api.post("channels/", {"name": "chat", "kind": "slack", "url": url})
    for _ in range(2):
        announce(event="run.escalated", title="R&D needs a person", text="<!channel>", link="/runs/", data={})
        sweep()
    method, kind, body = posts[0]
    assert (method, kind) == ("POST", "application/json")
    assert "R&amp;D" in body["text"] and "<!channel>" not in body["text"]
    assert body["text"].endswith("/runs/|Open in Toolweir>")
    assert "channel_is_archived" in str(list(Delivery.objects.filter(channel=channel["id"]).values()))

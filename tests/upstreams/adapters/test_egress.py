"""The rules are tested as functions and with a stub resolver. Only fakes on loopback are ever connected to."""

from ipaddress import IPv4Address

import pytest
from hypothesis import given, strategies
from hypothesis import settings as hypothesis_settings
from yarl import URL

from registry.policy.errors import Invalid
from registry.upstreams.faults import Fault
from registry.upstreams.net.egress import check_address, check_url
from registry.upstreams.net.web import CheckedResolver, WebClient
from registry.upstreams.protocol import Target, Unavailable
from tests.support.upstreams.fake import FakeUpstream
from tests.support.upstreams.kit import call, url_target

METADATA = [
    *["169.254.169.254", "169.254.169.254.", "2852039166", "0xa9fea9fe", "0251.0376.0251.0376", "169.254.43518"],
    *[
        "[::ffff:169.254.169.254]",
        "[::ffff:a9fe:a9fe]",
        "[64:ff9b::a9fe:a9fe]",
        "[2002:a9fe:a9fe::]",
        "[fe80::1%25eth0]",
    ],
    *["[fd00:ec2::254]", "100.100.100.200", "Metadata.Google.Internal.", "example.com@169.254.0.1"],
    "169\u3002254\u3002169\u3002254",
]
PRIVATE = ["10.0.0.1", "172.16.5.5", "192.168.1.1", "100.64.0.1", "[fc00::1]", "[::ffff:10.0.0.1]", "0xa.1"]
LOOPBACK = [
    "127.0.0.1",
    "127.1",
    "2130706433",
    "[::1]",
    "[::ffff:127.0.0.1]",
    "0.0.0.0",
    "0",
    "LOCALHOST",
    "a.localhost",
]


@pytest.mark.parametrize("host", METADATA)
def test_link_local_and_metadata_addresses_are_refused_to_everyone(settings, host):
    settings.ALLOWED_UPSTREAMS = ["0.0.0.0/0", "::/0", "*"]
    with pytest.raises(Invalid, match="never allowed"):
        check_url(f"http://{host}/mcp", from_operator=True)


@pytest.mark.parametrize("host", PRIVATE)
def test_private_addresses_need_the_operator_or_the_allowlist(settings, host):
    with pytest.raises(Invalid, match=r"private address.*TOOLWEIR_ALLOWED_UPSTREAMS"):
        check_url(f"http://{host}/", from_operator=False)
    check_url(f"http://{host}/", from_operator=True)
    settings.ALLOWED_UPSTREAMS = ["10.0.0.0/8", "172.16.5.5", "192.168.1.7/24", "100.64.0.0/10", "fc00::/7"]
    check_url(f"http://{host}/", from_operator=False)


@pytest.mark.parametrize("host", LOOPBACK)
def test_loopback_is_open_only_while_we_listen_on_it(settings, host):
    check_url(f"http://{host}/", from_operator=False)
    settings.LISTENS_ON_LOOPBACK = False
    with pytest.raises(Invalid, match="machine that Toolweir runs on"):
        check_url(f"http://{host}/", from_operator=False)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.com/mcp",
        "ftp://example.com",
        "http://",
        "http://a:99999",
        "http://[::1",
        "http://a b/",
        "http://1.2.3.4.5",
    ],
)
def test_what_is_not_an_http_url_is_refused(url):
    with pytest.raises(Invalid):
        check_url(url, from_operator=True)


def test_public_names_and_addresses_pass():
    for url in [
        "HTTPS://Example.com/mcp?key=1",
        "http://93.184.216.34",
        "http://[2606:4700::1]:8080/",
        "http://my_host/",
    ]:
        check_url(url, from_operator=False)


@hypothesis_settings(derandomize=True, max_examples=200, deadline=None)
@given(strategies.ip_addresses(v=4))
def test_every_spelling_of_an_address_gets_the_same_verdict(ip: IPv4Address):
    def allowed(host):
        try:
            check_url(f"http://{host}/", from_operator=False)
        except Invalid:
            return False
        return True

    spellings = [int(ip), hex(int(ip)), ".".join(f"0{part:o}" for part in ip.packed), f"[::ffff:{ip}]"]
    assert {allowed(spelling) for spelling in spellings} == {allowed(ip)}


def test_an_allowlisted_name_opens_only_itself(settings):
    settings.ALLOWED_UPSTREAMS = ["Tracker.internal", "*.svc.local"]
    check_address("tracker.internal.", "10.1.1.1", from_operator=False)
    check_address("git.svc.local", "10.1.1.1", from_operator=False)
    for host in ("tracker.internal.example.com", "xtracker.internal", "10.1.1.1"):
        with pytest.raises(Invalid):
            check_address(host, "10.1.1.1", from_operator=False)


@pytest.mark.anyio
async def test_each_dns_answer_is_judged_when_it_is_given():
    answers = [["93.184.216.34", "10.0.0.1"], ["169.254.169.254"]]

    class Stub:
        async def resolve(self, host, port, family):
            return [{"host": address} for address in answers.pop(0)]

    resolver = CheckedResolver(Stub(), from_operator=False)
    assert await resolver.resolve("example.com") == [{"host": "93.184.216.34"}]
    with pytest.raises(Fault, match="may not connect"):
        await resolver.resolve("example.com")


@pytest.mark.anyio
@pytest.mark.parametrize(
    "location", ["https://169.254.169.254/", "//0xa.1/", "file:///etc/passwd", "http://example.com/"]
)
async def test_where_a_redirect_or_an_endpoint_points_is_judged_too(location):
    client = WebClient(Target("notes", "url", url="https://example.com/mcp"))
    try:
        assert client.checked("/next", client.url) == URL("https://example.com/next")
        with pytest.raises(Fault):
            client.checked(location, client.url)
    finally:
        await client.aclose()


@pytest.mark.anyio
async def test_a_refused_address_is_never_connected_to(pool, modern, settings):
    settings.LISTENS_ON_LOOPBACK = False
    with pytest.raises(Unavailable, match="may not connect") as caught:
        await call(pool.connection(url_target(modern)), "echo")
    assert "TOOLWEIR_ALLOWED_UPSTREAMS" in caught.value.detail
    assert not modern.headers
    await call(pool.connection(url_target(modern, from_operator=True)), "echo")


@pytest.mark.anyio
@pytest.mark.parametrize("by", ["redirect", "endpoint"])
async def test_an_allowed_upstream_cannot_send_us_to_a_refused_address(pool, modern, legacy, settings, by):
    settings.LISTENS_ON_LOOPBACK, settings.ALLOWED_UPSTREAMS = False, ["localhost"]
    endpoint = (200, {"Content-Type": "text/event-stream"}, f"event: endpoint\ndata: {legacy.url}\n\n".encode())
    modern.intercept = lambda request: (307, {"Location": legacy.url}) if by == "redirect" else endpoint
    target = url_target(modern, url=f"http://localhost:{modern.port}/", transport="http" if by == "redirect" else "sse")
    with pytest.raises(Unavailable, match="may not connect"):
        await call(pool.connection(target), "echo")
    assert modern.headers
    assert not legacy.headers


@pytest.mark.anyio
async def test_credentials_follow_a_redirect_only_within_their_origin(pool, modern):
    with FakeUpstream() as other:
        modern.intercept = lambda request: (307, {"Location": "/moved" if request.path == "/mcp" else other.url})
        url = modern.url.replace("//", "//me:pass@")
        await call(pool.connection(url_target(modern, url=url, headers=(("X-Key", "k"),))), "echo")
    assert {(seen["X-Key"], seen["Authorization"]) for seen in modern.headers} == {("k", "Basic bWU6cGFzcw==")}
    assert {(seen["X-Key"], seen["Authorization"]) for seen in other.headers} == {(None, None)}


@pytest.mark.anyio
async def test_a_circle_of_redirects_ends(pool, modern):
    modern.intercept = lambda request: (307, {"Location": "/mcp"})
    with pytest.raises(Unavailable, match="redirected more than"):
        await call(pool.connection(url_target(modern)), "echo")

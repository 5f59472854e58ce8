"""Which addresses we may connect to. Nothing here uses the network."""

import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings
from yarl import URL

from registry.policy.errors import Invalid

Address = IPv4Address | IPv6Address

_NEVER = [
    ip_network(network)
    for network in (
        "169.254.0.0/16",  # link-local, where most clouds keep their metadata service
        "fe80::/10",
        "fd00:ec2::/32",  # AWS
        "fd20:ce::254/128",  # Google
        "100.100.100.200/32",  # Alibaba
        "168.63.129.16/32",  # Azure
        "192.0.0.192/32",  # Oracle
    )
]
_METADATA_HOSTS = ("metadata.google.internal", "metadata.goog")
# IPv4-mapped, IPv4-compatible, translated and NAT64 addresses carry an IPv4 address in their last 32 bits.
_CARRY_IPV4 = [
    ip_network(network) for network in ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")
]


def check_url(url: str, *, from_operator: bool) -> None:
    """Raise Invalid if the URL can be refused on sight. A name is judged again, by its addresses, when connecting."""
    try:
        parsed = URL(url)
        host = (parsed.raw_host or "").lower().rstrip(".")
    except ValueError:
        raise Invalid("This is not a valid URL. Check its host and port.") from None
    if parsed.scheme not in ("http", "https") or not host:
        raise Invalid("The URL must start with http:// or https:// and name a host.")
    if any(character <= " " for character in url.strip()):
        raise Invalid("The URL holds a space or a control character. Remove it, or write a space as %20.")
    if host in _METADATA_HOSTS:
        raise Invalid(f"{host} is a cloud metadata service, which is never allowed as an upstream.")
    if host == "localhost" or host.endswith(".localhost"):
        if not (_allowlisted(host, ip_address("::1")) or _allowlisted("localhost", ip_address("::1"))):
            check_address(host, "127.0.0.1", from_operator=from_operator)
    elif address := _literal(host):
        check_address(host, str(address), from_operator=from_operator)


def check_address(host: str, address: str, *, from_operator: bool) -> None:
    """Raise Invalid unless we may connect to `address`, which is what `host` resolved to."""
    ip = _unwrapped(ip_address(address.partition("%")[0]))
    subject = f"{host} is" if host == str(ip) else f"{host} leads to {ip},"
    if ip.is_multicast or any(ip in network for network in _NEVER):
        raise Invalid(f"{subject} a link-local, multicast or cloud metadata address, which is never allowed.")
    if from_operator or _allowlisted(host, ip):
        return
    advice = f"To allow it, add {host} to TOOLWEIR_ALLOWED_UPSTREAMS."
    if ip.is_loopback or ip.is_unspecified:
        if not settings.LISTENS_ON_LOOPBACK:
            raise Invalid(f"{subject} an address of the machine that Toolweir runs on. {advice}")
    elif not ip.is_global or (isinstance(ip, IPv6Address) and ip.is_site_local):
        raise Invalid(f"{subject} a private address. {advice}")


def check_unresolved(host: str, *, from_operator: bool) -> None:
    """Raise Invalid unless a proxy may be asked for a name whose addresses we cannot learn."""
    if not (from_operator or settings.TRUST_PROXY_DNS or any(_is_named(host, it) for it in settings.ALLOWED_UPSTREAMS)):
        raise Invalid(
            f"{host} cannot be looked up here, so nobody can tell whether the proxy would take it to a private address."
            " Check its spelling. To allow it, add it to TOOLWEIR_ALLOWED_UPSTREAMS, or set TOOLWEIR_TRUST_PROXY_DNS."
        )


def _literal(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host.partition("%")[0])
    with suppress(OSError, ValueError):
        # The C library also reads 2130706433, 0x7f.1 and 0177.0.0.1 as addresses.
        return IPv4Address(socket.inet_aton(host))
    if ":" in host or host.replace(".", "").isdigit():
        raise Invalid(f"{host} is not a valid address.")
    return None


def _unwrapped(ip: Address) -> Address:
    if isinstance(ip, IPv4Address) or ip.is_loopback or ip.is_unspecified:
        return ip
    if any(ip in network for network in _CARRY_IPV4):
        return IPv4Address(ip.packed[-4:])
    return ip.sixtofour or (ip.teredo[1] if ip.teredo else ip)


def _allowlisted(host: str, ip: Address) -> bool:
    for entry in settings.ALLOWED_UPSTREAMS:
        try:
            if ip in ip_network(entry.strip("[]"), strict=False):
                return True
        except ValueError:
            if _is_named(host, entry):
                return True
    return False


def _is_named(host: str, pattern: str) -> bool:
    return fnmatchcase(host.lower().rstrip("."), pattern.lower().rstrip("."))

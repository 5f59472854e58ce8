"""Which proxy a request goes through. `toolweir connect` uses it too, so it must not import Django."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, getproxies_environment, proxy_bypass

from yarl import URL

from registry.upstreams.faults import Fault

_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_THIS_MACHINE_TOO = "<-loopback>"
"""Chromium's spelling."""


def proxy_for(url: URL) -> URL | None:
    """Raises Fault for a proxy that cannot be used: going round it would break the network's rules."""
    proxies = getproxies()
    if not (written := proxies.get(url.scheme, "").strip()):
        return None
    host = (url.raw_host or "").lower().rstrip(".")
    exempt = proxies.get("no", "").lower().replace(",", " ").split()
    if (_is_this_machine(host) and _THIS_MACHINE_TOO not in exempt) or any(_names(it, host, url.port) for it in exempt):
        return None
    if not getproxies_environment() and proxy_bypass(host):  # The exceptions in the settings of macOS or Windows.
        return None
    with suppress(ValueError):
        proxy = URL(written if "://" in written else f"http://{written}")
        if proxy.scheme in ("http", "https") and proxy.host and proxy.port:
            return proxy
    example = "http://user:password@proxy.example.com:3128"
    detail = f"Write {url.scheme.upper()}_PROXY as {example}, with a password's / as %2F, ? as %3F and # as %23."
    raise Fault("could not be reached, because the proxy's address cannot be used", detail=detail)


def _is_this_machine(host: str) -> bool:
    """To a proxy, these would mean its own machine."""
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def _names(entry: str, host: str, port: int | None) -> bool:
    """An entry of NO_PROXY is *, a range, or an address or domain with an optional port."""
    name, _, only_port = entry.rpartition(":")
    if only_port.isdecimal() and name and (":" not in name or name.endswith("]")):
        return only_port == str(port) and _names(name, host, None)
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*').strip('.')}")


def for_children() -> dict[str, str]:
    """Our proxy variables, but for one that holds a login: a local server gets only the secrets that it was given."""
    names = (*_VARIABLES, *map(str.lower, _VARIABLES))
    return {name: value for name in names if (value := os.environ.get(name)) and "@" not in value}

"""Gives the libraries that make their own connections our proxies and certificate authorities."""

import ssl
from functools import cached_property
from typing import Any

import requests
from django.core.mail.backends.smtp import EmailBackend
from requests.adapters import HTTPAdapter
from yarl import URL

from registry.upstreams.faults import Fault
from registry.upstreams.net.proxies import proxy_for
from registry.upstreams.net.tls import new_context


class MailBackend(EmailBackend):
    @cached_property
    def ssl_context(self) -> ssl.SSLContext:
        return new_context()


class _Adapter(HTTPAdapter):
    def __init__(self) -> None:
        self._context = new_context()  # Its own: requests adds its bundle to the one that it is given.
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, ssl_context=self._context)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, **options, ssl_context=self._context, proxy_ssl_context=self._context)

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        url = URL(request.url or "")
        try:
            proxy = proxy_for(url)
        except Fault as fault:
            raise requests.exceptions.InvalidProxyURL(fault.detail) from None
        if not proxy:
            request.headers.pop("Proxy-Authorization", None)  # requests adds it on a redirect, by its own rules.
        options["proxies"] = {url.scheme: str(proxy)} if proxy else {}
        return super().send(request, *args, **options)


def with_our_network(session: requests.Session) -> requests.Session:
    """Only for addresses that the operator set: the outbound rules are not applied."""
    adapter = _Adapter()
    session.mount("https://", adapter)
    session.mount("http://", adapter)
    return session

"""Pooled HTTP requests to an upstream, under the egress rules."""

import asyncio
import base64
import re
import socket
import time
from http import HTTPStatus

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from registry.policy.errors import Invalid
from registry.policy.http import Challenge
from registry.upstreams.faults import BadStatus, Fault
from registry.upstreams.net import egress
from registry.upstreams.net.http import HttpClient, Response
from registry.upstreams.protocol import Target, UpstreamError

MAX_REDIRECTS = 5
SECONDS_BETWEEN_VAIN_RENEWALS = 30
MAX_COOKIES = 20
LOOKUP_SECONDS = 3
SECONDS_BETWEEN_LOOKUPS = 60
_COOKIE = re.compile(r"\s*([!-:<>-~]+)\s*=([^;]*)")
_NO_AGE = re.compile(r";\s*max-age\s*=\s*[0-]", re.IGNORECASE)
_NOT_ALLOWED = "is at an address that Toolweir may not connect to"
_ADVICE = {
    401: "Check the upstream's credentials.",
    403: "Check the upstream's credentials and what they allow.",
    404: "Check the path of the URL, which often ends in /mcp or /sse.",
    405: "Check the path of the URL, which often ends in /mcp or /sse.",
}


class CheckedResolver(AbstractResolver):
    """The addresses that are checked are the ones connected to, so a second DNS answer changes nothing."""

    def __init__(self, resolver: AbstractResolver, *, from_operator: bool) -> None:
        self._resolver = resolver
        self._from_operator = from_operator
        self._checked_until: dict[str, float] = {}
        self.proxy_hosts: set[str | None] = set()
        """The operator chose them, wherever they are."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if host in self.proxy_hosts:
            return await self._resolver.resolve(host, port, family)
        allowed, refusal = [], ""
        for result in await self._resolver.resolve(host, port, family):
            try:
                egress.check_address(host, result["host"], from_operator=self._from_operator)
                allowed.append(result)
            except Invalid as error:
                refusal = str(error)
        if not allowed:
            raise Fault(_NOT_ALLOWED, detail=refusal)
        return allowed

    async def check_for_proxy(self, host: str) -> None:
        """A proxy looks the name up again and may take any of its addresses, so all of them must be allowed."""
        if time.monotonic() < self._checked_until.get(host, 0):
            return
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                results = await self._resolver.resolve(host, 0, socket.AF_UNSPEC)
        except (OSError, UnicodeError):
            results = []
        try:
            for result in results:
                egress.check_address(host, result["host"], from_operator=self._from_operator)
            if not results:
                egress.check_unresolved(host, from_operator=self._from_operator)
        except Invalid as error:
            raise Fault(_NOT_ALLOWED, detail=str(error)) from None
        self._checked_until[host] = time.monotonic() + SECONDS_BETWEEN_LOOKUPS

    async def close(self) -> None:
        await self._resolver.close()


class WebClient(HttpClient):
    def __init__(self, target: Target) -> None:
        self._from_operator = target.from_operator
        url = self.checked(target.url.strip())
        self.url = url.with_user(None).with_fragment(None)
        self._credentials = {name.lower(): value.strip() for name, value in target.headers}
        if url.user or url.password:
            pair = f"{url.user or ''}:{url.password or ''}".encode()
            self._credentials.setdefault("authorization", f"Basic {base64.b64encode(pair).decode()}")
        self._caller_headers = target.caller_headers.headers if target.caller_headers else {}
        self._renew = target.caller_headers and target.caller_headers.renew
        self._vain: tuple[dict[str, str], float] = ({}, 0)
        self.cookies: dict[str, str] | None = None
        """Kept only while this is a dict. By them, a load balancer finds the replica that holds a session."""
        self._resolver = CheckedResolver(aiohttp.ThreadedResolver(), from_operator=target.from_operator)
        super().__init__(resolver=self._resolver)

    async def route(self, url: URL) -> URL | None:
        proxy = await super().route(url)
        # The resolver lets a proxy's name pass, which a redirect to that name must not profit from.
        if proxy or url.raw_host in self._resolver.proxy_hosts:
            await self._resolver.check_for_proxy(url.raw_host or "")
        if proxy:
            self._resolver.proxy_hosts.add(proxy.raw_host)
        return proxy

    def checked(self, location: str, base: URL | None = None) -> URL:
        """A URL that we may request. Addresses written as numbers never reach the resolver, so they are judged here."""
        try:
            if base is not None:
                location = str(base.join(URL(location)).with_user(None))
            egress.check_url(location, from_operator=self._from_operator)
        except (Invalid, ValueError) as error:
            raise Fault(_NOT_ALLOWED, detail=str(error)) from None
        url = URL(location)
        if base is not None and (base.scheme, url.scheme) == ("https", "http"):
            raise Fault("pointed us from HTTPS to plain HTTP", detail=f"It named {url.origin()}.")
        return url

    def is_home(self, url: URL) -> bool:
        home = self.url
        return url is home or (url.scheme, url.raw_host, url.port) == (home.scheme, home.raw_host, home.port)

    async def request(
        self,
        method: str,
        url: URL,
        headers: dict[str, str],
        body: bytes | None = None,
        *,
        credentials: dict[str, str] | None = None,
    ) -> Response:
        """The response, its body unread. `url` is `self.url` or comes from `checked`; header names are lower case.

        `credentials` are more headers that, like the target's own, never follow a redirect to another origin.
        """
        at_home, sent = self._credentials | headers | (credentials or {}), self._caller_headers.copy()
        response = await self._follow(method, url, at_home | sent, headers, body)
        # A request that got a 401 was not carried out, so even a write may be sent again.
        if response.status == 401 and self.is_home(response.url) and await self._has_renewed(sent, response):
            response.close()
            sent = self._caller_headers.copy()
            response = await self._follow(method, url, at_home | sent, headers, body)
            if response.status == 401:
                self._vain = (sent, time.monotonic() + SECONDS_BETWEEN_VAIN_RENEWALS)
        return response

    async def _has_renewed(self, refused: dict[str, str], response: Response) -> bool:
        """A server that refuses even a new token must not cost a refresh for each request."""
        if not self._renew or (refused == self._vain[0] and time.monotonic() < self._vain[1]):
            return False
        try:
            await self._renew(refused)
        except BaseException as error:
            response.close()
            if not isinstance(error, UpstreamError):
                raise
            cause = f"refused its token, and no other could be had. {str(error).removesuffix('.')}"
            raise Fault(cause, detail=error.detail, challenge=error.challenge) from None
        return self._caller_headers != refused

    async def _follow(
        self, method: str, url: URL, at_home: dict[str, str], headers: dict[str, str], body: bytes | None
    ) -> Response:
        for _ in range(MAX_REDIRECTS + 1):
            if self.is_home(url):
                response = await self.send(method, url, self._with_cookies(at_home), body)
                self._keep_cookies(response)
            else:
                response = await self.send(method, url, headers, body)
            follow = response.status in (307, 308) or (method == "GET" and response.status in (301, 302, 303))
            if not follow or "location" not in response.headers:
                return response
            response.close()
            url = self.checked(response.headers["location"], url)
        raise Fault(f"redirected more than {MAX_REDIRECTS} times")

    def _with_cookies(self, headers: dict[str, str]) -> dict[str, str]:
        """A cookie that is configured wins over one of the same name."""
        if not self.cookies:
            return headers
        given = [pair for it in headers.get("cookie", "").split(";") if (pair := it.strip())]
        names = {pair.partition("=")[0] for pair in given}
        kept = [f"{name}={value}" for name, value in self.cookies.items() if name not in names]
        return headers | {"cookie": "; ".join(given + kept)}

    def _keep_cookies(self, response: Response) -> None:
        if self.cookies is None:
            return
        for cookie in filter(None, map(_COOKIE.match, response.headers.getall("set-cookie", ()))):
            name, value = cookie[1], cookie[2].strip()
            self.cookies.pop(name, None)
            is_withdrawn = value in ("", '""') or _NO_AGE.search(cookie.string)
            if not is_withdrawn and len(self.cookies) < MAX_COOKIES and value.isascii() and value.isprintable():
                self.cookies[name] = value


def bad_status(response: Response, body: bytes = b"") -> BadStatus:
    status = response.status
    phrase = next((f" ({known.phrase})" for known in HTTPStatus if known == status), "")
    cause = f"answered HTTP {status}{phrase}" + (", but not in MCP" if status < 300 else "")
    advice = _ADVICE.get(404 if status < 300 else status, "")
    if "location" in response.headers:
        advice = f"It points to {response.headers['location']}. If that is the server, use it as the URL."
    detail = f"{advice}\n{body[:65536].decode(errors='replace')}".strip()
    said = ", ".join(response.headers.getall("www-authenticate", ()))
    challenge = Challenge.read(status, said) if status in (401, 403) else None
    if challenge and challenge.wants_more_scope:
        cause += f", and wants the scope {challenge.scope}"
    # A proxy answers 5xx whether or not the server behind it has acted.
    sent = not 300 <= status < 500 or status == 303
    return BadStatus(cause, status=status, sent=sent, detail=detail, challenge=challenge)

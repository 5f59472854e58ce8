"""Keeps an upstream's secrets out of the policy: it holds `${NAME}`, and the values are stored apart, encrypted."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from urllib.parse import urlsplit

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.errors import Invalid
from registry.policy.text.literals import swap_secrets, takes_a_secret
from registry.policy.upstreams.openapi.auth import SECRETS

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_USERINFO = re.compile(r"(?<=://)[^/?#]+(?=@)")
_QUERY = re.compile(r"(?<=\?)[^#]+")


def expand(text: str, values: Mapping[str, str]) -> str:
    """Raises KeyError for a name without a value."""
    return REFERENCE.sub(lambda match: values[match[1]], text)


def is_among(name: str, names: tuple[str, ...]) -> bool:
    """For the names of headers, variables and flags: letter case and a flag's dashes do not count."""
    return name.lstrip("-").casefold() in (it.lstrip("-").casefold() for it in names)


def referenced(upstream: UpstreamPolicy) -> Iterator[tuple[str, str]]:
    """The dotted field and the name of each reference."""
    texts = [("url", upstream.url or ""), *(("command", word) for word in upstream.command or ())]
    texts += [("openapi", upstream.document_url or ""), ("base_url", upstream.base_url or "")]
    texts += [(f"auth.{name}", text) for name, text in (upstream.auth.given if upstream.auth else {}).items()]
    texts += [("oauth.client_secret", (upstream.oauth and upstream.oauth.client_secret) or "")]
    texts += [(f"headers.{name}", text) for name, text in upstream.headers.items()]
    texts += [(f"env.{name}", text) for name, text in upstream.env.items()]
    return ((field, name) for field, text in texts for name in REFERENCE.findall(text))


def conceal(name: str, upstream: UpstreamPolicy) -> tuple[UpstreamPolicy, dict[str, str]]:
    """Turn into references the literals that may be secret.

    Headers, env, auth, and a URL's login and query always may. Elsewhere, what looks like a secret is taken for one.
    """
    values: dict[str, str] = {}
    taken = {variable for _, variable in referenced(upstream)}

    def hide(label: str, text: str) -> str:
        if not text or REFERENCE.search(text):
            return hide_within(text)
        variable = re.sub(r"^(?=\d)|\W", "_", f"{name}_{label}".upper(), flags=re.ASCII)
        while variable in taken or values.setdefault(variable, text) != text:
            variable += "_"
        return f"${{{variable}}}"

    def hide_within(text: str) -> str:
        # Splitting leaves the literal pieces at the even places, and the names of references between them.
        pieces = enumerate(REFERENCE.split(text))
        swap = partial(swap_secrets, swap=partial(hide, "secret"), in_url="://" in text)
        return "".join(f"${{{piece}}}" if at % 2 else swap(piece) for at, piece in pieces)

    def hide_word(before: str, word: str) -> str:
        flag, equals, value = word.partition("=")
        if equals and is_declared(flag):
            return f"{flag}={hide('secret', value)}"
        is_secret = (takes_a_secret(before) or is_declared(before)) and not word.startswith("-")
        return hide("secret", word) if is_secret else hide_within(word)

    def is_declared(flag: str) -> bool:
        return flag.startswith("-") and is_among(flag, upstream.secret_names)

    def hide_in(url: str | None) -> str | None:
        url = url and _USERINFO.sub(lambda match: hide("login", match[0]), url.strip(), count=1)
        return url and hide_within(_QUERY.sub(lambda match: hide("query", match[0]), url, count=1))

    auth = upstream.auth if upstream.auth and upstream.auth.given else None
    oauth = upstream.oauth
    concealed = {
        "command": upstream.command and tuple(map(hide_word, ("", *upstream.command), upstream.command)),
        "url": hide_in(upstream.url),
        "openapi": hide_in(upstream.document_url) or upstream.openapi,
        "base_url": hide_in(upstream.base_url),
        "auth": auth and auth.model_copy(update={it: hide(it, auth.given[it]) for it in SECRETS if it in auth.given}),
        "oauth": oauth
        and oauth.model_copy(update={"client_secret": hide("client_secret", oauth.client_secret or "") or None}),
        "headers": {header: hide(header, text) for header, text in upstream.headers.items()},
        "env": {variable: hide(variable, text) for variable, text in upstream.env.items()},
    }
    return upstream.model_copy(update=concealed), values


def origin_of(url: str) -> str:
    """Scheme, host and port: what a credential is bound to."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (KeyError, ValueError):
        parts = None
    if not parts or not parts.hostname:
        raise Invalid(fields={"url": "Give a whole http or https address, such as https://example.com/mcp."})
    return f"{parts.scheme}://{f'[{parts.hostname}]' if ':' in parts.hostname else parts.hostname}:{port}"

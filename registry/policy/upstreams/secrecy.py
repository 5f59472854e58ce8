"""Tells an upstream's secrets, which are cut out of whatever it answers, from its settings, which belong in answers.

Both are stored encrypted. An admin's word decides; then a value's name and shape; and in doubt it is a secret.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.text.literals import swap_secrets
from registry.policy.text.redaction import MIN_SECRET_LENGTH, redact_text
from registry.policy.upstreams.variables import REFERENCE, expand, is_among

_SECRET_WORD = re.compile(
    r"\w*(?:token|secret|password|passwd|passphrase|apikey|credential|authorization)s?"
    r"|keys?|pass|pwd?|o?auth[nz]?|authentication|creds?|pat|sig|signature|cookie|session|dsn|webhook|jwt|bearer|access|licen[cs]e"
    r"|private|salt|pin|otp"
)
_SETTING_WORD = re.compile(
    r"(?:version|revision|repo|repositor(?:y|ie)|org|organi[sz]ation|owner|project|workspace|team|tenant|account|space"
    r"|namespace|group|channel|branch|region|zone|location|cluster|bucket|host|hostname|domain|subdomain|site|server"
    r"|port|url|uri|endpoint|origin|referer|path|dir|directory|folder|file|root|home|db|database|schema|table|index"
    r"|collection|warehouse|role|user|username|email|name|title|id|slug|profile|context|env|environment|stage|mode"
    r"|level|type|format|encoding|charset|accept|agent|language|lang|locale|tz|timezone|currency|country|model|provider"
    r"|transport|toolset|tool|feature|scope|beta|timeout|limit|size|enabled|readonly|only|debug|prefix|source)s?"
)
_PATH = re.compile(r"(?:[~.]{0,2}/|[A-Za-z]:\\)[\w .@/\\-]*")
_SETTING_SHAPE = re.compile(
    r"\d{1,6}|\d{4}-\d\d-\d\d[\w:.+-]{0,20}|v?\d+(?:\.\d+)+[a-z-]{0,12}\d?"  # A number, a date, a version.
    rf"|{_PATH.pattern}"
    r"|[A-Za-z][\w.-]{0,38}/[\w.+-]{1,40}|[a-z0-9.+_-]+@[a-z0-9.-]+\.[a-z]{2,10}"  # acme/web, a media type, an address.
    r"|(?:[a-z0-9-]+\.)+(?:com|net|org|io|dev|app|local|internal|example)(?::\d+)?|[a-z_]+(?:, ?[a-z_]+)+"
)
_WORD = re.compile(r"[a-z]{1,16}|[A-Z]{1,16}")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z0-9]{10}|[A-Za-z0-9]{24}")
_URL = re.compile(r"(?is)[a-z][\w+.:-]*://(?:([^?#]*)@)?([^?#]*)(?:\?([^#]*))?(?:#.*)?")
_FLAG = re.compile(r"(?s)(--?[\w.-]+)(?:=(.*))?")


@dataclass(frozen=True)
class Value:
    """One header, variable, query parameter or argument that an upstream is given."""

    name: str
    """What `secret_names` and `setting_names` call it."""
    place: str
    """In words."""
    guess: tuple[str, ...]
    """What is cut out unless an admin says otherwise: all of it, nothing, or a part such as a URL's password."""
    whole: tuple[str, ...]

    def secrets(self, upstream: UpstreamPolicy) -> tuple[str, ...]:
        if is_among(self.name, upstream.secret_names):
            return (*self.whole, *self.guess)
        return () if is_among(self.name, upstream.setting_names) else self.guess


def secrets_in(name: str, upstream: UpstreamPolicy, stored: Mapping[str, str]) -> set[str]:
    """Of its headers, environment, addresses and command."""
    found = {secret for value in values_of(name, upstream, stored) for secret in value.secrets(upstream)}
    for url in _addresses(upstream):
        if parts := _URL.fullmatch(expand(url, stored).strip()):
            found.update(_login(parts[1]))
    return found - {""}


def values_of(name: str, upstream: UpstreamPolicy, stored: Mapping[str, str]) -> Iterator[Value]:
    """Those that an admin may class. What is written out in the policy is no secret, and a login always is one."""
    prefix = re.sub(r"^(?=\d)|\W", "_", f"{name}_".upper(), flags=re.ASCII)

    def value(label: str, place: str, text: str) -> Value:
        variables, filled = REFERENCE.findall(text), expand(text, stored)
        pieces = [stored[it] for it in variables]
        whole = (filled, *(it for it in pieces if len(it) >= MIN_SECRET_LENGTH), *_inside(label, filled))
        # The operator's own name for a variable says something too. Ours starts with the upstream's, which does not.
        named = [stored[it] for it in variables if _SECRET_WORD.fullmatch(_words(it.removeprefix(prefix))[-1])]
        guess = _guess(label.removeprefix(prefix), filled, whole, may_be_a_word=place != "Header")
        return Value(label, place, (*guess, *named), whole)

    for place, texts in (("Header", upstream.headers), ("Environment variable", upstream.env)):
        yield from (value(label, place, text) for label, text in texts.items() if REFERENCE.search(text))
    for url in _addresses(upstream):
        if parts := _URL.fullmatch(expand(url, stored).strip()):
            for label, text in _parameters(parts[3]):
                if f"{label}={text}" not in url:
                    whole = (text, unquote(text))
                    yield Value(label or "query", "Query parameter", _guess(label, unquote(text), whole), whole)
            for variable in REFERENCE.findall(url.partition("?")[0]):
                if stored[variable] in parts[2]:
                    yield value(variable, "Part of the address", f"${{{variable}}}")
                elif _URL.fullmatch(stored[variable]):
                    yield Value(variable, "Address", tuple(_spans(parts[2], in_url=True)), (stored[variable],))
    words = upstream.command or ()
    for before, word in zip(("", *words), words, strict=False):
        flag = _FLAG.fullmatch(word) or (None if "=" in before else _FLAG.fullmatch(before))
        for variable in REFERENCE.findall(word):
            yield value(flag[1] if flag else variable, "Argument", f"${{{variable}}}")


def _guess(name: str, text: str, whole: tuple[str, ...], *, may_be_a_word: bool = True) -> tuple[str, ...]:
    if text.lower() in ("true", "false", "0", "1"):
        return ()
    words = _words(name)
    if _SECRET_WORD.fullmatch(words[-1]) or "webhook" in words:
        return whole
    if _URL.fullmatch(text):
        return tuple(_inside(name, text))
    if redact_text(text) != text:
        return whole
    hints_at_a_secret = any(map(_SECRET_WORD.fullmatch, words))
    if _SETTING_WORD.fullmatch(words[-1]):
        # An id is as random as a secret, and so is a generated folder.
        is_in_doubt = hints_at_a_secret if words[-1] == "id" else _RANDOM.search(text) and not _PATH.fullmatch(text)
        return whole if is_in_doubt else ()
    if hints_at_a_secret:
        return whole
    is_plain = _SETTING_SHAPE.fullmatch(text) or (may_be_a_word and _WORD.fullmatch(text))
    return () if (is_plain and not _RANDOM.search(text)) or len(text) < MIN_SECRET_LENGTH else whole


def _inside(name: str, text: str) -> Iterator[str]:
    """The secrets within a value, which may come back without the rest of it."""
    if parts := _URL.fullmatch(text):
        yield from _login(parts[1])
        yield from _spans(parts[2], in_url=True)
        for label, value in _parameters(parts[3]):
            yield from _guess(label, unquote(value), (value, unquote(value)))
    elif _words(name)[-1] == "cookie":
        cookies = (pair.strip().partition("=") for pair in text.split(";"))
        yield from (secret for label, _, it in cookies for secret in _guess(label, it, (it,), may_be_a_word=False))
    else:
        found = (*_spans(text, in_url=False), *re.findall(r"(?i)(?:^\w+ |\b(?:bearer|basic) )([^\s\"',;]+)", text))
        yield from (it for it in found if len(it) >= MIN_SECRET_LENGTH)


def _login(login: str | None) -> tuple[str, ...]:
    """A user's name is a secret only where it stands alone, as a token does."""
    user, _, password = (login or "").partition(":")
    secrets = [password, *([user] if _RANDOM.search(user) else [])] if password else [user]
    return tuple(form for it in secrets if it for form in (it, unquote(it)))


def _spans(text: str, *, in_url: bool) -> list[str]:
    found: list[str] = []

    def note(secret: str) -> str:
        found.append(secret)
        return secret

    swap_secrets(f"://{text}" if in_url else text, swap=note, in_url=in_url)
    return found


def _parameters(query: str | None) -> list[tuple[str, str]]:
    pairs = (pair.partition("=") for pair in (query or "").split("&") if pair)
    return [(name, value) if equals else ("", name) for name, equals, value in pairs]


def _addresses(upstream: UpstreamPolicy) -> list[str]:
    return [url for url in (upstream.url, upstream.document_url, upstream.base_url) if url]


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) or [""]

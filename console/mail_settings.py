"""Turns TOOLWEIR_EMAIL_URL into Django's mail settings."""

from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured

from registry.policy.http import LOOPBACK_NAMES

_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465}


@dataclass(frozen=True)
class Mail:
    scheme: str = ""
    host: str = ""
    port: int = 0
    user: str = ""
    password: str = ""
    sender: str = "Toolweir <toolweir@localhost>"


def read_mail_url(url: str, *, public_host: str) -> Mail:
    """An error never quotes the URL: it holds a password."""
    if not url:
        return Mail()
    try:
        parts = urlsplit(url)
        default, port = _PORTS[parts.scheme], parts.port
    except (KeyError, ValueError):
        raise _unusable("It needs the scheme smtp, smtp+tls or smtps, and any port must be a number.") from None
    name, _, sender = unquote(parts.query).partition("=")
    if not parts.hostname or parts.path.strip("/") or parts.fragment:
        raise _unusable("It needs a host and no path. In a password, write / as %2F, ? as %3F and # as %23.")
    if parts.query and (name != "from" or "@" not in sender or "&" in parts.query or not sender.isprintable()):
        raise _unusable("Its one option is from, an email address.")
    if parts.password and parts.scheme == "smtp" and parts.hostname not in LOOPBACK_NAMES:
        raise _unusable("With smtp:// the password would travel unencrypted.")
    user = unquote(parts.username or "")
    sender = sender or f"Toolweir <{user if '@' in user else f'toolweir@{public_host}'}>"
    return Mail(parts.scheme, parts.hostname, port or default, user, unquote(parts.password or ""), sender)


def _unusable(cause: str) -> ImproperlyConfigured:
    example = "smtp+tls://user:password@mail.example.com?from=toolweir@example.com"
    return ImproperlyConfigured(f"TOOLWEIR_EMAIL_URL cannot be used. {cause} Write it as {example}.")

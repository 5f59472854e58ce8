"""Failures as the adapters see them, and the one place where they are worded and cleared of secrets."""

import json
from typing import Any
from urllib.parse import quote, quote_plus

from registry.policy.http import Challenge
from registry.policy.text.jsontext import storable
from registry.upstreams.protocol import Interrupted, Rejected, Target, Unavailable, UpstreamError

MAX_MESSAGE_CHARS = 2000
MAX_DETAIL_CHARS = 4000


class Fault(Exception):
    """`cause` completes the sentence "Upstream 'x' ...". `sent` is true if the request may have been carried out."""

    def __init__(self, cause: str, *, sent: bool = False, detail: str = "", challenge: Challenge | None = None) -> None:
        super().__init__(cause)
        self.challenge = challenge
        self.cause = cause
        self.sent = sent
        self.detail = detail


class Dropped(Fault):
    """The connection or the process went away."""


class Flooded(Fault):
    """The upstream said too much while it worked on a request, so we stopped waiting for its answer."""


class SessionLost(Fault):
    """The upstream no longer knows the session, and so did not look at the request."""


class BadStatus(Fault):
    def __init__(self, cause: str, *, status: int, sent: bool, detail: str, challenge: Challenge | None = None) -> None:
        super().__init__(cause, sent=sent, detail=detail, challenge=challenge)
        self.status = status


class RpcError(Fault):
    def __init__(self, error: Any) -> None:
        fields = error if isinstance(error, dict) else {"message": error}
        code = fields.get("code")
        self.code: int = code if type(code) is int else -32603
        self.data = fields.get("data")
        super().__init__(f"answered with error {self.code}: {fields.get('message') or 'no reason given'}")


def explain(fault: Fault, target: Target) -> UpstreamError:
    secrets = secrets_of(target)
    message = storable(f"Upstream {target.name!r} {redact(fault.cause, secrets)}", MAX_MESSAGE_CHARS)
    if isinstance(fault, RpcError):
        return Rejected(message, code=fault.code, data=redact(fault.data, secrets))
    kind = Interrupted if fault.sent else Unavailable
    detail = storable(redact(fault.detail, secrets), MAX_DETAIL_CHARS)
    return kind(f"{message}.", detail=detail, challenge=fault.challenge)


def secrets_of(target: Target) -> list[str]:
    """Every spelling in which a secret might be echoed, longest first."""
    spellings = set()
    for value in filter(None, target.all_secrets):
        raw = value.encode(errors="replace")
        spellings |= {value, quote(raw, safe=""), quote_plus(raw), json.dumps(value)[1:-1]}
    return sorted(spellings, key=len, reverse=True)


def redact(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {redact(key, secrets): redact(child, secrets) for key, child in value.items()}
    if isinstance(value, list):
        return [redact(child, secrets) for child in value]
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "[redacted]")
    return value

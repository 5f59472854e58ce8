"""Encryption of stored secrets, and hashing of the tokens that we mint."""

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from registry.policy.text.jsontext import dumps


def new_token(prefix: str) -> str:
    return f"{prefix}_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """Tokens are 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def token_hint(token: str) -> str:
    return token[:10]


def encryption_keys() -> tuple[str, ...]:
    """The first encrypts; the others still decrypt. The file is read each time, so that it can change while we run."""
    path = settings.ENCRYPTION_KEY_FILE
    return tuple(path.read_text().split() if path else settings.ENCRYPTION_KEYS)


@cache
def cipher_of(*keys: str) -> MultiFernet:
    return MultiFernet([Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest())) for key in keys])


def encrypt(values: Mapping[str, str]) -> str:
    return cipher_of(*encryption_keys()).encrypt(dumps(values).encode()).decode()


def decrypt(ciphertext: str) -> dict[str, str]:
    """Empty when no configured key opens it: the secrets then count as missing, and must be entered again."""
    try:
        return dict(json.loads(cipher_of(*encryption_keys()).decrypt(ciphertext)))
    except InvalidToken:
        return {}

"""Short-lived signed statements that tell an upstream who calls, and the public keys that check them."""

import json
import secrets
from datetime import timedelta
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from django.conf import settings
from django.utils import timezone
from jwt.algorithms import ECAlgorithm

from registry.encryption import decrypt, encrypt
from registry.models import SigningKey
from registry.policy.text.jsontext import Json, dumps
from registry.services.releases.state import policy_lock

LIFETIME = timedelta(minutes=2)
ALGORITHM = "ES256"


def sign_statement(audience: str, claims: Json) -> str:
    now, key = timezone.now(), jwt.PyJWK(_private_key())
    claims = {"iss": settings.PUBLIC_URL, "aud": audience, "iat": now, "exp": now + LIFETIME, **claims}
    return jwt.encode(claims, key.key, ALGORITHM, headers={"kid": key.key_id})


def key_set() -> Json:
    _private_key()
    return {
        "keys": [json.loads(text) for text in SigningKey.objects.order_by("-pk").values_list("public", flat=True)[:2]]
    }


def _stored() -> dict[str, str]:
    newest = SigningKey.objects.order_by("-pk").first()
    return decrypt(newest.sealed) if newest else {}


def _private_key() -> dict[str, Any]:
    """Made on first use, and again if no encryption key opens it."""
    if stored := _stored():
        return stored
    with policy_lock():
        if not _stored():
            key, about = ec.generate_private_key(ec.SECP256R1()), {"kid": secrets.token_hex(8), "alg": ALGORITHM}
            public = {**ECAlgorithm.to_jwk(key.public_key(), as_dict=True), **about, "use": "sig"}
            SigningKey.objects.create(
                public=dumps(public), sealed=encrypt({**ECAlgorithm.to_jwk(key, as_dict=True), **about})
            )
        return _stored()

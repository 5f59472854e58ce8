"""What several ways in must read alike."""

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})
"""As `urlsplit` gives a host."""


def bearer_token(authorization: str) -> str:
    """Empty for any other scheme."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""

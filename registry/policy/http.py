"""What several ways in and out must read alike."""

import re
from dataclasses import dataclass
from typing import Self

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})
"""As `urlsplit` gives a host."""
_PART = re.compile(r'([\w.~+-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')
_SCOPE = re.compile(r"[!#-\[\]-~]{1,200}")
_MAX_SCOPES = 100


def bearer_token(authorization: str) -> str:
    """Empty for any other scheme."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


@dataclass(frozen=True)
class Challenge:
    """A 401 or a 403, and what its `WWW-Authenticate` says about bearer tokens."""

    status: int
    error: str = ""
    scope: str = ""
    resource_metadata: str = ""

    @classmethod
    def read(cls, status: int, header: str) -> Self:
        said: dict[str, str] = {}
        scheme = "bearer"
        for part in _PART.finditer(header[:8000]):
            name, quoted, bare = part[1].lower(), part[2], part[3]
            if quoted is None and bare is None:
                scheme = name
            elif scheme == "bearer":
                said.setdefault(name, bare or re.sub(r"\\(.)", r"\1", quoted or ""))
        # Version 1 of the Python SDK names the scope only in prose.
        in_prose = re.fullmatch(r"Required scope: (\S+)", said.get("error_description", ""))
        scope = scopes(said.get("scope") or (in_prose[1] if in_prose else ""))
        return cls(status, said.get("error", ""), scope, said.get("resource_metadata", ""))

    @property
    def wants_more_scope(self) -> bool:
        return self.error == "insufficient_scope" and bool(self.scope)


def scopes(*lists: str | None) -> str:
    """The union of lists of scopes, in order. Servers write them, so only what may be a scope is kept."""
    names = dict.fromkeys(name for it in lists for name in (it or "").split() if _SCOPE.fullmatch(name))
    return " ".join(list(names)[:_MAX_SCOPES])

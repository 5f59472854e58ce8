"""An HTTP API's credentials, in the places where a request carries them."""

import base64
from dataclasses import dataclass, field

from registry.policy.upstreams.openapi.auth import KEY_LOCATIONS
from registry.policy.upstreams.openapi.route import Place
from registry.policy.upstreams.openapi.styles import escaped
from registry.upstreams.faults import Fault
from registry.upstreams.protocol import Target


@dataclass
class Credentials:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    query: list[str] = field(default_factory=list, repr=False)
    cookies: list[str] = field(default_factory=list, repr=False)

    @property
    def places(self) -> set[tuple[str, str]]:
        texts = {"header": list(self.headers), "query": self.query, "cookie": self.cookies}
        return {(location, text.partition("=")[0].lower()) for location in texts for text in texts[location]}


def basic_token(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode(errors="replace")).decode()


def credentials_of(target: Target, key_place: Place | None, *, needs_key: bool = True) -> Credentials:
    """`key_place` is where the document puts an API key."""
    auth = dict(target.auth)
    found = Credentials({name.lower(): value.strip() for name, value in target.headers})
    found.cookies += filter(None, map(str.strip, found.headers.pop("cookie", "").split(";")))
    if "bearer" in auth:
        found.headers["authorization"] = f"Bearer {auth['bearer'].strip().removeprefix('Bearer ')}"
    elif auth.keys() & {"username", "password"}:
        found.headers["authorization"] = f"Basic {basic_token(auth.get('username', ''), auth.get('password', ''))}"
    if not (key := auth.get("api_key", "").strip()):
        return found
    stated = (key_place["location"], key_place["name"]) if key_place else ("", "")
    location, name = next(((it, auth[it]) for it in KEY_LOCATIONS if it in auth), stated)
    if location == "header":
        found.headers[name.lower()] = key
    elif location == "query":
        found.query.append(f"{escaped(name)}={escaped(key)}")
    elif location == "cookie":
        found.cookies.append(f"{name}={key}")
    elif needs_key:
        raise Fault("has an API key, and its document does not say where that goes. An admin must name its place")
    return found

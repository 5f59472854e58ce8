"""Groups calls into sessions, by the first sign that a request gives."""

import base64
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mcp_types import CLIENT_INFO_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from registry.calllog.calls import Grouping
from registry.gateway.clients.callers import Caller
from registry.models import Session
from registry.policy.text.jsontext import Json, dumps, loads, storable
from registry.policy.upstreams.relays import APPS

SESSION_META_KEY = "toolweir/session"
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")
_CAPABILITIES = ("elicitation", "roots", "sampling", "extensions")
_PARTS = (("elicitation", "form"), ("elicitation", "url"), ("sampling", "tools"), ("extensions", APPS))


@dataclass(frozen=True)
class Handshake:
    """What a legacy client said of itself. It travels in the session id, so that any process can serve the session."""

    id: str = ""
    client: str = ""
    capabilities: frozenset[str] = frozenset()
    """Each by its name, and each part of one as `elicitation.url`."""
    revision: str = ""


def mint_session_id(params: Any) -> str:
    params = params if isinstance(params, dict) else {}
    declared: Json = params["capabilities"] if isinstance(params.get("capabilities"), dict) else {}
    capabilities = [name for name in _CAPABILITIES if name in declared]
    for name, part in _PARTS:
        if name in capabilities and isinstance(declared[name], dict) and part in declared[name]:
            capabilities.append(f"{name}.{part}")
    revision = [params["protocolVersion"]] if params.get("protocolVersion") in HANDSHAKE_PROTOCOL_VERSIONS else []
    said = dumps([_client_name(params.get("clientInfo")), capabilities, *revision])
    return f"{secrets.token_hex(12)}.{base64.urlsafe_b64encode(said.encode()).decode().rstrip('=')}"


@lru_cache(maxsize=1024)
def handshake_of(session_id: str) -> Handshake:
    """Not signed: a client that alters it misdescribes only itself."""
    minted, _, said = session_id.partition(".")
    try:
        client, capabilities, *revision = loads(base64.urlsafe_b64decode(said + "=="))
        return Handshake(minted[:64], storable(client, 100), frozenset(map(str, capabilities)), "".join(revision))
    except (ValueError, TypeError):
        return Handshake(minted[:64])


def group_call(caller: Caller, headers: Mapping[str, str], meta: Json) -> Grouping:
    handshake = handshake_of(headers.get("mcp-session-id", ""))
    # HTTP hands us a header's bytes as Latin-1; people write labels in UTF-8.
    label = headers.get("x-toolweir-session", "").encode("latin-1").decode(errors="replace")
    trace = _TRACEPARENT.match(str(meta.get("traceparent") or headers.get("traceparent", "")))
    client = _client_name(meta.get(CLIENT_INFO_META_KEY)) or handshake.client
    if caller.run_id:
        return grouping(caller, Session.Source.RUN, str(caller.run_id), label=caller.run_name, client=client)
    if label := storable(label or str(meta.get(SESSION_META_KEY) or ""), 200):
        return grouping(caller, Session.Source.LABEL, label, label=label, client=client)
    signs = [(Session.Source.CONNECTION, handshake.id)] if handshake.id else []
    signs += [(Session.Source.TRACE, trace[1])] if trace else []
    if not signs:
        return grouping(caller, Session.Source.INFERRED, "", client=client)
    # Some clients make a new connection, or a new trace, for every call.
    weaker = [*signs[1:], (Session.Source.INFERRED, f"{','.join(caller.scenes)}:{client}")]
    fallbacks = tuple((_key(caller, source, sign), source.value) for source, sign in weaker)
    return grouping(caller, *signs[0], client=client, fallbacks=fallbacks)


def grouping(
    caller: Caller,
    source: Session.Source,
    sign: str,
    *,
    label: str = "",
    client: str = "",
    fallbacks: tuple[tuple[str, str], ...] = (),
) -> Grouping:
    return Grouping(
        key=_key(caller, source, sign),
        source=source.value,
        label=label,
        client=client,
        person=caller.person.name if caller.person else "",
        scene=", ".join(dict.fromkeys(caller.scenes)),
        fallbacks=fallbacks,
    )


def _key(caller: Caller, source: Session.Source, sign: str) -> str:
    """It starts with the agent, so that no client can join another's session."""
    return f"{caller.agent_id}:{source.value}:{sign}"


def _client_name(info: Any) -> str:
    if not isinstance(info, dict):
        return ""
    return storable(f"{info.get('name', '')} {info.get('version', '')}".strip(), 100)

"""Keeps the whole text of a result that was cut, or of a task, for the agent that got it, on any process.

The table holds neither a result's id nor anything that opens without it, so it shows no more than the log does.
"""

import base64
import hmac
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.utils import timezone

from registry.encryption import encryption_keys, token_hash
from registry.models import Call, KeptResult, Outcome
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.trials import reached_by
from registry.policy.results.reading_on import KEPT_MINUTES, MAX_KEPT_CHARACTERS
from registry.policy.text.jsontext import digest, dumps

MAX_RESULTS_PER_AGENT = 200
MAX_BYTES_PER_AGENT = 32 << 20
_UNLOGGED = "u"
"""Opens the id of a result whose payloads stay out of the log, so that this is known before it is looked up."""


@dataclass(frozen=True)
class Reader:
    agent_id: int
    run_id: int | None
    role: str

    def key_of(self, result_id: str) -> str:
        return token_hash(dumps([self.agent_id, self.run_id, result_id]))


def result_id_for(reader: Reader, tool_key: str, text: str, *, is_logged: bool) -> str:
    """The same for the same answer, or loop rules and findings would take every repeat for news."""
    said = f"{reader.key_of(tool_key)}{text}".encode(errors="surrogatepass")
    return ("r" if is_logged else _UNLOGGED) + hmac.digest(encryption_keys()[0].encode(), said, "sha256").hex()[:20]


def is_unlogged(result_id: object) -> bool:
    return isinstance(result_id, str) and result_id.strip().startswith(_UNLOGGED)


@dataclass(frozen=True)
class Kept:
    text: str
    length: int
    """Of the whole, which may be more than was kept."""
    waiting: list[str]
    """The rules with `after` that would have masked it, had they been set off."""


def seal(result_id: str, text: str, waiting: Iterable[str] = ()) -> str:
    kept = f"{','.join([str(len(text)), *waiting])} {text[:MAX_KEPT_CHARACTERS]}".encode(errors="surrogatepass")
    return _cipher(result_id).encrypt(zlib.compress(kept, 1)).decode()


def unseal(result_id: str, content: str) -> Kept | None:
    """None once the key that it was kept under is forgotten."""
    try:
        kept = zlib.decompress(_cipher(result_id).decrypt(content))
    except InvalidToken:
        return None
    head, _, text = kept.decode(errors="surrogatepass").partition(" ")
    length, *waiting = head.split(",")
    return Kept(text, int(length), waiting)


def _cipher(result_id: str) -> MultiFernet:
    keys = (hmac.digest(key.encode(), f"kept {result_id}".encode(), "sha256") for key in encryption_keys())
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


def keep_result(
    reader: Reader, result_id: str, content: str, *, tool_key: str, call_id: int | None, snapshot: Snapshot
) -> None:
    """The caller holds the agent's lock. The agent's oldest results make room."""
    inner = Call.objects.filter(pk__gt=call_id, parent=call_id, outcome=Outcome.OK) if call_id else Call.objects.none()
    inner = inner.exclude(tool_key=tool_key)
    keys, now = [tool_key, *sorted(inner.values_list("tool_key", flat=True).distinct())], timezone.now()
    KeptResult(
        key=reader.key_of(result_id),
        agent_id=reader.agent_id,
        tool_keys=dumps(keys),
        policy_digest=_policy_digest(snapshot, reader.role, keys),
        size=len(content),
        expires_at=now + timedelta(minutes=KEPT_MINUTES),
        content=content,
    ).save()
    own, total, surplus = KeptResult.objects.filter(agent=reader.agent_id), 0, []
    for index, (key, size, expires_at) in enumerate(
        own.order_by("-expires_at").values_list("key", "size", "expires_at")
    ):
        total += size
        if index >= MAX_RESULTS_PER_AGENT or total > MAX_BYTES_PER_AGENT or expires_at <= now:
            surplus.append(key)
    if surplus:
        own.filter(key__in=surplus).delete()


def find_result(reader: Reader, result_id: str, snapshot: Snapshot) -> tuple[list[str], str] | None:
    """The tools that it came from, the called one first, and its sealed content."""
    kept = KeptResult.objects.filter(key=reader.key_of(result_id), expires_at__gt=timezone.now()).first()
    if kept is None:
        return None
    keys: list[str] = json.loads(kept.tool_keys)
    return (keys, kept.content) if kept.policy_digest == _policy_digest(snapshot, reader.role, keys) else None


def _policy_digest(snapshot: Snapshot, role: str, keys: Iterable[str]) -> str:
    """A newer `select`, mask or `capture` may hide what was kept before it."""
    tools = [it for key in keys if (tool := snapshot.tools.get(key)) for it in reached_by(snapshot, tool)]
    overrides = [snapshot.entries.get(("tools", tool.key)) for tool in tools]
    captured = [upstream.capture for tool in tools if (upstream := snapshot.upstreams.get(tool.upstream))]
    return digest([role, overrides, captured, dict(snapshot.texts("rules"))])

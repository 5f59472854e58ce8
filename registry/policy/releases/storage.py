"""How a release is stored: as what it changed, in a chain that starts again from a whole copy now and then.

Format 1 is a whole snapshot in plain JSON. It is still read, and is never part of a chain.
"""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import zstandard

from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.diff import changed_addresses
from registry.policy.text.jsontext import dumps

FORMAT = 2
LONGEST_CHAIN = 100
"""Reading a release takes at most this many rows, whose changes together are no larger than the policy."""


@dataclass(frozen=True)
class Stored:
    depth: int
    """How many of the releases just before it are needed too. A whole copy needs none."""
    weight: int
    """The characters that the chain has changed since its whole copy."""
    digest: str
    """Of the snapshot that it stands for."""
    changes: str

    @classmethod
    def of(cls, text: str) -> Self | None:
        """None for format 1."""
        if text.startswith('{"format":1,'):
            return None
        document = json.loads(text)
        if (found := document.pop("format")) > FORMAT:
            raise ValueError("This release was published by a newer Toolweir. Upgrade this process.")
        return cls(**document) if found == FORMAT else None

    def __str__(self) -> str:
        return dumps({"format": FORMAT, **vars(self)})


def whole(snapshot: Snapshot) -> str:
    return str(Stored(0, 0, snapshot.digest, _packed(snapshot, sorted(snapshot.entries))))


def following(previous: str | None, before: Snapshot, after: Snapshot) -> str:
    """The text for `after`, where `previous` is that of the release before it."""
    last = Stored.of(previous) if previous else None
    if last is None or last.digest != before.digest or last.depth + 1 >= LONGEST_CHAIN:
        return whole(after)
    changed = changed_addresses(before, after)
    weight = last.weight + sum(len(after.entries.get(it) or before.entries[it]) for it in changed)
    if weight > sum(map(len, after.entries.values())):
        return whole(after)
    return str(Stored(last.depth + 1, weight, after.digest, _packed(after, changed)))


def depth_of(text: str) -> int:
    return stored.depth if (stored := Stored.of(text)) else 0


def opened(*chain: str) -> Snapshot:
    """From a whole copy and what followed it."""
    links = [it for it in map(Stored.of, chain) if it]
    if not links:
        return Snapshot.from_text(chain[-1])
    snapshot = _changed({}, links)
    if snapshot.digest != links[-1].digest:
        raise ValueError("This release cannot be read: one before it was changed or removed. Restore a backup.")
    return snapshot


def opened_after(known: Snapshot, text: str) -> Snapshot | None:
    """Without its chain, if `known` is the release before it. Calls wait while a gateway reads a new release."""
    link = Stored.of(text)
    if not (link and link.depth and known.entries):
        return None
    snapshot = _changed(dict(known.entries), [link])
    return snapshot if snapshot.digest == link.digest else None


def _changed(entries: dict[Address, str], links: Iterable[Stored]) -> Snapshot:
    for link in links:
        for section, key, text in json.loads(zstandard.decompress(base64.b64decode(link.changes))):
            if text is None:
                entries.pop((section, key), None)
            else:
                entries[section, key] = text
    return Snapshot(dict(sorted(entries.items())))


def _packed(snapshot: Snapshot, addresses: Iterable[Address]) -> str:
    rows = dumps([(*address, snapshot.entries.get(address)) for address in addresses])
    return base64.b64encode(zstandard.compress(rows.encode())).decode()

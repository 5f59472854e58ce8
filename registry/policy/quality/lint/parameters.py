"""Parameters that say nothing of what they take."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from registry.policy.quality.lint.meanings import meanings_of
from registry.policy.quality.lint.subject import Note, Subject, listed
from registry.policy.schemas.samples import plain_schema
from registry.policy.tools.naming import IDENTIFIER, is_paging

_PLAIN = frozenset({"url", "query", "text", "title", "message", "content", "description", "topic", "owner", "repo"})
_WIDESPREAD = 4


def undocumented(subjects: Sequence[Subject]) -> Iterator[Note]:
    """A parameter that many of an upstream's tools share is one fault, and gets one note."""
    users = defaultdict(list)
    for subject in subjects:
        for name in _undescribed(subject):
            users[subject.group, name].append(subject)
    for (_, name), group in users.items():
        if len(group) >= _WIDESPREAD:
            yield _note(group, [name])
    for subject in subjects:
        if names := [name for name in _undescribed(subject) if len(users[subject.group, name]) < _WIDESPREAD]:
            yield _note([subject], names)


def _note(subjects: list[Subject], names: list[str]) -> Note:
    have = "has" if len(names) == 1 else "have"
    message = f"{listed(names)} {have} no description in {listed([it.name for it in subjects])}."
    fix = f"Say what {names[0]} takes: its form, where the value comes from, and an example."
    return Note("undocumented_parameters", "warning", tuple(subjects), message, fix)


@lru_cache(maxsize=20_000)
def _undescribed(subject: Subject) -> list[str]:
    return [name for name in subject.parameters if not (name in _PLAIN or is_paging(name) or _is_told(subject, name))]


def _is_told(subject: Subject, name: str) -> bool:
    root = subject.definition["inputSchema"]
    own = plain_schema(root, subject.parameters[name])
    items = plain_schema(root, own["items"]) if isinstance(own.get("items"), dict) else {}
    if any(
        node.get(part) for node in (own, items) for part in ("description", "enum", "const", "format", "properties")
    ):
        return True
    words = set(meanings_of(name)) - {"name"}
    is_spoken_of = bool(words) and words <= subject.said and not IDENTIFIER.search(name)
    if is_spoken_of or (own.get("type") in ("boolean", "integer", "number") and ("default" in own or len(name) == 1)):
        return True
    return bool(re.search(rf"""[`'"]{re.escape(name)}\b|\b{re.escape(name)}( \(|:)""", subject.description))

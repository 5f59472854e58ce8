"""Rules with `after`: which calls leave a mark on a credential, and which marks set a rule off."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from registry.policy.config.patterns import denied_by
from registry.policy.rules.entry import RulePolicy
from registry.policy.tools.tool import Tool

_MOST_NAMED = 3
"""Calls for each item of `after`."""


@dataclass(frozen=True)
class Holder:
    """Whose calls count together. Never a session: a client could start another."""

    name: str
    trees: tuple[int, ...] = ()
    """The root of its run, and then of each run that this one resumes."""

    @property
    def tree(self) -> int:
        return self.trees[0] if self.trees else 0

    @property
    def shared_trees(self) -> tuple[int, ...]:
        """Empty for all: a key hears from every run that it starts, and briefs each. Two runs share only the key's."""
        return (0, *self.trees) if self.trees else ()


class Mark(NamedTuple):
    """The latest call of one tool that matched one pattern."""

    pattern: str
    tool_key: str
    call_id: int
    at: float


SetOff = Mapping[str, tuple[Mark, ...]]
"""By rule, the calls that make it apply."""


def alternatives(item: str) -> list[str]:
    """An item of `after` is met by a call that matches any of its patterns, which `|` separates."""
    return [pattern for pattern in re.split(r"\s*\|\s*", item.strip()) if pattern]


def _digest(pattern: str) -> str:
    return hashlib.sha256(pattern.encode(errors="replace")).hexdigest()[:32]


@lru_cache(maxsize=4096)
def _digests(item: str) -> frozenset[str]:
    return frozenset(map(_digest, alternatives(item)))


class Sequences:
    """A snapshot's rules with `after`. Those that only observe leave marks too, and so are ready once enforced."""

    def __init__(self, rules: Mapping[str, RulePolicy]) -> None:
        self._rules = [rule for rule in rules.values() if rule.after]
        self._matched: dict[tuple[str, str], tuple[str, ...]] = {}
        self.longest = max((rule.lasts for rule in self._rules), default=0)

    def matched_by(self, role: str, tool: Tool) -> tuple[str, ...]:
        """The patterns for which a call of this role to this tool leaves a mark."""
        if not self._rules or tool.is_built_in:
            return ()
        if (found := self._matched.get((role, tool.key))) is None:
            items = (item for rule in self._rules if rule.binds(role) for item in rule.after)
            patterns = dict.fromkeys(pattern for item in items for pattern in alternatives(item))
            found = self._matched[role, tool.key] = tuple(_digest(it) for it in patterns if denied_by([it])(tool))
        return found


def set_off_by(marks: Iterable[Mark], rules: Mapping[str, RulePolicy], now: float) -> SetOff:
    newest_first, found = sorted(marks, key=lambda mark: -mark.at), {}
    for name, rule in rules.items():
        fresh = [mark for mark in newest_first if mark.at > now - rule.lasts]
        met = [[mark for mark in fresh if mark.pattern in _digests(item)][:_MOST_NAMED] for item in rule.after]
        if all(met):
            calls = {(mark.call_id, mark.tool_key): mark for marks in met for mark in marks}
            found[name] = tuple(calls[key] for key in sorted(calls))
    return found


@dataclass(frozen=True)
class Watch:
    """What rules with `after` need of one call's admission."""

    holder: Holder
    matched: tuple[tuple[str, str], ...]
    """The marks that it leaves: each a pattern and a tool's key."""
    unmet: Mapping[str, RulePolicy]
    """The rules that cover it, and were not set off when it was judged."""

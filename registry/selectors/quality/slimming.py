"""Smaller surfaces that a role's past sessions would have been content with."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

from registry.models import Call
from registry.policy.config.patterns import selected_by
from registry.policy.config.snapshot import Snapshot
from registry.policy.quality.slimming import FEWEST_SESSIONS, used_together
from registry.policy.text.jsontext import digest
from registry.policy.text.words import stem_of, words_of
from registry.policy.tools.naming import nouns_of
from registry.policy.tools.surface import Surface, surface
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.tools.use import recent_sessions, recent_usage

SESSIONS_READ = 500


@dataclass(frozen=True)
class Suggestion:
    kind: Literal["scene", "removal"]
    role: str
    name: str
    """For a scene, one that is free."""
    tools: list[str]
    """The keys to keep in the scene, or to take from the role."""
    tokens_now: int
    tokens_saved: int
    sessions: int
    covered: float
    """The share of those sessions that used only tools which would remain."""

    @property
    def id(self) -> str:
        return digest([self.kind, self.role, self.tools])[:16]


def suggestions_for(role: str) -> list[Suggestion]:
    draft = draft_snapshot()
    draft.require("roles", role)
    whole = Surface(tuple(served for served in surface(draft, role).held if not served.tool.is_built_in))
    sessions = [used for tools in _tools_by_session(role) if (used := tools.intersection(whole.by_key))]
    if len(sessions) < FEWEST_SESSIONS:
        return []

    def measured(
        kind: Literal["scene", "removal"], name: str, named: frozenset[str], kept: frozenset[str]
    ) -> Suggestion:
        saved = sum(served.tokens for key, served in whole.by_key.items() if key not in kept)
        covered = sum(tools <= kept for tools in sessions) / len(sessions)
        return Suggestion(
            kind, role, name, sorted(named), whole.tokens, min(saved, whole.tokens), len(sessions), covered
        )

    known = [
        frozenset(it.tool.key for it in whole.listed if selected_by(scene)(it.tool)) for scene in draft.scenes.values()
    ]
    found: list[Suggestion] = []
    for group in used_together(sessions):
        if group not in known and len(group) < len(whole.listed):
            found.append(measured("scene", _name_for(draft, group, [it.name for it in found]), group, group))
    # A tool that the role does not have live has had no chance to be used.
    idle = frozenset(surface(live_snapshot(), role).by_key).intersection(whole.by_key).difference(*sessions)
    if idle := idle.difference(_called_at_all(role)):
        found.append(measured("removal", "", idle, frozenset(whole.by_key) - idle))
    return found


def _tools_by_session(role: str) -> list[frozenset[str]]:
    """Inner calls count: a scene without the detail tool would lose an expansion."""
    latest = list(recent_sessions().filter(role=role).order_by("-last_at").values_list("pk", flat=True)[:SESSIONS_READ])
    used = defaultdict(set)
    for session, key in Call.objects.filter(session__in=latest).values_list("session", "tool_key").distinct():
        used[session].add(key)
    return [frozenset(tools) for tools in used.values()]


def _called_at_all(role: str) -> set[str]:
    return set(recent_usage().filter(role=role).values_list("tool_key", flat=True).distinct())


def _name_for(draft: Snapshot, keys: frozenset[str], taken: list[str]) -> str:
    names = [key.partition("/")[2] for key in sorted(keys)]
    nouns = Counter(
        word for name in names for word in words_of(name) if stem_of(word) in nouns_of(name) and word.isascii()
    )
    upstream = Counter(key.partition("/")[0] for key in sorted(keys)).most_common(1)[0][0]
    name = "-".join([upstream, *(word for word, _ in nouns.most_common(1))])[:56]
    return next(it for it in (name, *(f"{name}-{n}" for n in range(2, 1000))) if it not in (*draft.scenes, *taken))

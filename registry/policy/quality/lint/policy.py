"""Lint of a policy: tools as they are served, and compared only with those that a role sees beside them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial

from registry.policy.config.checks import own_numbers
from registry.policy.config.entries import RolePolicy
from registry.policy.config.patterns import granted_by
from registry.policy.config.snapshot import Snapshot
from registry.policy.quality.lint.abbreviations import unexplained
from registry.policy.quality.lint.catalog import in_order, lint_subjects, over_limits
from registry.policy.quality.lint.leaks import data_leaks
from registry.policy.quality.lint.look_alikes import Confusions, look_alikes
from registry.policy.quality.lint.names import GLOSSARY, WAIVERS, Rule, WaiverPolicy
from registry.policy.quality.lint.parameters import undocumented
from registry.policy.quality.lint.single import notes_on
from registry.policy.quality.lint.subject import Note, Subject, listed
from registry.policy.quality.lint.thin import thin_descriptions
from registry.policy.teams.sharing import held_by
from registry.policy.tools.served import ServedTool, serve
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool

_LIKE_A_NAME = re.compile(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)+|[a-z]+[A-Z]\w+", re.ASCII)


@lru_cache(maxsize=20_000)
def _subject(served: ServedTool, waived: tuple[tuple[Rule, str], ...] = ()) -> Subject:
    tool, definition = served.tool, served.definition
    if tool.is_unclassified:  # Its hints are our caution, and nobody's claim.
        definition = definition | {"annotations": {}}
    method = tool.route["method"].upper() if tool.route else ""
    own_name = tool.policy.name or tool.original_name
    return Subject(tool.key, definition, own_name, tool.upstream, method, dict(waived) | tool.policy.waive)


@lru_cache(maxsize=20_000)
def _names_in(subject: Subject) -> frozenset[str]:
    prose = [subject.description, *(str(it.get("description", "")) for it in subject.parameters.values())]
    return frozenset(_LIKE_A_NAME.findall(" ".join(prose))).difference(subject.parameters)


class _Policy:
    def __init__(self, snapshot: Snapshot, role: str | None) -> None:
        self.snapshot = snapshot
        roles = {role: snapshot.roles[role]} if role else snapshot.roles
        self._grants = {name: held_by(snapshot, name) for name in roles} or {"": granted_by(RolePolicy(allow=("*",)))}
        self._holders: dict[str, frozenset[str]] = {}
        shown = (tool for tool in snapshot.tools.values() if not tool.policy.hidden)
        self.tools = {tool.key: tool for tool in shown if not role or self._grants[role](tool)}
        self.glossary = list(snapshot.texts(GLOSSARY))
        self._waived: dict[str, dict[Rule, str]] = defaultdict(dict)
        for text in snapshot.texts(WAIVERS).values():
            waiver = WaiverPolicy.model_validate_json(text)
            for key in waiver.tools:
                self._waived[key][waiver.rule] = waiver.reason

    def subject(self, tool: Tool, *, alone: bool = False) -> Subject:
        return _subject(serve(tool, {} if alone else self.tools), tuple(self._waived.get(tool.key, {}).items()))

    def holders(self, key: str) -> frozenset[str]:
        if key not in self._holders:
            tool = self.tools.get(key)
            self._holders[key] = frozenset(name for name, holds in self._grants.items() if tool and holds(tool))
        return self._holders[key]

    def together(self, one: Subject, other: Subject) -> bool:
        return bool(self.holders(one.key) & self.holders(other.key))

    def caller_ids(self, keys: Iterable[str]) -> Iterator[Note]:
        for tool in (self.tools[key] for key in keys):
            for fault, fix in own_numbers(tool):
                yield Note("caller_id", "warning", (self.subject(tool),), f"In {tool.name}, {fault}", fix)

    def unseen_mentions(self, keys: Iterable[str]) -> Iterator[Note]:
        by_name = {tool.name: tool for tool in self.snapshot.tools.values()}
        for key in keys:
            # With no tool in sight our own references drop out, and what is left is plain prose.
            subject, upstream = self.subject(self.tools[key], alone=True), self.tools[key].upstream
            for name in sorted(_names_in(subject)):
                other = self.snapshot.tools.get(f"{upstream}/{name}") or by_name.get(name)
                if other and (blind := sorted(self.holders(key) - self.holders(other.key))):
                    message = f"{subject.name} mentions {name}, which {listed(blind) or 'an agent'} cannot see."
                    fix = (
                        f"Write [[{other.key}]] in its place: that sentence is then left out where the tool is hidden."
                    )
                    yield Note("hidden_tool_mention", "warning", (subject,), message, fix)


def lint_policy(snapshot: Snapshot, role: str | None = None, confusions: Confusions | None = None) -> list[Note]:
    """Waived notes too."""
    if role:
        snapshot.require("roles", role)
    if ("lint", role) not in snapshot.memo:
        policy = _Policy(snapshot, role)
        subjects = {key: policy.subject(tool) for key, tool in policy.tools.items()}
        notes = [
            *lint_subjects(list(subjects.values()), policy.glossary),
            *policy.unseen_mentions(subjects),
            *policy.caller_ids(subjects),
            *data_leaks(snapshot, [role] if role else snapshot.roles, subjects),
            *_limits(snapshot, [role] if role else snapshot.roles, subjects),
        ]
        snapshot.memo["lint", role] = notes, partial(look_alikes, list(subjects.values()), policy.together)
    notes, find_alike = snapshot.memo["lint", role]
    # Traffic moves on under an unchanged snapshot, and only the look-alikes depend on it.
    seen, alike = snapshot.memo.get(("look-alikes", role), (None, []))
    if seen != (confusions or {}):
        seen = dict(confusions or {})
        alike = list(find_alike(seen))
        snapshot.memo["look-alikes", role] = seen, alike
    return in_order([*notes, *alike])


def _limits(snapshot: Snapshot, roles: Iterable[str], subjects: Mapping[str, Subject]) -> Iterator[Note]:
    found = defaultdict(list)
    for role in roles:
        for note in over_limits(
            [subjects[it.tool.key] for it in surface(snapshot, role).listed if it.tool.key in subjects]
        ):
            found[note].append(role)
    return (replace(note, message=f"For {listed(names)}: {note.message}") for note, names in found.items())


def lint_tool(snapshot: Snapshot, key: str, confusions: Confusions | None = None) -> list[Note]:
    """What concerns one tool, quickly enough to follow typing."""
    policy = _Policy(snapshot, None)
    if key not in policy.tools:
        return []
    subject = policy.subject(policy.tools[key])
    subjects = [subject if tool.key == key else policy.subject(tool) for tool in policy.tools.values()]
    alike = look_alikes(subjects, policy.together, confusions or {}, only=subject)
    notes = [
        *notes_on(subject),
        *undocumented([subject]),
        *thin_descriptions([subject]),
        *unexplained([subject], policy.glossary),
        *policy.unseen_mentions([key]),
        *policy.caller_ids([key]),
    ]
    return in_order([*notes, *over_limits([subject]), *alike])


def new_notes(before: Snapshot, after: Snapshot, confusions: Confusions | None = None) -> list[Note]:
    """What going from one to the other brings in."""
    known = {(note.rule, note.message) for note in lint_policy(before, None, confusions) if not note.waiver}
    notes = lint_policy(after, None, confusions)
    return [note for note in notes if not note.waiver and (note.rule, note.message) not in known]

"""A tool as lint reads it, and what lint says of it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from registry.policy.quality.lint.meanings import VERBS, meanings_of
from registry.policy.quality.lint.names import Rule
from registry.policy.schemas.editing import parameters_of, prune_definitions
from registry.policy.text.jsontext import Json, digest, dumps
from registry.policy.text.tokens import count_tokens

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
MAX_TEXT = 4000
_BOILERPLATE = re.compile(r"^[\w ]{1,20} \| |(Error Responses:|Needs a person's approval).*", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Subject:
    key: str
    definition: Json
    own_name: str
    """As its upstream calls it."""
    group: str = ""
    """Its upstream."""
    method: str = ""
    waived: Mapping[Rule, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    @cached_property
    def description(self) -> str:
        return str(self.definition.get("description") or "")[:MAX_TEXT]

    @cached_property
    def prose(self) -> str:
        """The description without what generators and the gateway add to every tool."""
        return _BOILERPLATE.sub("", self.description).strip()

    @cached_property
    def opening(self) -> str:
        return re.split(r"(?<=[.!?\u061f\u06d4\u0964])\s|[\n。\uff01\uff1f]", self.prose, maxsplit=1)[0]

    @cached_property
    def parameter_prose(self) -> str:
        return " ".join(str(it.get("description", "")) for it in self.parameters.values())[:MAX_TEXT]

    @cached_property
    def parameters(self) -> dict[str, Json]:
        return parameters_of(self.definition["inputSchema"])

    @cached_property
    def said(self) -> frozenset[str]:
        return frozenset(meanings_of(self.prose)[:80])

    @cached_property
    def named(self) -> frozenset[str]:
        return frozenset(meanings_of(self.own_name))

    @cached_property
    def names_its_upstream(self) -> bool:
        return not self.said.isdisjoint(meanings_of(self.group)[:1])

    @cached_property
    def effect(self) -> str:
        """By its hints. Empty where it has none."""
        hints = self.definition.get("annotations") or {}
        if hints.get("readOnlyHint"):
            return "read"
        if hints.get("destructiveHint"):
            return "destructive"
        return "write" if "readOnlyHint" in hints or "destructiveHint" in hints else ""

    @cached_property
    def core_tokens(self) -> int:
        schema = prune_definitions(self.definition["inputSchema"])
        return count_tokens(dumps([self.name, self.definition.get("description"), schema]))


class Likeness(NamedTuple):
    """How near two definitions are. Each share is from 0 to 1."""

    action: float
    name: float
    wording: float
    coverage: float
    """How much of each name the other's definition has too."""
    parameters: float
    may_write: bool
    """Neither is known only to read."""
    own_things: int
    """How many of the two act on a thing that the other does not name."""
    siblings: int
    """How many further tools have all the words that the two share."""


class Pair(NamedTuple):
    """Two look-alikes, their score from 0 to 1, and what it is made of."""

    one: Subject
    other: Subject
    score: float
    likeness: Likeness
    effects_differ: bool
    confusions: int

    @property
    def evidence(self) -> str:
        near = self.likeness
        action = "The same action" if near.action == 1 else "Related actions" if near.action > 0.5 else "Other actions"
        parts = [
            f"Names {near.name:.0%} alike, wording {near.wording:.0%}, parameters {near.parameters:.0%};",
            f"each mentions {near.coverage:.0%} of the other's name, on average.",
            f"{action}{', on different things' if near.own_things else ''}.",
        ]
        if bare := [it.name for it in (self.one, self.other) if it.said and it.said <= VERBS]:
            parts = [f"Names {near.name:.0%} alike, parameters {near.parameters:.0%}. Only a verb describes {bare[0]}."]
        if self.effects_differ:
            parts.append(f"Their effects differ: {self.one.effect} and {self.other.effect}.")
        if self.confusions:
            times = "once" if self.confusions == 1 else f"{self.confusions:,} times"
            parts.append(f"Agents left one for the other {times}.")
        return " ".join(parts)

    @property
    def shown(self) -> Json:
        parts = {"score": self.score, **self.likeness._asdict()}
        figures = {part: round(it, 2) if isinstance(it, float) else it for part, it in parts.items()}
        raised = {"effects_differ": self.effects_differ, "confusions": self.confusions}
        return {"tools": [self.one.name, self.other.name], **figures, **raised, "evidence": self.evidence}


@dataclass(frozen=True)
class Note:
    rule: Rule
    severity: Severity
    subjects: tuple[Subject, ...]
    message: str
    fix: str
    offer: str = ""
    """JSON: the `name` and `body` of a rule that would settle it."""
    pairs: tuple[Pair, ...] = ()
    """Of look-alikes, the worst, in that order."""

    @property
    def score(self) -> float:
        return self.pairs[0].score if self.pairs else 0

    @property
    def waiver(self) -> str | None:
        """The reason, once every tool that it names has waived the rule."""
        reasons = [subject.waived.get(self.rule) for subject in self.subjects]
        return reasons[0] if all(reasons) else None

    @property
    def id(self) -> str:
        return digest([self.rule, self.message, [subject.key for subject in self.subjects]])[:16]

    @property
    def shown(self) -> Json:
        names = [subject.name for subject in self.subjects]
        shown = {"rule": self.rule, "severity": self.severity, "tools": names, "message": self.message, "fix": self.fix}
        if self.pairs:
            return shown | {"pairs": [pair.shown for pair in self.pairs]}
        return shown | ({"offer": json.loads(self.offer)} if self.offer else {})


def listed(names: list[str], most: int = 6) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

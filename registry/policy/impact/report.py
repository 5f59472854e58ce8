"""What a replay found, and how to say it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from registry.policy.text.jsontext import Json

EXAMPLES = 5
_WOULD = {
    "ok": "let through",
    "denied": "refused",
    "confirm": "held",
    "hidden": "taken the tool from",
    "invalid_arguments": "rejected the arguments of",
    "blocked": "been unable to make",
    "rewritten": "sent other arguments for",
    "renamed": "renamed the tool of",
}
LABELS = {
    "ok": "allowed",
    "denied": "refused",
    "confirm": "held",
    "hidden": "no such tool",
    "invalid_arguments": "invalid arguments",
    "blocked": "blocked",
    "rewritten": "other arguments",
    "renamed": "renamed",
}
CAUSES = {
    "not_logged": "their arguments are not in the log",
    "redacted": "the outcome depends on an argument that the log hides",
}


@dataclass
class Group:
    """Calls of one role and tool that the draft treats alike."""

    role: str
    tool: str
    was: str
    """Under the live release, which may be later than the call."""
    would_be: str
    reason: str = ""
    """Of the latest."""
    rules: list[str] = field(default_factory=list)
    calls: int = 0
    agent_names: list[str] = field(default_factory=list)
    example_ids: list[int] = field(default_factory=list)
    """The latest few, newest first."""

    @property
    def agents(self) -> int:
        return len(self.agent_names)

    @property
    def labels(self) -> tuple[str, str]:
        return LABELS[self.was], LABELS[self.would_be]


@dataclass
class Unjudged:
    role: str
    tool: str
    cause: str
    calls: int

    @property
    def reason(self) -> str:
        return CAUSES[self.cause]


@dataclass
class Impact:
    days: int
    calls: int = 0
    changed: list[Group] = field(default_factory=list)
    observed: list[Group] = field(default_factory=list)
    """What rules that only observe would change, if they were enforced."""
    unjudged: list[Unjudged] = field(default_factory=list)
    left_out: int = 0
    """The oldest calls of the period, when it has too many."""

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        kinds: dict[str, Any] = {"changed": Group, "observed": Group, "unjudged": Unjudged}
        rows: Json = {name: [kind(**row) for row in data[name]] for name, kind in kinds.items()}
        return cls(**data | rows)

    @property
    def summary(self) -> list[str]:
        period = "the last day" if self.days == 1 else f"the last {self.days} days"
        if not self.calls:
            return [f"No agent made a call in {period}, so there is nothing to replay."]
        unjudged = sum(it.calls for it in self.unjudged)
        lines = [f"Of {_counted(self.calls, 'call')} in {period}, this would have {_effects(self.changed)}."]
        if not self.changed:
            lines = [f"Of {_counted(self.calls, 'call')} in {period}, this would have changed none"]
            lines[0] += " that could be judged." if unjudged else "."
        if self.observed:
            lines.append(f"If they were enforced, rules that only observe would have {_effects(self.observed)}.")
        if unjudged:
            lines.append(f"{_counted(unjudged, 'call')} could not be judged.")
        if self.left_out:
            lines.append(f"The period has too many calls: the oldest {self.left_out:,} were left out.")
        return lines


def _effects(groups: list[Group]) -> str:
    parts = []
    for kind, verb in _WOULD.items():
        if alike := [group for group in groups if group.would_be == kind]:
            agents = len({name for group in alike for name in group.agent_names})
            parts.append(f"{verb} {_counted(sum(it.calls for it in alike), 'call')} of {_counted(agents, 'agent')}")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

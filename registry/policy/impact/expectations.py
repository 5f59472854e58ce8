"""A team's own tests of its policy: the `tests` of a file, and how the gateway would really answer each."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator

from registry.policy.config.fields import AgentsJson, AnyCase, Entry, Name, OneOrMany, Text
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.impact.predictions import Described, predict
from registry.policy.rules.sequences import Holder, Mark
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool

_AS_THE_LOG_SAYS = {"approval_pending": "confirm", "unknown_tool": "hidden", "deny": "denied"}
Expected = Annotated[
    Literal["ok", "denied", "confirm", "hidden", "invalid_arguments", "blocked"],
    BeforeValidator(lambda word: _AS_THE_LOG_SAYS.get(word, word) if isinstance(word, str) else word),
    AnyCase,
]


class Person(Entry):
    """Whom the agent acts for."""

    id: Text | None = None
    name: Text | None = None
    email: Text | None = None
    identity: Text | None = None


class Expectation(Entry):
    name: Text = ""
    role: Name
    scene: Name | None = None
    tool: Text
    """Its key or its served name."""
    arguments: Annotated[dict[str, AgentsJson], BeforeValidator(lambda value: {} if value is None else value)] = {}
    after: Annotated[tuple[Text, ...], OneOrMany] = ()
    """The tools that the agent has just called."""
    caller: Person = Person()
    expect: Expected
    rule: Name | None = None
    """The rule that must be the one to refuse or hold it."""


@dataclass(frozen=True)
class Checked:
    expectation: Expectation
    line: int
    outcome: str
    """`error` if the test names what does not exist."""
    reason: str = ""
    rules: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.outcome == self.expectation.expect and self.expectation.rule in (None, *self.rules)


def check(snapshot: Snapshot, suspended: frozenset[str], expectation: Expectation, line: int) -> Checked:
    """A misspelt role or tool fails the test. Otherwise it would pass for ever as hidden."""
    try:
        snapshot.require("roles", expectation.role)
        if expectation.scene:
            snapshot.require("scenes", expectation.scene)
        served = _served(snapshot, suspended, expectation)
        earlier = [_tool(snapshot, name) for name in expectation.after]
    except NotFound as error:
        return Checked(expectation, line, "error", str(error))
    matched = snapshot.sequences.matched_by
    marks = [Mark(pattern, tool.key, 0, 0) for tool in earlier for pattern in matched(expectation.role, tool)]
    fields = {"id": "agent-0", "name": "test"} | expectation.caller.model_dump(exclude_none=True)
    caller = Described(expectation.role, holder=Holder("", (1,)), fields=fields)
    found = predict(snapshot, served, expectation.arguments, caller, suspended=suspended, marks=marks)
    return Checked(expectation, line, found.outcome, found.reason, found.rules)


def _served(snapshot: Snapshot, suspended: frozenset[str], expectation: Expectation) -> ServedTool | None:
    seen = surface(snapshot, expectation.role, expectation.scene, suspended, in_run=True)
    return seen.callable.get(expectation.tool) or seen.by_key.get(_tool(snapshot, expectation.tool).key)


def _tool(snapshot: Snapshot, name: str) -> Tool:
    if found := snapshot.tools.get(name) or next((it for it in snapshot.tools.values() if it.name == name), None):
        return found
    raise NotFound("tool", name, snapshot.tools if "/" in name else [it.name for it in snapshot.tools.values()])

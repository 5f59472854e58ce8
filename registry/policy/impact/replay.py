"""Judges logged calls under the live release and under another, and gathers those on which the two differ."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from registry.policy.config.snapshot import Snapshot
from registry.policy.impact.predictions import Described, Prediction, predict
from registry.policy.impact.report import EXAMPLES, Group, Impact, Unjudged
from registry.policy.releases.diff import Diff
from registry.policy.resources.access import Kind, find, grants, standing_for
from registry.policy.rules.judging import Coverage, Result
from registry.policy.rules.rulings import waiting_rules
from registry.policy.rules.sequences import Mark
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, dumps
from registry.policy.text.redaction import REDACTED
from registry.policy.tools.search import CALLERS, DESCRIBE, SEARCH
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import surface

_NOT_LOGGED = '{"toolweir/notLogged"'
_EVERY = "*"
_KINDS: dict[str, Kind] = {"resource": "resources", "prompt": "prompts"}
_AS_LOGGED = {
    "denied": "denied",
    "approval_pending": "confirm",
    "approval_rejected": "confirm",
    "unknown_tool": "hidden",
    "invalid_arguments": "invalid_arguments",
}
_STOPPED_BY_THE_MOMENT = ("blocked", "budget_exceeded", "loop_detected")
_OF_SEARCH_MODE = {*CALLERS, DESCRIBE, SEARCH}
_MOST_PLANS = 50_000
_ALL_TREES = -1
"""Holds a copy of each mark, so that no call has to look through every run that there has been."""


class LoggedCall(NamedTuple):
    id: int
    at: float
    kind: str
    name: str
    key: str
    arguments: str
    outcome: str
    caller: Described


@dataclass(eq=False)
class _Side:
    """One of the two policies, and what each credential would have read under it so far."""

    snapshot: Snapshot
    suspended: frozenset[str]
    marks: dict[str, dict[int, dict[tuple[str, str], Mark]]] = field(default_factory=dict)

    def route(self, call: LoggedCall) -> "_Route":
        caller, snapshot = call.caller, self.snapshot
        if kind := _KINDS.get(call.kind):
            found = find(snapshot, grants(snapshot, caller.role, caller.scenes, kind), call.name)
            return _Route(self, caller.role, found and standing_for(snapshot, caller.role, *found, call.name))
        seen = surface(snapshot, caller.role, caller.scenes, self.suspended, in_run=bool(caller.holder.trees))
        by_name = seen.callable.get(call.name)
        if call.key and not (by_name and by_name.tool.key == call.key):
            return _Route(self, caller.role, seen.by_key.get(call.key) or by_name)
        return _Route(self, caller.role, by_name)


@dataclass(frozen=True, eq=False)
class _Route:
    """What one policy has in place for one role's calls to one tool."""

    side: _Side
    role: str
    served: ServedTool | None

    @cached_property
    def _covering(self) -> list[Coverage]:
        if self.served is None:
            return []
        mapping, snapshot = self.served.tool.policy.dry_run, self.side.snapshot
        sibling = snapshot.tools.get(mapping.tool or "") if mapping else None
        return [self.served.rules, *([snapshot.rulebook.covering(self.role, sibling)] if sibling else [])]

    @cached_property
    def waits(self) -> bool:
        return bool(waiting_rules(*self._covering))

    @cached_property
    def leaves_marks(self) -> bool:
        return bool(self.served and self.side.snapshot.sequences.matched_by(self.role, self.served.tool))

    @cached_property
    def parameters(self) -> Mapping[str, Any]:
        """What decides whether each is accepted. The name of no parameter stands for the rest of the schema."""
        if self.served is None:
            return {}
        schema = _without_wording(self.served.definition["inputSchema"])
        required = schema.get("required", ())
        rest = {name: value for name, value in schema.items() if name not in ("properties", "required")}
        return {name: (it, name in required) for name, it in parameters_of(schema).items()} | {_EVERY: rest}

    @cached_property
    def basis(self) -> Any:
        """All that a prediction depends on, besides the call."""
        if self.served is None:
            return None
        tool = self.served.tool
        gate = tool.gate.when if tool.gate and tool.gate.covers(self.role) else None
        rules = [it.signature for it in self._covering]
        needs_run = self.side.snapshot.roles[self.role].require_run
        return (
            tool.key,
            tool.name,
            tool.effect,
            self.parameters,
            gate,
            rules,
            tool.supplied,
            tool.policy.dry_run,
            needs_run,
            self.side.snapshot.rulebook.placeholder_guard(self.role, tool),
        )

    @cached_property
    def reads(self) -> set[str]:
        """The arguments whose values its gate and rules test."""
        if self.served is None:
            return set()
        gate = self.served.tool.gate
        names = [it.argument for it in gate.when] if gate and gate.covers(self.role) else []
        for rule in (rule for coverage in self._covering for rule in coverage.rules):
            names += [name for it in rule.policy.require for name in it.argument or [_EVERY]]
            names += [_EVERY] if rule.policy.refuse_secrets else []
            names += [] if rule.policy.is_enforced else list(rule.fixed)
        given = {name.casefold() for name in (*self.served.tool.supplied, *self.served.rules.fixed)}
        return {part.casefold() for name in names for part in (name, name.partition(".")[0])} - given

    def predict(self, call: LoggedCall, arguments: Json, *, checks_arguments: bool) -> Prediction:
        side, holder, marks = self.side, call.caller.holder, list[Mark]()
        if self.waits and (trees := side.marks.get(holder.name)):
            marks = [mark for tree in holder.shared_trees or [_ALL_TREES] for mark in trees.get(tree, {}).values()]
        return predict(
            side.snapshot,
            self.served,
            arguments,
            call.caller,
            suspended=side.suspended,
            marks=marks,
            now=call.at,
            is_inner=call.kind == "inner",
            checks_arguments=checks_arguments,
        )

    def mark(self, call: LoggedCall, prediction: Prediction | None) -> None:
        """A call that would be held, or cannot be judged, counts if it was really made."""
        was_made = call.outcome not in _AS_LOGGED
        outcome = prediction.outcome if prediction else "confirm"
        if self.served is None or call.outcome in _STOPPED_BY_THE_MOMENT:
            return
        if outcome == "ok" or (outcome == "confirm" and was_made):
            holder, tool = call.caller.holder, self.served.tool
            trees = self.side.marks.setdefault(holder.name, {})
            for pattern in self.side.snapshot.sequences.matched_by(self.role, tool):
                for tree in (holder.tree, _ALL_TREES):
                    trees.setdefault(tree, {})[pattern, tool.key] = Mark(pattern, tool.key, call.id, call.at)


@dataclass(frozen=True, eq=False)
class _Plan:
    live: _Route
    draft: _Route

    @cached_property
    def is_alike(self) -> bool:
        return bool(self.live.basis == self.draft.basis and not self.draft.waits)

    @cached_property
    def is_skipped(self) -> bool:
        return self.is_alike and not (self.live.leaves_marks or self.draft.leaves_marks)

    @cached_property
    def changed_parameters(self) -> set[str]:
        was, now = self.live.parameters, self.draft.parameters
        return {name.casefold() for name in {*was, *now} if was.get(name) != now.get(name)} if now else set()

    @cached_property
    def new_name(self) -> str | None:
        was, now = self.live.served, self.draft.served
        return now.tool.name if was and now and was.tool.name != now.tool.name else None


@dataclass
class _Tally:
    calls: int = 0
    reason: str = ""
    rules: set[str] = field(default_factory=set)
    agents: set[str] = field(default_factory=set)
    examples: deque[int] = field(default_factory=lambda: deque(maxlen=EXAMPLES))

    def add(self, call: LoggedCall, reason: str, rules: tuple[str, ...]) -> None:
        self.calls, self.reason = self.calls + 1, reason
        self.rules.update(rules)
        self.agents.add(call.caller.name)
        self.examples.appendleft(call.id)


_Tallies = dict[tuple[str, str, str, str], _Tally]


class Replay:
    """Give it calls in the order in which they were made. Those before `since` only set rules off."""

    def __init__(self, diff: Diff, since: float) -> None:
        self._sides = _Side(diff.before, diff.suspended_before), _Side(diff.after, diff.suspended_after)
        self._since = since
        self._plans: dict[Any, _Plan] = {}
        self._changed: _Tallies = defaultdict(_Tally)
        self._observed: _Tallies = defaultdict(_Tally)
        self._unjudged: Counter[tuple[str, str, str]] = Counter()
        self.calls = 0
        self.looks_back = max(side.snapshot.sequences.longest for side in self._sides)

    def add(self, call: LoggedCall) -> None:
        counts = call.at >= self._since
        self.calls += counts
        if call.kind == "completion" or call.key in _OF_SEARCH_MODE:
            return
        plan = self._plan(call)
        if plan.is_skipped:
            return
        arguments, hidden = _arguments_of(call)
        was, would = self._predictions(plan, call, arguments, hidden)
        for route, prediction in ((plan.live, was), (plan.draft, would)):
            if route.leaves_marks:
                route.mark(call, prediction)
        if not counts or plan.is_alike:
            return
        served = plan.draft.served or plan.live.served
        place = (call.caller.role, call.key or (served.tool.key if served else call.name))
        if would is None:
            if plan.live.basis != plan.draft.basis or self._may_be_set_off_otherwise(call):
                self._unjudged[*place, "not_logged" if _EVERY in hidden else "redacted"] += 1
            return
        was = was or Prediction(_AS_LOGGED.get(call.outcome, "ok"))
        if change := _change(plan, was, would):
            self._changed[*place, was.outcome, change[0]].add(call, change[1], would.rules or was.rules)
        if seen := would.observed:
            outcome = "denied" if seen.result is Result.WOULD_DENY else "confirm"
            self._observed[*place, would.outcome, outcome].add(call, f"The rule {seen.rule}: {seen}", (seen.rule,))

    def _may_be_set_off_otherwise(self, call: LoggedCall) -> bool:
        live, draft = (side.marks.get(call.caller.holder.name, {}).get(_ALL_TREES) for side in self._sides)
        return live != draft

    def _plan(self, call: LoggedCall) -> _Plan:
        caller = call.caller
        key = (caller.role, caller.scenes, not caller.holder.trees, _KINDS.get(call.kind), call.key, call.name)
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = _Plan(*(side.route(call) for side in self._sides))
        return plan

    def _predictions(
        self, plan: _Plan, call: LoggedCall, arguments: Json, hidden: set[str]
    ) -> tuple[Prediction | None, Prediction | None]:
        """None for a side whose answer depends on what the log lacks."""
        is_logged = _EVERY not in hidden

        def under(route: _Route, tested: set[str], *, fits: bool = False) -> Prediction | None:
            if hidden and tested and (not is_logged or _EVERY in tested or hidden & tested):
                return None
            if route.served and not is_logged and call.outcome == "invalid_arguments":
                return Prediction(call.outcome)
            return route.predict(call, arguments, checks_arguments=is_logged and not fits)

        was = under(plan.live, plan.live.reads)
        if plan.is_alike:
            return was, was
        fits = bool(was and was.order) and not plan.changed_parameters
        would = under(plan.draft, plan.draft.reads | plan.changed_parameters if hidden else set(), fits=fits)
        if hidden and was and was.outcome == "invalid_arguments" != call.outcome:
            # The placeholder does not fit where the real value did.
            return None, None if would and would.outcome == was.outcome else would
        return was, would

    def impact(self, days: int, left_out: int = 0) -> Impact:
        unjudged = [Unjudged(*key, calls) for key, calls in self._unjudged.most_common()]
        return Impact(days, self.calls, _groups(self._changed), _groups(self._observed), unjudged, left_out)


def _change(plan: _Plan, was: Prediction, would: Prediction) -> tuple[str, str] | None:
    if was.outcome != would.outcome:
        return would.outcome, would.reason or (was.reason and f"Under the live release: {was.reason}")
    if was.order and would.order and was.order.arguments != would.order.arguments:
        old, new = was.order.arguments, would.order.arguments
        names = [name for name in {**old, **new} if old.get(name, ...) != new.get(name, ...)]
        return "rewritten", f"The upstream would get another value for {', '.join(names)}."
    if plan.new_name and would.order:
        return "renamed", f"It is now {plan.new_name}. Only an agent that lists its tools again will find it."
    return None


def _arguments_of(call: LoggedCall) -> tuple[Json, set[str]]:
    """With the names of those that the log does not have as they were sent."""
    if call.arguments.startswith(_NOT_LOGGED):
        return {}, {_EVERY}
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return {}, {_EVERY}
    if REDACTED not in call.arguments:
        return arguments, set()
    return arguments, {name.casefold() for name, value in arguments.items() if REDACTED in dumps(value)}


def _without_wording(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_wording(it) for it in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        name: _without_wording(value)
        for name, value in schema.items()
        if not (name in ("description", "title") and isinstance(value, str))
    }


def _groups(tallies: _Tallies) -> list[Group]:
    groups = (
        Group(*key, it.reason, sorted(it.rules), it.calls, sorted(it.agents), list(it.examples))
        for key, it in tallies.items()
    )
    return sorted(groups, key=lambda group: (-group.calls, group.role, group.tool))

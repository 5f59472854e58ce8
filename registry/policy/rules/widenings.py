"""The ways in which a change loosens a rule. One that only observed held nothing back, so no change to it widens."""

import math
from collections.abc import Callable, Iterator
from functools import wraps

from registry.policy.config.patterns import denied_by
from registry.policy.config.snapshot import Snapshot
from registry.policy.config.widening import Edit
from registry.policy.rules import values
from registry.policy.rules.checks import coverable
from registry.policy.rules.entry import Requirement, RulePolicy
from registry.policy.rules.rulebook import covered_by
from registry.policy.rules.sequences import alternatives
from registry.policy.rules.wording import in_full
from registry.policy.text.jsontext import dumps, storable

_NAMED = 5


def if_enforced(judge: Callable[[Edit], Iterator[str]]) -> Callable[[Edit], Iterator[str]]:
    @wraps(judge)
    def checked(edit: Edit) -> Iterator[str]:
        if edit.diff.before.rules[edit.key].is_enforced:
            yield from judge(edit)

    return checked


def _sides(edit: Edit) -> tuple[RulePolicy, RulePolicy]:
    return edit.diff.before.rules[edit.key], edit.diff.after.rules[edit.key]


@if_enforced
def of_removal(edit: Edit) -> Iterator[str]:
    yield f"Rule {edit.key} is removed."


@if_enforced
def of_mode(edit: Edit) -> Iterator[str]:
    if edit.now == "observe":
        yield f"Rule {edit.key} only observes, and is no longer enforced."


@if_enforced
def of_action(edit: Edit) -> Iterator[str]:
    if (edit.was, edit.now) == ("deny", "confirm"):
        yield f"What rule {edit.key} refused, a person can now approve."


@if_enforced
def of_after(edit: Edit) -> Iterator[str]:
    were = [set(alternatives(item)) for item in edit.was]
    if more := [item for item in edit.now if not any(old <= set(alternatives(item)) for old in were)]:
        yield f"Rule {edit.key} applies only after a call to {' and to '.join(storable(it, 300) for it in more)}."


@if_enforced
def of_after_minutes(edit: Edit) -> Iterator[str]:
    if edit.now < edit.was and _sides(edit)[1].after:
        yield f"Rule {edit.key} forgets a call after {edit.now:g} minutes, not {edit.was:g}."


@if_enforced
def of_hidden(edit: Edit) -> Iterator[str]:
    if shown := [it for it in edit.was if it not in edit.now]:
        yield f"Rule {edit.key} no longer keeps {', '.join(shown)} from the model."


@if_enforced
def of_patterns(edit: Edit) -> Iterator[str]:
    for name, pattern in edit.was.items():
        if pattern not in edit.now.values():
            yield f"Rule {edit.key} no longer masks what its pattern {name} matched."


@if_enforced
def of_secrets(edit: Edit) -> Iterator[str]:
    if edit.was and not edit.now:
        yield f"Rule {edit.key} now lets secrets through in arguments."


@if_enforced
def of_set(edit: Edit) -> Iterator[str]:
    for name, value in edit.was.items():
        if name not in edit.now:
            yield f"Rule {edit.key} no longer fixes {name}, so agents may choose it."
        elif dumps(edit.now[name]) != dumps(value):
            yield f"Rule {edit.key} sets {name} to {dumps(edit.now[name])}, and no longer to {dumps(value)}."
    if edit.was and (more := [name for name in edit.now if name not in edit.was]):
        yield f"Rule {edit.key} now lets through tools that have only {' or '.join(more)}."


@if_enforced
def of_requirements(edit: Edit) -> Iterator[str]:
    was, now = _sides(edit)
    if now.acts_on_every_call:
        return
    if was.acts_on_every_call:
        yield f"Rule {edit.key} no longer {'refuses' if was.action == 'deny' else 'holds'} every call."
    for old in was.require:
        if not any(_implies(new, old) for new in now.require):
            yield f"Rule {edit.key} no longer requires that {in_full(old)}."


def _implies(new: Requirement, old: Requirement) -> bool:
    """Whether all that passes `new` is sure to pass `old`. One more argument is one more way not to be missing."""
    if set(new.argument) != set(old.argument):
        return False
    if old.at_least is not None or old.at_most is not None:
        (low, high), (old_low, old_high) = _bounds(new), _bounds(old)
        return low >= old_low and high <= old_high
    if new.test != old.test:
        return False
    if new.within and old.within:
        return all(map(values.within(old.within), new.within))
    if new.not_one_of and old.not_one_of:
        same_types = {type(it) for it in new.not_one_of} <= {type(it) for it in old.not_one_of}
        return same_types and all(map(values.one_of(new.not_one_of), old.not_one_of))
    if new.sql and old.sql:
        tables = not old.tables or bool(new.tables and set(new.tables) <= set(old.tables))
        kinds = set(new.sql) <= set(old.sql) and set(new.functions) <= set(old.functions)
        return tables and kinds and new.dialect == old.dialect
    mine, theirs = getattr(new, new.test), getattr(old, old.test)
    return all(map(values.one_of(theirs), mine)) if isinstance(mine, tuple) else bool(mine == theirs)


def _bounds(it: Requirement) -> tuple[float, float]:
    return -math.inf if it.at_least is None else it.at_least, math.inf if it.at_most is None else it.at_most


def of_coverage(before: Snapshot, after: Snapshot) -> Iterator[str]:
    """A tool can also slip out of a rule, or its `after`, by a change to its own effect, tags or permission."""
    if not after.rules:
        return
    old_tools = {tool.key: tool for tool in coverable(before)}
    kept = [(old_tools[tool.key], tool) for tool in coverable(after) if tool.key in old_tools]
    for name, now in after.rules.items():
        was, covers = before.rules.get(name), covered_by(now)
        if was and was.is_enforced:
            covered = covered_by(was)
            if freed := [new.name for old, new in kept if covered(old) and not covers(new)]:
                yield f"Rule {name} no longer covers {_some(freed)}."
            for patterns in map(alternatives, now.after):
                matches = denied_by(patterns)
                if freed := [new.name for old, new in kept if matches(old) and not matches(new)]:
                    yield f"A call to {_some(freed)} no longer counts towards setting off rule {name}."
            if roles := [role for role in after.roles if was.binds(role) and not now.binds(role)]:
                yield f"Rule {name} no longer binds the role {_some(roles)}."
        for parameter in now.set if now.is_enforced else ():
            tools = [old for old, new in kept if parameter in old.supplied and covers(new)]
            roles = [role for role in after.roles if now.binds(role)]
            if new := [
                it.name
                for it in tools
                if any(parameter not in before.rulebook.covering(role, it).fixed for role in roles)
            ]:
                yield f"Rule {name} replaces the value that {_some(new)} is given for {parameter}."


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")

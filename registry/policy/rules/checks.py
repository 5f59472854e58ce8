"""What is wrong with rules, given the rest of the policy."""

from collections.abc import Iterable, Iterator
from itertools import chain

from registry.policy.config.patterns import denied_by
from registry.policy.config.sections import Path
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import did_you_mean
from registry.policy.resources.access import KINDS, as_a_tool
from registry.policy.rules.entry import RulePolicy
from registry.policy.rules.judging import AppliedRule
from registry.policy.rules.rulebook import covered_by
from registry.policy.rules.sequences import alternatives
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.jsontext import dumps
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool


def coverable(snapshot: Snapshot) -> list[Tool]:
    """Every tool, and one that stands for each upstream's resources and for its prompts, as in the pipeline."""
    return [
        *snapshot.tools.values(),
        *(
            as_a_tool(name, kind, kind, f"{name}/{kind}")
            for name, upstream in snapshot.upstreams.items()
            for kind in KINDS
            if getattr(upstream, kind)
        ),
    ]


def applied(snapshot: Snapshot, name: str, rule: RulePolicy) -> list[AppliedRule]:
    """The rule on each tool that it covers, and that one of its roles can call."""
    held = {key for role in snapshot.roles if rule.binds(role) for key in surface(snapshot, role).by_key}
    tools = filter(covered_by(rule), coverable(snapshot))
    return [AppliedRule(name, rule, tool) for tool in tools if tool.key in held or not tool.original]


def rule_problems(snapshot: Snapshot, name: str) -> list[tuple[Path, str]]:
    """A misspelt role would leave the real one free."""
    return [
        (("roles",), f"There is no role {role!r}.{did_you_mean(role, snapshot.roles)}")
        for role in snapshot.rules[name].roles
        if role not in snapshot.roles
    ]


def blockers(snapshot: Snapshot) -> Iterator[str]:
    if sum(bool(rule.set) for rule in snapshot.rules.values()) < 2:
        return
    told = set()
    for role in snapshot.roles:
        for served in surface(snapshot, role).held:
            first: dict[str, AppliedRule] = {}
            for rule, name in ((it, name) for it in served.rules.enforced for name in it.fixed):
                other = first.setdefault(name, rule)
                if dumps(other.fixed[name]) != dumps(rule.fixed[name]) and (other.name, rule.name) not in told:
                    told.add((other.name, rule.name))
                    yield (
                        f"Rules {other.name} and {rule.name} set {name} of {served.tool.name} to different values for "
                        f"role {role}. Give each rule its own roles or tools."
                    )


def warnings(snapshot: Snapshot) -> Iterator[str]:
    for name, rule in snapshot.rules.items():
        yield from (f"Rule {name}: {warning}" for warning in warnings_of(snapshot, name, rule))


def warnings_of(snapshot: Snapshot, name: str, rule: RulePolicy) -> Iterator[str]:
    tools = coverable(snapshot)
    yield from (message for _, message in rule_problems(snapshot, name))
    for pattern in dict.fromkeys((*rule.tools, *rule.excepted, *chain(*map(alternatives, rule.after)))):
        if tools and not any(map(denied_by([pattern]), tools)):
            yield f"the pattern {pattern!r} matches no tool."
    covered = applied(snapshot, name, rule)
    if lacking := [it for it in covered if it.lacking]:
        fate = ("is " if rule.is_enforced else "would be ") + ("refused" if rule.action == "deny" else "held")
        fate += " once the rule is set off" if rule.after else ""
        arguments = ", ".join(dict.fromkeys(argument for it in lacking for argument in it.lacking))
        yield (
            f"every call to {', '.join(it.tool.key for it in lacking)} {fate}, for want of the rule's arguments "
            f"({arguments}). List under except what the rule is not meant for."
        )
    yield from _unfit_values(covered)


def _unfit_values(covered: Iterable[AppliedRule]) -> Iterator[str]:
    for it in covered:
        if it.fixed:
            errors = compile_schema(it.tool.original["inputSchema"]).iter_errors(it.fixed)
            if wrong := next((error for error in errors if error.instance_path), None):
                yield f"{it.tool.key} would refuse the value set for {wrong.instance_path[0]}: {wrong.message}."
                return

"""A snapshot's rules, compiled: which of them cover a role's calls to a tool."""

from collections.abc import Callable, Mapping

from registry.policy.config.patterns import denied_by
from registry.policy.rules.entry import RulePolicy
from registry.policy.rules.judging import UNCOVERED, AppliedRule, Coverage
from registry.policy.tools.tool import Tool


def covered_by(rule: RulePolicy) -> Callable[[Tool], bool]:
    """As a role's `deny` matches, so that a permission of its own takes no tool out of a rule.

    The gateway's own tools are never covered: the calls that they make are.
    """
    named, excepted = denied_by(rule.tools), denied_by(rule.excepted)
    return lambda tool: not tool.is_built_in and named(tool) and not excepted(tool)


class Rulebook:
    def __init__(self, rules: Mapping[str, RulePolicy]) -> None:
        self._rules = [(name, rule, covered_by(rule)) for name, rule in rules.items()]
        self._masking = [(name, rule) for name, rule in rules.items() if rule.hides and rule.is_enforced]
        self._by_role: dict[tuple[str, str], Coverage] = {}
        self._shared: dict[tuple[str, ...], Coverage] = {}

    def placeholder_guard(self, role: str, tool: Tool) -> str | None:
        """The rule that keeps placeholders out of this tool. What one tool gave may be written through any other."""
        if not self._masking or tool.effect == "read" or tool.is_built_in:
            return None
        own = (it.name for it in self.covering(role, tool).masks if it.is_enforced)
        return next(own, None) or self.first_mask(role)

    def first_mask(self, role: str) -> str | None:
        """The name of a rule by which the role may have been given placeholders."""
        return next((name for name, rule in self._masking if rule.binds(role)), None)

    def covering(self, role: str, tool: Tool) -> Coverage:
        """`tool` is one of the same snapshot, or stands for an upstream's resources or prompts."""
        if not self._rules:
            return UNCOVERED
        if (found := self._by_role.get((role, tool.key))) is None:
            rules = tuple(
                AppliedRule(name, rule, tool) for name, rule, covers in self._rules if rule.binds(role) and covers(tool)
            )
            names = (tool.key, *(it.name for it in rules))
            found = self._by_role[role, tool.key] = (
                self._shared.setdefault(names, Coverage(rules)) if rules else UNCOVERED
            )
        return found

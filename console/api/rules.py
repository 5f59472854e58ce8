"""Rules on what is in calls and their results."""

from console.api.framework.entries import section_routes
from console.api.framework.shapes import Shape, strings
from registry.policy.config.snapshot import Snapshot
from registry.policy.rules.checks import applied, warnings_of
from registry.policy.rules.entry import RULES
from registry.policy.text.jsontext import Json
from registry.services.access import Scope


class _RuleFigures(Shape):
    covers = strings(help_text="The keys of the tools that it covers, and that one of its roles can call.")
    warnings = strings()


def _measure(draft: Snapshot, name: str, unfit: frozenset[str]) -> Json:
    rule = draft.rules[name]
    return {
        "covers": [it.tool.key for it in applied(draft, name, rule)],
        "warnings": list(warnings_of(draft, name, rule)),
    }


urlpatterns = section_routes(RULES, _RuleFigures, _measure, scope=Scope.TEAMS)

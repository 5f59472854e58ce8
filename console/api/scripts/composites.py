from rest_framework import serializers

from console.api.framework.entries import section_routes
from console.api.framework.shapes import Shape, strings
from registry.policy.config.snapshot import Snapshot
from registry.policy.scripts.entry import COMPOSITES, key_of
from registry.policy.text.jsontext import Json
from registry.selectors.tools.composites import composite_status
from registry.services.access import Scope


class _CompositeFigures(Shape):
    key = serializers.CharField(help_text="Its key under tools/, where it can be tried and given overrides.")
    roles = strings(help_text="The roles that get it in the draft.")
    tokens = serializers.IntegerField()
    problems = strings(help_text="What changes to the tools that it uses have broken.")


def _measure(draft: Snapshot, name: str, unfit: frozenset[str]) -> Json:
    status = composite_status(draft, name, unfit)
    return {
        "key": key_of(name),
        "roles": status.roles,
        "tokens": status.served.tokens if status.served else 0,
        "problems": [text for _, text in status.problems],
    }


urlpatterns = section_routes(COMPOSITES, _CompositeFigures, _measure, scope=Scope.TEAMS)

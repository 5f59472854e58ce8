from rest_framework import serializers

from console.api.entries import section_routes
from console.api.shapes import Shape
from registry.policy.jsontext import Json
from registry.policy.patterns import selected_by
from registry.policy.snapshot import Snapshot


class _Figures(Shape):
    tool_count = serializers.IntegerField(help_text="The tools that it selects, before a role narrows them.")


def _measure(draft: Snapshot, scene: str) -> Json:
    selected = filter(selected_by(draft.scenes[scene]), draft.tools.values())
    return {"tool_count": sum(not tool.policy.hidden for tool in selected)}


urlpatterns = section_routes("scenes", _Figures, _measure)

from rest_framework import serializers

from console.api.entries import section_routes
from console.api.shapes import Shape
from registry.policy.jsontext import Json
from registry.policy.snapshot import Snapshot
from registry.selectors.sizes import scene_size


class _Figures(Shape):
    tool_count = serializers.IntegerField(help_text="The tools that it selects, before a role narrows them.")
    tokens = serializers.IntegerField()


def _measure(draft: Snapshot, scene: str, unfit: frozenset[str]) -> Json:
    size = scene_size(draft, scene, unfit)
    return {"tool_count": size.tools, "tokens": size.tokens}


urlpatterns = section_routes("scenes", _Figures, _measure)

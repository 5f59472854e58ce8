from rest_framework import serializers

from console.api import filters
from console.api.operations import operation, route
from console.api.shapes import Shape, strings
from registry.gateway import previews
from registry.policy.jsontext import Json
from registry.services.access import Ability


class MaterialsSerializer(Shape):
    resources = serializers.ListField(child=serializers.JSONField(), help_text="Exactly what resources/list answers.")
    resource_templates = serializers.ListField(child=serializers.JSONField())
    prompts = serializers.ListField(child=serializers.JSONField())
    missing = strings(help_text="The upstreams that are blocked, or did not answer.")


_QUERY = {
    "role": filters.text(required=True),
    "scene": filters.text(),
    "draft": filters.switch("Show the draft in place of the live release."),
}


@operation(Ability.VIEW, query=_QUERY, returns=MaterialsSerializer)
def preview_materials(query: Json) -> previews.Shown:
    """The resources, resource templates and prompts that a client of this role is served. It asks the upstreams."""
    return previews.preview_materials(**query)


urlpatterns = [route("preview/materials/", get=preview_materials)]

"""What a role is served."""

from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape, strings
from registry.gateway.resources import previews
from registry.policy.text.jsontext import Json
from registry.policy.tools.client_limits import limit_warnings
from registry.selectors.tools.preview import preview_surface
from registry.selectors.tools.token_costs import costs_by_part, costs_by_upstream, saved_by_compacting
from registry.services.access import Ability, Actor, Scope


class TokenPartsSerializer(Shape):
    names = serializers.IntegerField(help_text="With titles.")
    descriptions = serializers.IntegerField()
    parameters = serializers.IntegerField()
    output_schemas = serializers.IntegerField()
    instructions = serializers.IntegerField()
    other = serializers.IntegerField(help_text="Annotations, icons, _meta, and the JSON around it all.")


class UpstreamShareSerializer(Shape):
    upstream = serializers.CharField(source="name")
    tools = serializers.IntegerField()
    tokens = serializers.IntegerField(help_text="Of its listed tools.")
    parts = TokenPartsSerializer()
    compact_saves = serializers.IntegerField()


class ClientWarningSerializer(Shape):
    client = serializers.CharField()
    message = serializers.CharField()
    tools = strings()


class PreviewSerializer(Shape):
    tools = serializers.ListField(child=serializers.JSONField(), help_text="Exactly what tools/list answers.")
    instructions = serializers.CharField(help_text="What a client is told when it connects. Counted in the tokens.")
    tokens = serializers.IntegerField()
    core_tokens = serializers.IntegerField(help_text="Of the names, descriptions and input schemas alone.")
    compact_saves = serializers.IntegerField(help_text="The tokens that `compact` saves this role, or would save it.")
    by_part = TokenPartsSerializer()
    by_upstream = UpstreamShareSerializer(many=True)
    by_tool = serializers.DictField(child=serializers.IntegerField(), help_text="Tokens by served name.")
    warnings = ClientWarningSerializer(many=True)


_QUERY = {
    "role": filters.text(required=True),
    "scene": filters.text(),
    "draft": filters.switch("Show the draft in place of the live release."),
}


@operation(Ability.VIEW, query=_QUERY, returns=PreviewSerializer, scope=Scope.TEAMS)
def preview(query: Json) -> Json:
    """What a client of this role is served."""
    seen = preview_surface(**query)
    by_upstream = costs_by_upstream(seen)
    return {
        "tools": seen.definitions,
        "instructions": seen.instructions,
        "tokens": seen.tokens,
        "core_tokens": seen.core_tokens,
        "compact_saves": saved_by_compacting(seen),
        "by_part": costs_by_part(seen, by_upstream),
        "by_upstream": by_upstream,
        "by_tool": {served.tool.name: served.tokens for served in seen.listed},
        "warnings": limit_warnings(seen.definitions),
    }


class MaterialsSerializer(Shape):
    resources = serializers.ListField(child=serializers.JSONField(), help_text="Exactly what resources/list answers.")
    resource_templates = serializers.ListField(child=serializers.JSONField())
    prompts = serializers.ListField(child=serializers.JSONField())
    missing = strings(help_text="The upstreams that are blocked, or did not answer.")


@operation(Ability.VIEW, query=_QUERY, returns=MaterialsSerializer, scope=Scope.TEAMS)
def preview_materials(actor: Actor, query: Json) -> previews.Shown:
    """The resources, resource templates and prompts that a client of this role is served. It asks the upstreams."""
    actor.require_over(Ability.VIEW, "roles", query["role"])
    return previews.preview_materials(**query)


urlpatterns = [route("preview/", get=preview), route("preview/materials/", get=preview_materials)]

"""Roles and scenes."""

from pydantic import Field
from rest_framework import serializers

from console.api.framework.entries import section_routes
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape
from registry.policy.config.fields import Entry
from registry.policy.config.snapshot import Snapshot
from registry.policy.text.jsontext import Json
from registry.policy.tools.surface import surface
from registry.selectors.tools.sizes import scene_size
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.draft import set_role_access


class _RoleFigures(Shape):
    tool_count = serializers.IntegerField()
    tokens = serializers.IntegerField()
    core_tokens = serializers.IntegerField()


class Access(Entry):
    tools: list[str] = Field(min_length=1, description="Tool keys.")
    granted: bool


def _measure_role(draft: Snapshot, role: str, unfit: frozenset[str]) -> Json:
    seen = surface(draft, role, None, unfit)
    return {"tool_count": len(seen.listed), "tokens": seen.tokens, "core_tokens": seen.core_tokens}


@operation(Ability.EDIT, takes=Access, scope=Scope.TEAMS)
def set_access(actor: Actor, name: str, body: Access) -> None:
    """Give single tools to the role, or take them away, as exceptions to its rules."""
    set_role_access(actor=actor, role=name, keys=list(dict.fromkeys(body.tools)), granted=body.granted)


class _SceneFigures(Shape):
    tool_count = serializers.IntegerField(help_text="The tools that it selects, before a role narrows them.")
    tokens = serializers.IntegerField()


def _measure_scene(draft: Snapshot, scene: str, unfit: frozenset[str]) -> Json:
    size = scene_size(draft, scene, unfit)
    return {"tool_count": size.tools, "tokens": size.tokens}


urlpatterns = [
    *section_routes("roles", _RoleFigures, _measure_role, scope=Scope.TEAMS),
    route("roles/<str:name>/access/", post=set_access),
    *section_routes("scenes", _SceneFigures, _measure_scene, scope=Scope.TEAMS),
]

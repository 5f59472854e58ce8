from pydantic import Field
from rest_framework import serializers

from console.api.entries import section_routes
from console.api.operations import operation, route
from console.api.shapes import Shape
from registry.policy.fields import Entry
from registry.policy.jsontext import Json
from registry.policy.snapshot import Snapshot
from registry.policy.surface import surface
from registry.services.access import Ability, Actor
from registry.services.draft import set_role_access


class _Figures(Shape):
    tool_count = serializers.IntegerField()
    tokens = serializers.IntegerField()
    core_tokens = serializers.IntegerField()


class Access(Entry):
    tools: list[str] = Field(min_length=1, description="Tool keys.")
    granted: bool


def _measure(draft: Snapshot, role: str, unfit: frozenset[str]) -> Json:
    seen = surface(draft, role, None, unfit)
    return {"tool_count": len(seen.listed), "tokens": seen.tokens, "core_tokens": seen.core_tokens}


@operation(Ability.EDIT, takes=Access)
def set_access(actor: Actor, name: str, body: Access) -> None:
    """Give single tools to the role, or take them away, as exceptions to its rules."""
    set_role_access(actor=actor, role=name, keys=list(dict.fromkeys(body.tools)), granted=body.granted)


urlpatterns = [*section_routes("roles", _Figures, _measure), route("roles/<str:name>/access/", post=set_access)]

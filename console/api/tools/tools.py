from dataclasses import replace
from typing import get_args

from pydantic import Field
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.entries import AS_SEEN, edited, entry_body, patched
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape, described_as, strings
from console.api.sessions.sessions import CallSerializer
from registry.gateway import trial
from registry.models import Call
from registry.policy.config.entries import Effect, ToolPolicy
from registry.policy.config.fields import Entry
from registry.policy.text.jsontext import Json
from registry.policy.tools.definitions import suggest_effect
from registry.policy.tools.served import serve
from registry.policy.tools.tool import Tool
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.tools.matrix import STATES, Inventory, find_tools, holders, inventory
from registry.services.access import Ability, Actor, Scope
from registry.services.releases import draft


class ToolSerializer(Shape):
    key = serializers.CharField()
    upstream = serializers.CharField()
    owner = serializers.CharField(allow_null=True, help_text="Its team; null for the installation.")
    original_name = serializers.CharField()
    name = serializers.CharField(help_text="The name that agents see.")
    effect = serializers.ChoiceField(get_args(Effect))
    unclassified = serializers.BooleanField(help_text="It has no effect yet, and is treated as destructive.")
    suggested_effect = serializers.ChoiceField(get_args(Effect), allow_null=True)
    suggestion_reason = serializers.CharField(allow_null=True)
    gated = serializers.BooleanField(help_text="A call needs approval.")
    hidden = serializers.BooleanField()
    suspended = serializers.BooleanField()
    blocked = serializers.BooleanField()
    unpublished = serializers.BooleanField()
    tags = strings()
    permissions = strings()
    roles = strings(help_text="The roles that get it in the draft.")
    tokens = serializers.IntegerField()
    original = serializers.JSONField(help_text="The upstream's pinned definition.")
    overrides = described_as(ToolPolicy)
    served = serializers.JSONField(help_text="The definition as served, with every reference to another tool kept.")


class BulkEdit(Entry):
    tools: list[str] = Field(min_length=1, description="Tool keys.")
    overrides: Json = Field(description="Applied to each tool as a PATCH is.")


class EffectsSerializer(Shape):
    effects = serializers.DictField(child=serializers.ChoiceField(get_args(Effect)), help_text="By tool key.")


class ToolTrial(Entry):
    role: str
    arguments: Json = {}


def _row(known: Inventory, tool: Tool) -> Json:
    served = serve(tool, known.draft.tools)
    suggestion, reason = suggest_effect(tool.original) if tool.is_unclassified else (None, None)
    return {
        "key": tool.key,
        "upstream": tool.upstream,
        "owner": known.draft.owners.of_tool(tool.key),
        "original_name": tool.original_name,
        "name": tool.name,
        "effect": tool.effect,
        **{state: holds(known, tool) for state, holds in STATES.items()},
        "suggested_effect": suggestion,
        "suggestion_reason": reason,
        "tags": tool.tags,
        "permissions": tool.permissions,
        "roles": holders(known.draft, tool.key),
        "tokens": served.tokens,
        "original": tool.original,
        "overrides": known.draft.body("tools", tool.key) or {},
        "served": served.definition,
    }


def _read(key: str) -> Json:
    known = inventory()
    return _row(known, known.draft.tool(key))


@listing(
    ToolSerializer,
    key="key",
    q=filters.search("the key, name, title, description, permissions or tags"),
    scene=filters.text("Selected by this scene."),
    scope=Scope.TEAMS,
)
def list_tools(q: str = "", scene: str = "") -> list[Json]:
    """The draft's tools, hidden ones too."""
    known = inventory()
    if scene:
        known.draft.require("scenes", scene)
    return [_row(known, tool) for tool in find_tools(known, search=q, scene=scene)]


@operation(Ability.EDIT, takes=BulkEdit, scope=Scope.TEAMS)
def edit_tools(actor: Actor, body: BulkEdit) -> None:
    """Set the same overrides on many tools: on all of them or on none."""
    draft.change_entries(
        actor=actor, section="tools", keys=body.tools, change=lambda _, it: patched(it, body.overrides)
    )


@operation(Ability.VIEW, returns=ToolSerializer, scope=Scope.TEAMS)
def get_tool(key: str) -> Json:
    """One tool of the draft. Its key is upstream/original_name."""
    return _read(key)


@operation(Ability.EDIT, takes=entry_body("tools"), returns=ToolSerializer, scope=Scope.TEAMS)
def edit_tool(actor: Actor, request: Request, key: str, body: Json) -> Json:
    """PUT sets every override and PATCH the given ones; null resets one. `base` is the `overrides` that you read."""
    entry, base = edited("tools", key, body, partial=request.method == "PATCH")
    draft.save_entry(actor=actor, section="tools", key=key, body=entry, base=base)
    return _read(key)


@operation(Ability.EDIT, query=AS_SEEN, scope=Scope.TEAMS)
def reset_tool(actor: Actor, key: str, query: Json) -> None:
    """Drop every override. The tool itself stays."""
    draft.delete_entry(actor=actor, section="tools", key=key, reviewed=query.get("digest") or None)


@operation(Ability.EDIT, takes=ToolTrial, returns=CallSerializer, scope=Scope.TEAMS)
def try_tool(actor: Actor, key: str, body: ToolTrial) -> Call:
    """Really call the tool, as drafted, through the gateway's pipeline. A refusal is in the call's `outcome`."""
    return trial.try_tool(actor=actor, key=key, role=body.role, arguments=body.arguments)


@operation(Ability.EDIT, returns=EffectsSerializer, scope=Scope.TEAMS)
def accept_suggested_effects(actor: Actor, name: str) -> Json:
    """Give each unclassified tool of the upstream its `suggested_effect`."""
    drafted = draft_snapshot()
    drafted.require("upstreams", name)
    actor.require_over(Ability.EDIT, "upstreams", name)
    waiting = (tool for tool in drafted.tools.values() if tool.upstream == name and tool.is_unclassified)
    effects = {tool.key: suggest_effect(tool.original)[0] for tool in waiting}
    draft.change_entries(
        actor=actor, section="tools", keys=effects, change=lambda key, it: {"effect": it.get("effect", effects[key])}
    )
    return {"effects": effects}


urlpatterns = [
    route("tools/", get=list_tools, patch=edit_tools),
    route("tools/<tool:key>/try/", post=try_tool),
    route(
        "tools/<tool:key>/",
        get=get_tool,
        put=replace(edit_tool, name="replace_tool"),
        patch=edit_tool,
        delete=reset_tool,
    ),
    route("upstreams/<str:name>/classify/", post=accept_suggested_effects),
]

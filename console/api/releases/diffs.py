"""What one policy changes against another, as the draft, a release and a rollback all show it."""

from typing import Any

from rest_framework import serializers

from console.api.framework.shapes import Shape, strings
from registry.policy.releases.diff import Change, RoleDiff
from registry.policy.text.jsontext import Json
from registry.selectors.releases.review import Review


class EntryChangeSerializer(Shape):
    section = serializers.CharField()
    key = serializers.CharField()
    kind = serializers.CharField(help_text="added, changed or removed.")
    changed_fields = strings()
    authors = strings(help_text="All who edited it since it was last as it is live.")
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)


class ListChangeSerializer(Shape):
    added = strings()
    removed = strings()
    changed = strings()


class RoleChangeSerializer(Shape):
    role = serializers.CharField()
    gained = strings(help_text="Tool keys, as are `lost` and `changed`. A suspended tool is not served.")
    lost = strings()
    changed = strings()
    listed = ListChangeSerializer(help_text="The names in `tools/list`.")
    resources = strings(help_text="How its resources and prompts change.")
    tools_before = serializers.IntegerField()
    tools_after = serializers.IntegerField()
    tokens_before = serializers.IntegerField()
    tokens_after = serializers.IntegerField()


class SceneChangeSerializer(RoleChangeSerializer):
    scene = serializers.CharField()


class AgentChangeSerializer(Shape):
    name = serializers.CharField()
    role = serializers.CharField()
    scene = serializers.CharField(help_text="Its key's, or one that it has used lately. Empty for none.")
    tools_before = serializers.IntegerField()
    tools_after = serializers.IntegerField()
    cut_off = serializers.BooleanField(help_text="It is left with no tools.")


class ServedChangeSerializer(Shape):
    key = serializers.CharField()
    roles = strings()
    before = serializers.JSONField(help_text="The definition as these roles are served it.")
    after = serializers.JSONField()


class DiffSerializer(Shape):
    digest = serializers.CharField(help_text="Names this diff. Send it back to act on exactly what you reviewed.")
    blockers = strings(help_text="Why it cannot be published.")
    widenings = strings(help_text="Each way in which an agent could do more than before.")
    needs_second_person = serializers.BooleanField(help_text="If so, it goes live only through `POST proposals/`.")
    warnings = strings()
    authors = strings()
    suspended = strings(help_text="The tools that a role is granted afterwards, and is not served.")
    roles = RoleChangeSerializer(many=True)
    scenes = SceneChangeSerializer(many=True, help_text="Each role whose list changes in a scene.")
    agents = AgentChangeSerializer(many=True, help_text="Those whose list changes. Empty for a past release.")
    served = ServedChangeSerializer(many=True)
    changes = EntryChangeSerializer(many=True)

    def to_representation(self, instance: Review) -> dict[str, Any]:
        diff = instance.diff
        return {
            "digest": instance.digest,
            "blockers": diff.blockers,
            "widenings": diff.widenings,
            "needs_second_person": diff.needs_second_person,
            "warnings": [*instance.shortfalls, *instance.warnings],
            "authors": instance.authors,
            "suspended": diff.withheld,
            "roles": list(map(_role, diff.roles)),
            "scenes": [{"scene": name, **_role(role)} for name, roles in diff.scenes.items() for role in roles],
            "agents": [_agent(name, group.diff) for group in instance.agents for name in group.names],
            "served": [
                {"key": key, "roles": it.roles, "before": it.before.listed, "after": it.after.listed}
                for key, changes in diff.served.items()
                for it in changes
            ],
            "changes": [_change(change, list(instance.editors(change.address))) for change in diff.changes],
        }


def _change(change: Change, authors: list[str]) -> Json:
    return {
        "section": change.section,
        "key": change.key,
        "kind": change.kind,
        "changed_fields": change.fields,
        "authors": authors,
        "before": change.before,
        "after": change.after,
    }


def _role(role: RoleDiff) -> Json:
    return {
        "role": role.role,
        "gained": [served.tool.key for served in role.gained],
        "lost": [served.tool.key for served in role.lost],
        "changed": [served.tool.key for _, served in role.changed],
        "listed": role.listed,
        "resources": role.resources,
        **_counts(role),
        "tokens_before": role.before.tokens,
        "tokens_after": role.after.tokens,
    }


def _agent(name: str, role: RoleDiff) -> Json:
    return {"name": name, "role": role.role, "scene": role.scene, **_counts(role), "cut_off": role.is_cut_off}


def _counts(role: RoleDiff) -> Json:
    return {"tools_before": len(role.before.listed), "tools_after": len(role.after.listed)}

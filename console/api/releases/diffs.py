"""What one policy changes against another, as the draft, a release and a rollback all show it."""

from typing import Any

from rest_framework import serializers

from console.api.framework.shapes import Shape, strings
from registry.policy.releases.diff import RoleDiff


class EntryChangeSerializer(Shape):
    section = serializers.CharField()
    key = serializers.CharField()
    kind = serializers.CharField(help_text="added, changed or removed.")
    changed_fields = strings(source="fields")
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)


class RoleChangeSerializer(Shape):
    role = serializers.CharField()
    gained = strings(help_text="Tool keys, as are `lost` and `changed`.")
    lost = strings()
    changed = strings()
    tools_before = serializers.IntegerField()
    tools_after = serializers.IntegerField()
    tokens_before = serializers.IntegerField()
    tokens_after = serializers.IntegerField()

    def to_representation(self, instance: RoleDiff) -> dict[str, Any]:
        return {
            "role": instance.role,
            "gained": [served.tool.key for served in instance.gained],
            "lost": [served.tool.key for served in instance.lost],
            "changed": [served.tool.key for _, served in instance.changed],
            "tools_before": len(instance.before.listed),
            "tools_after": len(instance.after.listed),
            "tokens_before": instance.before.tokens,
            "tokens_after": instance.after.tokens,
        }


class DiffSerializer(Shape):
    digest = serializers.CharField(help_text="Names this diff. Send it back to act on exactly what you reviewed.")
    blockers = strings(help_text="Why it cannot be published.")
    widenings = strings(help_text="Each way in which an agent could do more than before.")
    needs_second_person = serializers.BooleanField(help_text="If so, it goes live only through `POST proposals/`.")
    warnings = strings()
    roles = RoleChangeSerializer(many=True)
    changes = EntryChangeSerializer(many=True)

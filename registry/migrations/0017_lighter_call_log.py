from django.db import migrations, models

import registry.models.payloads


def without_index(name, target, index):
    field = models.ForeignKey(target, null=True, on_delete=models.SET_NULL, db_index=False, related_name="calls")
    return migrations.RunSQL(
        f"DROP INDEX IF EXISTS {index}",
        f"CREATE INDEX {index} ON registry_call ({name}_id)",
        state_operations=[migrations.AlterField("call", name, field)],
    )


def without_constraint(model, name, **options):
    field = models.ForeignKey("registry.call", db_constraint=False, related_name="+", **options)
    return migrations.AlterField(model, name, field)


def compressed(name, **options):
    change = migrations.AlterField("call", name, registry.models.payloads.PayloadField(**options))
    return migrations.RunSQL(migrations.RunSQL.noop, migrations.RunSQL.noop, state_operations=[change])


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0016_team_usage_and_access_requests"),
    ]

    # On SQLite, Django would copy the whole call log to alter one of its fields.
    operations = [
        compressed("arguments", help_text="JSON, as the agent sent it."),
        compressed("result", blank=True, help_text="JSON, as the agent received it."),
        migrations.AddIndex(
            "call", models.Index(fields=["run"], condition=models.Q(run__isnull=False), name="calls_in_runs")
        ),
        migrations.AddIndex(
            "call",
            models.Index(fields=["approval"], condition=models.Q(approval__isnull=False), name="calls_with_requests"),
        ),
        without_index("run", "registry.run", "registry_call_run_id_f2b7963d"),
        without_index("approval", "registry.approval", "registry_call_approval_id_c6190a51"),
        without_constraint("approval", "call", null=True, on_delete=models.SET_NULL),
        without_constraint("approval", "dry_run", null=True, on_delete=models.SET_NULL),
        without_constraint("firstcall", "call", on_delete=models.CASCADE),
    ]

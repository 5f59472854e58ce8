import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0007_keep_every_author"),
    ]

    operations = [
        migrations.CreateModel(
            name="ImpactJob",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "key",
                    models.CharField(
                        help_text="A digest of what it compares, and over what time.", max_length=64, unique=True
                    ),
                ),
                ("days", models.PositiveSmallIntegerField()),
                (
                    "comparison",
                    models.TextField(help_text="JSON: the live release's number, and how the other policy differs."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("queued", "Queued"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("done", models.PositiveIntegerField(default=0)),
                ("total", models.PositiveIntegerField(default=0)),
                (
                    "report",
                    models.TextField(
                        blank=True, help_text="JSON. It names calls by id, though a reason may quote one."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("progressed_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="set_off_by",
            field=models.TextField(db_default="[]", help_text="JSON: the ids of the calls that made a rule apply."),
        ),
        migrations.CreateModel(
            name="Exposure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("holder", models.TextField(help_text="The agent's lock, which a person's signed-in clients share.")),
                ("tree", models.BigIntegerField(help_text="The root run's id, or 0 outside a run.")),
                (
                    "pattern",
                    models.CharField(help_text="A digest of the item of `after` that it matched.", max_length=64),
                ),
                ("tool_key", models.TextField()),
                (
                    "call_id",
                    models.BigIntegerField(help_text="No foreign key: the rule must hold even if the log is pruned."),
                ),
                (
                    "at",
                    models.FloatField(
                        db_index=True, help_text="In seconds since 1970: when it began, and then when it ended."
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("holder", "tree", "pattern", "tool_key"), name="one_exposure_per_tool"
                    )
                ],
            },
        ),
    ]

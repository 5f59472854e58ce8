"""Takes the gateway's own calls out of the agents' totals, as far as the log still holds them."""

from django.db import migrations, models
from django.db.models import Count, F, Q, Sum
from django.db.models.functions import Greatest, TruncHour


def less(column, amount):
    kind = models.FloatField() if isinstance(amount, float) else models.BigIntegerField()
    return Greatest(F(column) - amount, 0, output_field=kind)


def count_apart(apps, schema_editor):
    Call, Session, Usage = (apps.get_model("registry", name) for name in ("Call", "Session", "Usage"))
    Call.objects.filter(parent__isnull=False).update(origin="inner")
    Call.objects.filter(parent=None, agent=None).update(origin="trial")
    Call.objects.filter(origin="agent", kind="dry_run", approval__isnull=False).update(origin="dry_run")
    own = Call.objects.exclude(origin="agent").order_by()

    # Sessions counted dry runs and trials as the agent's, and inner calls not at all.
    failed, counted = Q(duration_ms__isnull=False) & ~Q(outcome="ok"), ~Q(origin="inner")
    for session, calls, errors, counted_calls, counted_errors, tokens in (
        own.values_list("session")
        .annotate(
            a=Count("pk"),
            b=Count("pk", filter=failed),
            c=Count("pk", filter=counted),
            d=Count("pk", filter=counted & failed),
            e=Sum("result_tokens"),
        )
        .exclude(session__source="console")
    ):
        Session.objects.filter(pk=session).update(
            gateway_call_count=calls,
            gateway_error_count=errors,
            call_count=less("call_count", counted_calls),
            error_count=less("error_count", counted_errors),
            result_tokens=less("result_tokens", int(tokens)),
        )
    Session.objects.filter(source="console").update(
        gateway_call_count=F("call_count"),
        gateway_error_count=F("error_count"),
        call_count=0,
        error_count=0,
        result_tokens=0,
    )
    within_trials = own.filter(session__source="console", origin="inner").values_list("session")
    for session, calls, errors in within_trials.annotate(a=Count("pk"), b=Count("pk", filter=failed)):
        Session.objects.filter(pk=session).update(
            gateway_call_count=F("gateway_call_count") + calls,
            gateway_error_count=F("gateway_error_count") + errors,
        )
    for session, cost in Call.objects.filter(cost__gt=0).order_by().values_list("session").annotate(a=Sum("cost")):
        Session.objects.filter(pk=session).update(cost=int(cost))

    # The hourly totals counted every settled call. A row with no agent is all trials, kept in the log or not.
    Usage.objects.filter(agent="").update(gateway_calls=F("calls"), calls=0, result_tokens=0, duration_ms=0)
    settled = own.filter(agent__isnull=False, duration_ms__isnull=False).annotate(hour=TruncHour("started_at"))
    for hour, agent, role, tool_key, outcome, calls, tokens, time in settled.values_list(
        "hour",
        "agent__name",
        "role",
        "tool_key",
        "outcome",
    ).annotate(a=Count("pk"), b=Sum("result_tokens"), c=Sum("duration_ms")):
        Usage.objects.filter(hour=hour, agent=agent, role=role, tool_key=tool_key, outcome=outcome).update(
            gateway_calls=calls,
            calls=less("calls", calls),
            result_tokens=less("result_tokens", int(tokens)),
            duration_ms=less("duration_ms", float(time)),
        )


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0001_initial"),
    ]

    operations = [
        # On SQLite, Django would copy the whole call log to add this column.
        migrations.RunSQL(
            "ALTER TABLE registry_call ADD COLUMN origin varchar(16) DEFAULT 'agent' NOT NULL",
            "ALTER TABLE registry_call DROP COLUMN origin",
            state_operations=[
                migrations.AddField(
                    model_name="call",
                    name="origin",
                    field=models.CharField(
                        choices=[
                            ("agent", "The agent"),
                            ("inner", "The gateway, to answer an agent's call"),
                            ("dry_run", "The gateway, as a dry run for a reviewer"),
                            ("trial", "The gateway, for a person who tried a tool"),
                        ],
                        db_default="agent",
                        max_length=16,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="escalation",
            name="needed",
            field=models.BigIntegerField(db_default=1, help_text="The least grant with which the refused step fits."),
        ),
        migrations.AddField(
            model_name="session",
            name="cost",
            field=models.BigIntegerField(db_default=0, help_text="Of all its calls, in billionths."),
        ),
        migrations.AddField(
            model_name="session",
            name="gateway_call_count",
            field=models.PositiveIntegerField(db_default=0, help_text="Inner calls, dry runs and trials."),
        ),
        migrations.AddField(
            model_name="session",
            name="gateway_error_count",
            field=models.PositiveIntegerField(db_default=0, help_text="Those with any outcome but ok."),
        ),
        migrations.AddField(
            model_name="usage",
            name="gateway_calls",
            field=models.PositiveBigIntegerField(db_default=0, help_text="Inner calls, dry runs and trials."),
        ),
        migrations.AlterField(
            model_name="session",
            name="call_count",
            field=models.PositiveIntegerField(default=0, help_text="The agent's own calls."),
        ),
        migrations.AlterField(
            model_name="session",
            name="error_count",
            field=models.PositiveIntegerField(default=0, help_text="Those that ended with any outcome but ok."),
        ),
        migrations.AlterField(
            model_name="session",
            name="result_tokens",
            field=models.PositiveBigIntegerField(default=0, help_text="What the agent received."),
        ),
        migrations.AlterField(
            model_name="usage",
            name="calls",
            field=models.PositiveBigIntegerField(help_text="The agent's own, as are the tokens and the time."),
        ),
        migrations.AlterField(
            model_name="usage",
            name="cost",
            field=models.BigIntegerField(db_default=0, help_text="Of both kinds of call, in billionths."),
        ),
        migrations.RunPython(count_apart, migrations.RunPython.noop, elidable=True),
    ]

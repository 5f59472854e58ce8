import django.db.models.deletion
import django.utils.timezone
import registry.models.notices
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("actor", models.TextField()),
                ("via", models.CharField(help_text="console, api, cli, apply or system.", max_length=16)),
                (
                    "action",
                    models.CharField(db_index=True, help_text="A noun and a verb, such as tool.edited.", max_length=64),
                ),
                ("subject", models.TextField(db_index=True)),
                ("detail", models.TextField(default="{}", help_text="JSON; an edit has `before` and `after`.")),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("webhook", "Signed webhook"),
                            ("slack", "Slack-compatible webhook"),
                            ("email", "Email"),
                        ],
                        max_length=16,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                ("events", models.TextField(help_text="JSON: the names of the events that it takes.")),
                ("sealed", models.TextField(blank=True, help_text="A webhook's URL and signing secret, encrypted.")),
                (
                    "origin",
                    models.TextField(blank=True, help_text="The URL's scheme, host and port. The rest is never shown."),
                ),
                (
                    "addresses",
                    models.TextField(
                        default="[]", help_text="JSON: email addresses. Empty for the people who may decide."
                    ),
                ),
                ("created_by", models.CharField(max_length=150)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Counter",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("resets_at", models.DateTimeField(db_index=True, null=True)),
                ("calls", models.BigIntegerField(db_default=0)),
                ("reads", models.BigIntegerField(db_default=0)),
                ("writes", models.BigIntegerField(db_default=0)),
                ("external_calls", models.BigIntegerField(db_default=0)),
                ("result_tokens", models.BigIntegerField(db_default=0)),
                ("model_tokens", models.BigIntegerField(db_default=0)),
                ("cost", models.BigIntegerField(db_default=0, help_text="In billionths.")),
                ("forks", models.BigIntegerField(db_default=0)),
                ("handoffs", models.BigIntegerField(db_default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=64, unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("n_plus_one", "N+1"),
                            ("missing_filter", "Missing filter"),
                            ("unknown_caller", "Unknown caller"),
                            ("silent_truncation", "Silent truncation"),
                            ("confusion", "Confusion"),
                            ("argument_errors", "Argument errors"),
                            ("oversized_result", "Oversized result"),
                            ("unused_tools", "Unused tools"),
                        ],
                        max_length=32,
                    ),
                ),
                ("tool_keys", models.TextField(help_text="JSON. The first is the tool to mend.")),
                ("facts", models.TextField(help_text="JSON, from the latest sighting.")),
                (
                    "status",
                    models.CharField(
                        choices=[("open", "Open"), ("fixed", "Fixed"), ("dismissed", "Dismissed")],
                        default="open",
                        max_length=16,
                    ),
                ),
                (
                    "is_proven",
                    models.BooleanField(
                        default=False, help_text="Until then it is only a suspicion, and is not shown."
                    ),
                ),
                ("sessions", models.PositiveIntegerField(default=0)),
                ("wasted_calls", models.PositiveBigIntegerField(default=0)),
                ("wasted_tokens", models.PositiveBigIntegerField(default=0)),
                ("last_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "seen_release",
                    models.PositiveIntegerField(default=0, help_text="The latest that showed the pattern."),
                ),
                (
                    "checked_release",
                    models.PositiveIntegerField(default=0, help_text="The latest that was looked at for a fix."),
                ),
                (
                    "fixed_release",
                    models.PositiveIntegerField(help_text="On an open finding, the fix that did not hold.", null=True),
                ),
                ("dismissed_by", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="GroupMapping",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("provider_group", models.CharField(max_length=200, unique=True)),
                ("groups", models.TextField(blank=True, help_text="Console groups, separated by spaces.")),
                ("roles", models.TextField(blank=True, help_text="Agent roles, likewise.")),
            ],
            options={
                "ordering": ["provider_group"],
            },
        ),
        migrations.CreateModel(
            name="JobTurn",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("due_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="MonthlyReport",
            fields=[
                ("month", models.DateField(help_text="Its first day.", primary_key=True, serialize=False)),
                ("tables", models.TextField(help_text="JSON.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Release",
            fields=[
                ("number", models.PositiveIntegerField(primary_key=True, serialize=False)),
                ("snapshot", models.TextField()),
                ("note", models.TextField(blank=True)),
                ("author", models.TextField()),
                (
                    "restores",
                    models.PositiveIntegerField(
                        help_text="For a rollback, the release that it brings back.", null=True
                    ),
                ),
                ("sizes", models.TextField(help_text='JSON: {role: {"tools": N, "tokens": N}}.')),
                ("change_count", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.CreateModel(
            name="RememberedReply",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "key",
                    models.CharField(
                        help_text="A digest of the credential's scope and the key.", max_length=64, unique=True
                    ),
                ),
                ("request", models.CharField(max_length=64)),
                ("sealed_reply", models.TextField(help_text="Encrypted: it may hold a run's token.")),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="SelectionCase",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "mark",
                    models.CharField(help_text="A digest of the role and the request.", max_length=64, unique=True),
                ),
                ("role", models.CharField(db_index=True, max_length=64)),
                ("request", models.TextField()),
                ("tool_key", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SelectionRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("judge", models.CharField(choices=[("ranker", "Ranker"), ("model", "Model")], max_length=16)),
                ("method", models.TextField(blank=True, help_text="The ranker's method, or the model's name.")),
                (
                    "status",
                    models.CharField(
                        choices=[("queued", "Queued"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=16,
                    ),
                ),
                (
                    "basis",
                    models.CharField(
                        help_text="A digest of the draft, the release and the cases that it judged.", max_length=64
                    ),
                ),
                ("done", models.PositiveIntegerField(default=0)),
                ("total", models.PositiveIntegerField(default=0)),
                ("trials", models.TextField(default="[]")),
                ("error", models.TextField(blank=True)),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("progressed_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="SigningKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("public", models.TextField(help_text="As a JSON Web Key.")),
                ("sealed", models.TextField(help_text="The private key, encrypted.")),
            ],
        ),
        migrations.CreateModel(
            name="Throttle",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("count", models.PositiveIntegerField(default=0)),
                ("resets_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Upstream",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("synced_at", models.DateTimeField(help_text="The last sync that succeeded.", null=True)),
                (
                    "synced_address",
                    models.CharField(blank=True, help_text="Which server its offers came from.", max_length=64),
                ),
                ("checked_at", models.DateTimeField(help_text="When `error` was last set or cleared.", null=True)),
                ("error", models.TextField(blank=True)),
                ("error_detail", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("role", models.CharField(max_length=64)),
                ("scene", models.CharField(blank=True, max_length=64)),
                ("orchestrator", models.BooleanField(default=False)),
                ("key_hash", models.CharField(max_length=64, unique=True)),
                (
                    "key_hint",
                    models.CharField(help_text="The key's first characters, to tell keys apart.", max_length=16),
                ),
                (
                    "client_id",
                    models.TextField(
                        blank=True, help_text="For a client that signed in, whose tokens stand for a key."
                    ),
                ),
                ("resource", models.TextField(blank=True, help_text="The address that those tokens are bound to.")),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="agents",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("label", models.CharField(blank=True, max_length=100)),
                ("token_hash", models.CharField(max_length=64, unique=True)),
                ("token_hint", models.CharField(max_length=16)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="api_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "open_key",
                    models.CharField(
                        help_text="The action's digest, for as long as this answers for it.",
                        max_length=64,
                        null=True,
                        unique=True,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Waiting"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("used", "Carried out"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("role", models.CharField(max_length=64)),
                ("release", models.PositiveIntegerField(null=True)),
                ("tool", models.TextField()),
                ("tool_key", models.TextField()),
                ("effect", models.CharField(max_length=16)),
                ("definition_hash", models.CharField(max_length=64)),
                ("cause", models.TextField(help_text="Why the call was held.")),
                ("arguments", models.TextField(help_text="JSON: what will be sent, redacted.")),
                (
                    "sealed_arguments",
                    models.TextField(blank=True, help_text="The same, exact and encrypted; erased once closed."),
                ),
                (
                    "sealed_result",
                    models.TextField(blank=True, help_text="For a replay; encrypted, and erased once closed."),
                ),
                (
                    "reviewers",
                    models.CharField(blank=True, help_text="The group that may decide; empty for any.", max_length=64),
                ),
                ("needed", models.PositiveSmallIntegerField(default=1)),
                ("has_dry_run", models.BooleanField(default=False)),
                (
                    "revision",
                    models.PositiveIntegerField(
                        default=0, help_text="Rises with each change that a held call waits for."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("decided_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(help_text="After this, the same call makes a new request.")),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="approvals", to="registry.agent"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Block",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("tool", "Tool"), ("agent", "Agent"), ("upstream", "Upstream")], max_length=16
                    ),
                ),
                ("target", models.TextField(help_text="A tool's key, or the name of an agent or upstream.")),
                ("reason", models.TextField(blank=True)),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("kind", "target"), name="one_block_per_target")],
            },
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("call", "Call"),
                            ("dry_run", "Dry run"),
                            ("replay", "Replay"),
                            ("resource", "Resource"),
                            ("prompt", "Prompt"),
                            ("completion", "Completion"),
                            ("inner", "Made by the gateway"),
                        ],
                        default="call",
                        max_length=16,
                    ),
                ),
                ("role", models.CharField(max_length=64)),
                ("release", models.PositiveIntegerField(help_text="Null when the draft was tried.", null=True)),
                ("tool", models.TextField(help_text="The name that the agent asked for.")),
                ("tool_key", models.TextField(blank=True, db_index=True)),
                ("upstream", models.CharField(blank=True, max_length=64)),
                ("effect", models.CharField(blank=True, max_length=16)),
                ("arguments", models.TextField(help_text="JSON, as the agent sent it.")),
                ("supplied", models.TextField(blank=True, help_text="JSON: the arguments that the gateway added.")),
                ("result", models.TextField(blank=True, help_text="JSON, as the agent received it.")),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("ok", "OK"),
                            ("error", "Error"),
                            ("unknown", "Unknown"),
                            ("unknown_tool", "Unknown tool"),
                            ("not_found", "Not found"),
                            ("invalid_arguments", "Invalid arguments"),
                            ("approval_pending", "Approval pending"),
                            ("approval_rejected", "Approval rejected"),
                            ("budget_exceeded", "Budget exceeded"),
                            ("loop_detected", "Loop detected"),
                            ("blocked", "Blocked"),
                            ("upstream_unavailable", "Upstream unavailable"),
                            ("upstream_timeout", "Upstream timeout"),
                        ],
                        default="unknown",
                        max_length=32,
                    ),
                ),
                ("message", models.TextField(blank=True, help_text="Why the outcome is not ok.")),
                ("result_tokens", models.PositiveIntegerField(default=0)),
                ("cost", models.BigIntegerField(db_default=0, help_text="In billionths.")),
                ("truncated", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField(db_index=True)),
                (
                    "deadline",
                    models.DateTimeField(help_text="Unsettled after this, the call was lost with its process."),
                ),
                ("duration_ms", models.FloatField(help_text="Null until the call is settled.", null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="calls",
                        to="registry.agent",
                    ),
                ),
                (
                    "approval",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="calls",
                        to="registry.approval",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.call",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="call",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="registry.call"
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="dry_run",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="registry.call"
            ),
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "message_id",
                    models.CharField(
                        default=registry.models.notices.new_message_id,
                        help_text="The same in every attempt.",
                        max_length=40,
                    ),
                ),
                ("event", models.CharField(max_length=64)),
                ("title", models.TextField()),
                ("text", models.TextField()),
                ("link", models.TextField()),
                ("data", models.TextField(help_text="JSON: the event's facts.")),
                ("recipient", models.TextField(blank=True, help_text="An email's address.")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("sending", "Sending"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                        ],
                        default="waiting",
                        max_length=16,
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("detail", models.TextField(blank=True, help_text="What came of the last attempt.")),
                (
                    "due_at",
                    models.DateTimeField(
                        db_index=True,
                        help_text="When it is next tried, unless an attempt in progress ends first.",
                        null=True,
                    ),
                ),
                ("attempted_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="registry.channel"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="DraftEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("section", models.CharField(max_length=32)),
                ("key", models.TextField()),
                ("body", models.TextField()),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_by", models.TextField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("section", "key"), name="one_draft_entry_per_key")],
            },
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("upstream", models.CharField(max_length=64)),
                (
                    "handle",
                    models.CharField(
                        help_text="The login or id by which the upstream's rows name them.", max_length=200
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Waiting"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("withdrawn", "Withdrawn"),
                            ("lapsed", "Lapsed"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("digest", models.CharField(help_text="Of the diff that was proposed.", max_length=32)),
                (
                    "restores",
                    models.PositiveIntegerField(
                        help_text="For a rollback, the release that it brings back.", null=True
                    ),
                ),
                ("note", models.TextField(blank=True)),
                ("widenings", models.TextField(help_text="JSON: each way in which it widens access.")),
                ("proposer", models.TextField()),
                (
                    "authors",
                    models.TextField(
                        help_text="JSON: all who proposed it or made its edits. None of them may approve."
                    ),
                ),
                ("decided_by", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "release",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="proposal",
                        to="registry.release",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="RoleGrant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.CharField(max_length=64)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="role_grants",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["role"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("ancestors", models.TextField(default="/", help_text="Their ids from the root down, as /1/4/.")),
                ("token_hash", models.CharField(max_length=64, unique=True)),
                ("scenes", models.TextField(default="[]", help_text="JSON: its own scene and every ancestor's.")),
                ("limits", models.TextField(help_text="JSON: its own limits, with money in billionths.")),
                ("profile_name", models.CharField(blank=True, max_length=64)),
                (
                    "profile",
                    models.TextField(blank=True, help_text="JSON: the profile as it was when the root started."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Waiting for a person"),
                            ("stopped", "Stopped"),
                            ("finished", "Finished"),
                        ],
                        db_index=True,
                        default="running",
                        max_length=16,
                    ),
                ),
                (
                    "stopped_by",
                    models.CharField(blank=True, help_text="The rule, such as budget.calls; or person.", max_length=64),
                ),
                ("stop_reason", models.TextField(blank=True)),
                ("steps_since_checkpoint", models.PositiveIntegerField(default=0)),
                ("started_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("deadline", models.DateTimeField(null=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="runs", to="registry.agent"
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="children",
                        to="registry.run",
                    ),
                ),
                (
                    "resumes",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="registry.run"
                    ),
                ),
                (
                    "root",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="descendants",
                        to="registry.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Escalation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("rule", models.CharField(max_length=64)),
                ("reason", models.TextField()),
                ("parameter", models.TextField(blank=True)),
                ("question", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Waiting"),
                            ("answered", "Answered"),
                            ("ended", "Run ended"),
                            ("unanswered", "Not answered in time"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("answer", models.TextField(blank=True, help_text="JSON.")),
                ("granted", models.TextField(default="{}", help_text="JSON: what was added to the run's limits.")),
                ("decided_by", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("decided_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="escalations", to="registry.run"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.AddField(
            model_name="call",
            name="run",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="calls", to="registry.run"
            ),
        ),
        migrations.CreateModel(
            name="RunEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("usage", "Usage"),
                            ("handoff", "Handoff"),
                            ("checkpoint", "Checkpoint"),
                            ("tripped", "Tripped"),
                            ("resolved", "Resolved"),
                            ("ended", "Ended"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "name",
                    models.TextField(blank=True, help_text="A hand-off's action, a checkpoint's name, or the rule."),
                ),
                ("parameter", models.TextField(blank=True, help_text="What a clarification is about.")),
                (
                    "digest",
                    models.CharField(blank=True, help_text="Of the content, to tell new from repeated.", max_length=64),
                ),
                ("data", models.TextField(default="{}", help_text="JSON, redacted.")),
                ("sealed_state", models.TextField(blank=True, help_text="A checkpoint's exact state, encrypted.")),
                ("decision", models.CharField(blank=True, max_length=16)),
                ("reason", models.TextField(blank=True)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="registry.run"
                    ),
                ),
                (
                    "tree",
                    models.ForeignKey(
                        help_text="The root.",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tree_events",
                        to="registry.run",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="SecondFactor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sealed", models.TextField(help_text="The TOTP secret, encrypted.")),
                (
                    "last_step",
                    models.BigIntegerField(help_text="The time step of the last code that was used. Each works once."),
                ),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="second_factor",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "open_key",
                    models.TextField(
                        help_text="What a call must match to join. Cleared when an idle gap ends the session.",
                        null=True,
                        unique=True,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("run", "Run"),
                            ("label", "Named by the client"),
                            ("connection", "MCP session"),
                            ("trace", "Trace"),
                            ("inferred", "Inferred"),
                            ("console", "Tried in the console"),
                        ],
                        max_length=16,
                    ),
                ),
                ("label", models.TextField(blank=True)),
                ("person", models.TextField(blank=True, help_text="The user name of whom the agent acts for.")),
                ("role", models.CharField(max_length=64)),
                ("scene", models.TextField(blank=True)),
                ("client", models.TextField(blank=True, help_text="What the client calls itself.")),
                ("started_at", models.DateTimeField()),
                ("last_at", models.DateTimeField(db_index=True)),
                (
                    "call_count",
                    models.PositiveIntegerField(
                        default=0, help_text="The agent's own: inner calls are in no total here."
                    ),
                ),
                (
                    "error_count",
                    models.PositiveIntegerField(default=0, help_text="Calls that ended with any outcome but ok."),
                ),
                ("result_tokens", models.PositiveBigIntegerField(default=0)),
                ("trail", models.TextField(db_default="", help_text="What the loop rules remember of its last calls.")),
                ("analyzed_at", models.DateTimeField(null=True)),
                (
                    "analyzed_count",
                    models.PositiveIntegerField(db_default=0, help_text="Its call count when it was last analysed."),
                ),
                (
                    "resume_from",
                    models.BigIntegerField(db_default=0, help_text="The call at which the next analysis starts."),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to="registry.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=64, unique=True)),
                ("rule", models.CharField(help_text="budget.<dimension> or loop.<rule>.", max_length=64)),
                ("source", models.TextField(help_text="The entry that holds the rule, as section/key; or run/id.")),
                (
                    "response",
                    models.CharField(help_text="observe, warn, refuse, stop, fallback or escalate.", max_length=16),
                ),
                ("message", models.TextField()),
                ("tool_key", models.TextField(blank=True)),
                ("count", models.PositiveIntegerField(default=1)),
                ("first_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("last_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="incidents", to="registry.agent"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="incidents",
                        to="registry.run",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="incidents",
                        to="registry.session",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.AddField(
            model_name="call",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="calls", to="registry.session"
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="session",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="approvals", to="registry.session"
            ),
        ),
        migrations.CreateModel(
            name="Sighting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first_call", models.BigIntegerField()),
                ("last_call", models.BigIntegerField()),
                (
                    "example_call",
                    models.BigIntegerField(help_text="The call of the tool to mend, on which a fix can be tried."),
                ),
                (
                    "repeats_from",
                    models.BigIntegerField(help_text="The first of the calls that the timeline folds.", null=True),
                ),
                ("repeated_tool", models.TextField()),
                ("calls", models.PositiveIntegerField()),
                ("wasted_calls", models.PositiveIntegerField()),
                ("wasted_tokens", models.PositiveBigIntegerField()),
                ("mark", models.CharField(blank=True, max_length=64)),
                ("release", models.PositiveIntegerField()),
                ("at", models.DateTimeField()),
                (
                    "finding",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="sightings", to="registry.finding"
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="sightings", to="registry.session"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("token_hash", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="State",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("release_version", models.CharField(default="", max_length=32)),
                ("draft_version", models.CharField(default="", max_length=32)),
                (
                    "live_version",
                    models.CharField(
                        default="",
                        help_text="Changes with the release, keys, blocks, secrets and suspensions.",
                        max_length=32,
                    ),
                ),
                (
                    "applied",
                    models.TextField(
                        blank=True, help_text="The snapshot that the last `apply` left, to notice later edits."
                    ),
                ),
                (
                    "release",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.release"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PersonalConnection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "binding",
                    models.CharField(
                        help_text="A digest of where it may be sent. Elsewhere it does not count.", max_length=64
                    ),
                ),
                ("sealed", models.TextField(help_text="Its tokens, encrypted.")),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "refreshing_until",
                    models.DateTimeField(help_text="Claimed by the one process that refreshes it.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="connections",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="connections", to="registry.upstream"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Offer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(unique=True)),
                (
                    "definition",
                    models.TextField(blank=True, help_text="JSON as sent; empty when the tool is no longer offered."),
                ),
                ("digest", models.CharField(max_length=64)),
                ("problem", models.TextField(blank=True, help_text="Why the definition is set aside.")),
                (
                    "change",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("", "Matches the pin"),
                            ("new", "New tool"),
                            ("wording", "Description changed"),
                            ("contract", "Schema or safety hint changed"),
                            ("removed", "No longer offered"),
                            ("unusable", "Set aside"),
                        ],
                        db_index=True,
                        max_length=16,
                    ),
                ),
                ("dismissed", models.BooleanField(default=False)),
                (
                    "suspended",
                    models.BooleanField(
                        db_index=True, default=False, help_text="The live pin no longer fits the offer."
                    ),
                ),
                (
                    "seen_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When this definition first appeared."
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="offers", to="registry.upstream"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UpstreamSecret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("origin", models.TextField()),
                ("ciphertext", models.TextField()),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="secrets", to="registry.upstream"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hour", models.DateTimeField()),
                ("agent", models.CharField(blank=True, max_length=64)),
                ("role", models.CharField(max_length=64)),
                ("tool_key", models.TextField(blank=True)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("ok", "OK"),
                            ("error", "Error"),
                            ("unknown", "Unknown"),
                            ("unknown_tool", "Unknown tool"),
                            ("not_found", "Not found"),
                            ("invalid_arguments", "Invalid arguments"),
                            ("approval_pending", "Approval pending"),
                            ("approval_rejected", "Approval rejected"),
                            ("budget_exceeded", "Budget exceeded"),
                            ("loop_detected", "Loop detected"),
                            ("blocked", "Blocked"),
                            ("upstream_unavailable", "Upstream unavailable"),
                            ("upstream_timeout", "Upstream timeout"),
                        ],
                        max_length=32,
                    ),
                ),
                ("calls", models.PositiveBigIntegerField()),
                ("result_tokens", models.PositiveBigIntegerField()),
                ("duration_ms", models.FloatField()),
                ("cost", models.BigIntegerField(db_default=0, help_text="Of the calls, in billionths.")),
                (
                    "model_tokens",
                    models.BigIntegerField(db_default=0, help_text="Reported by orchestrators, on rows with no tool."),
                ),
                ("reported_cost", models.BigIntegerField(db_default=0, help_text="Reported likewise, in billionths.")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("hour", "agent", "role", "tool_key", "outcome"), name="one_usage_row"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("approves", models.BooleanField()),
                ("reason", models.TextField(blank=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "approval",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="verdicts", to="registry.approval"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)), fields=("name",), name="one_unrevoked_agent_per_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="identity",
            constraint=models.UniqueConstraint(fields=("user", "upstream"), name="one_identity_in_each_upstream"),
        ),
        migrations.AddConstraint(
            model_name="rolegrant",
            constraint=models.UniqueConstraint(fields=("user", "role"), name="one_grant_of_each_role"),
        ),
        migrations.AddConstraint(
            model_name="escalation",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "pending")), fields=("run",), name="one_question_per_run"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("outcome", "ok"), _negated=True),
                fields=["outcome", "-id"],
                name="calls_that_went_wrong",
            ),
        ),
        migrations.AddConstraint(
            model_name="state",
            constraint=models.CheckConstraint(condition=models.Q(("pk", 1)), name="one_state_row"),
        ),
        migrations.AddConstraint(
            model_name="personalconnection",
            constraint=models.UniqueConstraint(fields=("user", "upstream"), name="one_connection_to_each_upstream"),
        ),
        migrations.AddConstraint(
            model_name="upstreamsecret",
            constraint=models.UniqueConstraint(fields=("upstream", "origin"), name="one_secret_per_origin"),
        ),
        migrations.AddConstraint(
            model_name="verdict",
            constraint=models.UniqueConstraint(fields=("approval", "user", "approves"), name="one_verdict_per_person"),
        ),
    ]

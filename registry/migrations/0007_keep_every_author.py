"""Keeps every author of a change. Those of earlier edits are found by replaying the audit trail."""

import json

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

SECTIONS = ("upstreams", "tools", "roles", "scenes", "agents", "profiles", "actions", "glossary", "safeguards")
EDITS = {f"{name.removesuffix('s')}.{verb}": name for name in SECTIONS for verb in ("created", "edited", "deleted")}
RELEASES = ("release.published", "release.rolled_back")


def edited_fields(section, before, after):
    if before == after:
        return set()
    if section in ("definitions", "upstreams"):
        return {""}
    was, now = before or {}, after or {}
    fields = {name for name in {**was, **now} if was.get(name) != now.get(name)}
    return fields | {""} if section != "tools" and None in (before, after) else fields


def find_authors(apps, schema_editor):
    AuditEntry, Contribution, DraftEntry, Release = (
        apps.get_model("registry", name) for name in ("AuditEntry", "Contribution", "DraftEntry", "Release")
    )
    live, pending = {}, {}

    def keep(state, release):
        """Stores the authors of each field that differs between what is live and `state`."""
        rows = []
        for (section, key), fields in pending.items():
            for field in edited_fields(section, live.get((section, key)), state.get((section, key))) & fields.keys():
                for author, at in fields.pop(field).items():
                    rows.append(
                        Contribution(section=section, key=key, field=field, author=author, at=at, release_id=release)
                    )
        Contribution.objects.bulk_create(rows, batch_size=500)

    for entry in AuditEntry.objects.filter(action__in=[*EDITS, *RELEASES, "change.accepted"]).order_by("pk"):
        if entry.action in RELEASES:
            text = Release.objects.filter(pk=int(entry.subject)).values_list("snapshot", flat=True).first()
            if text:
                sections = json.loads(text)["sections"]
                released = {(name, key): body for name in sections for key, body in sections[name].items()}
                keep(released, int(entry.subject))
                live = released
        elif entry.via == "system":
            continue
        elif entry.action == "change.accepted":
            for key in json.loads(entry.detail)["tools"]:
                pending["definitions", key] = {"": {entry.actor: entry.at}}
        else:
            section, detail = EDITS[entry.action], json.loads(entry.detail)
            if "before" not in detail or "after" not in detail:  # An agent's key, and not its budget.
                continue
            before = None if entry.action.endswith(".created") else detail["before"]
            after = None if entry.action.endswith(".deleted") else detail["after"]
            fields = pending.setdefault((section, entry.subject), {})
            for field in edited_fields(section, before, after):
                fields.setdefault(field, {})[entry.actor] = entry.at
            if after == live.get((section, entry.subject), {} if section == "tools" else None):
                # It was discarded or undone.
                fields.clear()
    keep({(it.section, it.key): json.loads(it.body) for it in DraftEntry.objects.all()}, None)


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0006_form_submissions"),
    ]

    operations = [
        migrations.AddField(
            model_name="proposal",
            name="part",
            field=models.TextField(
                blank=True,
                db_default="",
                help_text="JSON: each entry and its `fields`, if it is for a part of the draft.",
            ),
        ),
        migrations.AddField(
            model_name="release",
            name="suspended",
            field=models.TextField(
                blank=True,
                db_default="",
                help_text='JSON: the keys of the tools that were suspended "before" and "after" it.',
            ),
        ),
        migrations.CreateModel(
            name="Contribution",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("section", models.CharField(max_length=32)),
                ("key", models.TextField()),
                ("field", models.TextField(blank=True, help_text="Empty for the entry as a whole.")),
                ("author", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "release",
                    models.ForeignKey(
                        help_text="None while it is unpublished.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="registry.release",
                    ),
                ),
            ],
        ),
        migrations.RunPython(find_authors, migrations.RunPython.noop, elidable=True),
    ]

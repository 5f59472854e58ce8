import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def note_sources(apps, editor):
    """Of the calls already logged, from the inner calls that were made for each, the deepest first."""
    calls, held = apps.get_model("registry", "Call").objects.using(editor.connection.alias), {}
    inner = calls.filter(parent__isnull=False).exclude(upstream="").order_by("-pk")
    for pk, parent, upstream in inner.values_list("pk", "parent", "upstream").iterator():
        held.setdefault(parent, set()).update({upstream, *held.get(pk, ())})
    parents = list(held)
    for start in range(0, len(parents), 500):
        for pk, upstream in list(calls.filter(pk__in=parents[start : start + 500]).values_list("pk", "upstream")):
            if held[pk] != {upstream}:
                calls.filter(pk=pk).update(sources=",".join(sorted({upstream, *held[pk]} - {"composite"})))


class Migration(migrations.Migration):

    dependencies = [
        ('registry', '0018_partition_call_log'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='PrivatePayload',
            fields=[
                ('call_id', models.BigIntegerField(primary_key=True, serialize=False)),
                ('at', models.DateTimeField(db_index=True, help_text='When the call started.')),
                ('content', models.TextField(help_text="JSON: what the call's columns would have held, by their names.")),
            ],
        ),
        migrations.AddField(
            model_name='call',
            name='sources',
            field=models.TextField(blank=True, db_default='', help_text='Each upstream whose answers it may hold, if that is not only its own.'),
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(fields=['upstream', 'session'], name='calls_of_an_upstream'),
        ),
        migrations.AddField(
            model_name='privatepayload',
            name='user',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.RunPython(note_sources, migrations.RunPython.noop, elidable=True),
    ]

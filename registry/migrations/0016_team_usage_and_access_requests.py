import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models
from django.db.models.functions import Left, StrIndex


def attribute_earlier_usage(apps, schema_editor):
    """The upstream is in a tool's key. The person is known where every key of that name acted for the same one."""
    usage, people = apps.get_model("registry", "Usage").objects, {}
    slash = StrIndex("tool_key", models.Value("/"))
    usage.filter(tool_key__contains="/").update(upstream=Left("tool_key", slash - 1))
    agents = apps.get_model("registry", "Agent").objects
    for name, person in agents.values_list("name", "user__username"):
        people.setdefault(name, set()).add(person)
    known = [name for name, found in people.items() if len(found) == 1 and None not in found]
    person = agents.filter(name=models.OuterRef("agent")).values("user__username")[:1]
    for start in range(0, len(known), 500):
        usage.filter(agent__in=known[start : start + 500]).update(person=models.Subquery(person))


class Migration(migrations.Migration):

    dependencies = [
        ('registry', '0015_provided_memberships'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='AccessRequest',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('role', models.CharField(max_length=64)),
                ('tool_key', models.TextField(blank=True, help_text='Empty where the role itself is asked for.')),
                ('team', models.CharField(blank=True, help_text='The owner of what is asked for, who decides.', max_length=64)),
                ('role_team', models.CharField(blank=True, help_text='The owner of the role.', max_length=64)),
                ('reason', models.TextField()),
                ('seconds', models.PositiveIntegerField(help_text='How long it lasts once approved. Null for no limit.', null=True)),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('approved', 'Approved'), ('rejected', 'Rejected'), ('withdrawn', 'Withdrawn'), ('revoked', 'Revoked'), ('lapsed', 'Lapsed'), ('replaced', 'Replaced')], db_index=True, default='pending', max_length=16)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('decided_by', models.TextField(blank=True)),
                ('decided_at', models.DateTimeField(null=True)),
                ('answer', models.TextField(blank=True, help_text='The reason for the decision.')),
                ('expires_at', models.DateTimeField(null=True)),
                ('ended_by', models.TextField(blank=True)),
                ('ended_at', models.DateTimeField(null=True)),
                ('end_reason', models.TextField(blank=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name='usage',
            name='one_usage_row',
        ),
        migrations.AddField(
            model_name='usage',
            name='person',
            field=models.TextField(blank=True, db_default='', help_text='Whom the agent acted for, or who tried the tool.'),
        ),
        migrations.AddField(
            model_name='usage',
            name='team',
            field=models.CharField(blank=True, db_default='', help_text='That owned the role at the time.', max_length=64),
        ),
        migrations.AddField(
            model_name='usage',
            name='upstream',
            field=models.CharField(blank=True, db_default='', max_length=64),
        ),
        migrations.AddField(
            model_name='usage',
            name='upstream_team',
            field=models.CharField(blank=True, db_default='', help_text='That owned the tool then.', max_length=64),
        ),
        migrations.AddConstraint(
            model_name='usage',
            constraint=models.UniqueConstraint(fields=('hour', 'agent', 'role', 'tool_key', 'outcome', 'person', 'team', 'upstream_team'), name='one_usage_row'),
        ),
        migrations.AddField(
            model_name='accessrequest',
            name='agents',
            field=models.ManyToManyField(help_text='The keys and clients that rest on it.', related_name='grants', to='registry.agent'),
        ),
        migrations.AddField(
            model_name='accessrequest',
            name='user',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='access_requests', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddConstraint(
            model_name='accessrequest',
            constraint=models.UniqueConstraint(condition=models.Q(('status', 'pending')), fields=('user', 'role', 'tool_key'), name='one_open_access_request'),
        ),
        migrations.RunPython(attribute_earlier_usage, migrations.RunPython.noop, elidable=True),
    ]

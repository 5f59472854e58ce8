import json
from functools import cached_property

from django.db import models
from django.utils import timezone

from registry.policy.experiments.variants import Variant


class Experiment(models.Model):
    """Other wording for some tools, served to a share of the agents. It is live state, outside any release."""

    class Status(models.TextChoices):
        RUNNING = "running"
        PROMOTED = "promoted"
        STOPPED = "stopped"

    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING, db_index=True)
    tool_keys = models.TextField(help_text="JSON.")
    entries = models.TextField(help_text="JSON: [section, key, text] of each entry that is tried, as it was drafted.")
    names = models.TextField(help_text="JSON: the key for each name that either arm knows these tools by.")
    share = models.FloatField()
    salt = models.CharField(max_length=32, help_text="Draws the agents anew for each experiment.")
    authors = models.TextField(help_text="JSON: who wrote the wording.")
    from_release = models.PositiveIntegerField(help_text="The one that was live at its start.")
    started_by = models.TextField()
    started_at = models.DateTimeField(default=timezone.now)
    ended_by = models.TextField(blank=True)
    ended_at = models.DateTimeField(null=True)
    reason = models.TextField(blank=True, help_text="Why a release stopped it.")
    release = models.PositiveIntegerField(null=True, help_text="The one that ended it, if one did.")

    def __str__(self) -> str:
        return f"experiment {self.pk}"

    @property
    def is_running(self) -> bool:
        return self.status == self.Status.RUNNING

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(json.loads(self.tool_keys))

    @cached_property
    def variant(self) -> Variant:
        entries = tuple(((section, key), text) for section, key, text in json.loads(self.entries))
        return Variant(self.tools, entries, self.share, self.salt)

    def names_of_the_other_arm(self, caller: str) -> dict[str, str]:
        """The key for each name that this caller is not served. `names` has the control's first."""
        names = list(json.loads(self.names).items())
        if self.variant.arm_of(caller) == "control":
            names.reverse()
        own = {key: name for name, key in names}
        return {name: key for name, key in names if own[key] != name}

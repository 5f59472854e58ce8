from django.db import models
from django.utils import timezone


class Exposure(models.Model):
    """A credential's latest call of one tool that a rule's `after` names."""

    holder = models.TextField(help_text="The agent's lock, which a person's signed-in clients share.")
    tree = models.BigIntegerField(help_text="The root run's id, or 0 outside a run.")
    pattern = models.CharField(max_length=64, help_text="A digest of the item of `after` that it matched.")
    tool_key = models.TextField()
    call_id = models.BigIntegerField(help_text="No foreign key: the rule must hold even if the log is pruned.")
    at = models.FloatField(db_index=True, help_text="In seconds since 1970: when it began, and then when it ended.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["holder", "tree", "pattern", "tool_key"], name="one_exposure_per_tool")
        ]

    def __str__(self) -> str:
        return f"{self.holder} called {self.tool_key}"


class ImpactJob(models.Model):
    """A replay of the log against an unpublished policy, which any process may carry out."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    key = models.CharField(max_length=64, unique=True, help_text="A digest of what it compares, and over what time.")
    days = models.PositiveSmallIntegerField()
    comparison = models.TextField(help_text="JSON: the live release's number, and how the other policy differs.")
    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    report = models.TextField(blank=True, help_text="JSON. It names calls by id, though a reason may quote one.")
    created_at = models.DateTimeField(default=timezone.now)
    progressed_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"replay {self.pk}"

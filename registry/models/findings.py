from django.db import models
from django.utils import timezone

from registry.models.calls import Session
from registry.policy.findings.wording import LABELS


class Finding(models.Model):
    """One way in which a tool makes agents waste calls or tokens, over every session that shows it."""

    class Status(models.TextChoices):
        OPEN = "open"
        FIXED = "fixed"
        DISMISSED = "dismissed"

    key = models.CharField(max_length=64, unique=True)
    kind = models.CharField(max_length=32, choices=[(kind.value, label) for kind, label in LABELS.items()])
    tool_keys = models.TextField(help_text="JSON. The first is the tool to mend.")
    facts = models.TextField(help_text="JSON, from the latest sighting.")
    replay = models.TextField(blank=True, default="", db_default="", help_text="JSON: the fix, as it was replayed.")
    status = models.CharField(max_length=16, choices=Status, default=Status.OPEN)
    is_proven = models.BooleanField(default=False, help_text="Until then it is only a suspicion, and is not shown.")
    sessions = models.PositiveIntegerField(default=0)
    wasted_calls = models.PositiveBigIntegerField(default=0)
    wasted_tokens = models.PositiveBigIntegerField(default=0)
    last_at = models.DateTimeField(default=timezone.now)
    seen_release = models.PositiveIntegerField(default=0, help_text="The latest that showed the pattern.")
    unfixed_mark = models.CharField(
        max_length=64, blank=True, default="", db_default="", help_text="A digest of what a fix changes, before any."
    )
    remedy_release = models.PositiveIntegerField(null=True, help_text="Since when a fix is live, used or not.")
    checked_release = models.PositiveIntegerField(default=0, help_text="The latest that was looked at for a fix.")
    fixed_release = models.PositiveIntegerField(null=True, help_text="On an open finding, the fix that did not hold.")
    dismissed_by = models.TextField(blank=True)
    reason = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.kind} in {self.tool_keys}"

    @property
    def is_reopened(self) -> bool:
        return self.status == self.Status.OPEN and self.fixed_release is not None

    @property
    def has_lost_its_fix(self) -> bool:
        """As of the latest analysis."""
        return self.is_reopened and self.remedy_release is None and bool(self.unfixed_mark)


class Sighting(models.Model):
    """A finding's pattern in one session."""

    finding = models.ForeignKey(Finding, on_delete=models.CASCADE, related_name="sightings")
    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="sightings")
    first_call = models.BigIntegerField()
    last_call = models.BigIntegerField()
    example_call = models.BigIntegerField(help_text="The call of the tool to mend, on which a fix can be tried.")
    repeats_from = models.BigIntegerField(null=True, help_text="The first of the calls that the timeline folds.")
    repeated_tool = models.TextField()
    calls = models.PositiveIntegerField()
    call_ids = models.TextField(blank=True, default="", db_default="", help_text="JSON: the calls that a fix replaces.")
    wasted_calls = models.PositiveIntegerField()
    wasted_tokens = models.PositiveBigIntegerField()
    mark = models.CharField(max_length=64, blank=True)
    release = models.PositiveIntegerField()
    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"calls {self.first_call} to {self.last_call}"

from django.db import models
from django.utils import timezone


class Event(models.Model):
    """A call's or an audit entry's place in the feed. What it says is read from that record."""

    class Kind(models.TextChoices):
        AUDIT = "audit", "An audit entry"
        CALL = "call", "A settled call"
        LOST = "lost", "A call with no answer by its deadline"
        LATE = "late", "The answer to a call that had counted as lost"

    cursor = models.BigIntegerField(primary_key=True)
    kind = models.CharField(max_length=8, choices=Kind)
    record_id = models.BigIntegerField(help_text="No foreign key: the call log is written and pruned by itself.")
    at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"event {self.cursor}"


class EventSegment(models.Model):
    """A run of consecutive cursors, and how far it has read the two logs. Only the newest has no end."""

    start = models.BigIntegerField(primary_key=True, help_text="The cursor before its first event.")
    head = models.BigIntegerField(help_text="The cursor of its last event so far.")
    call_mark = models.BigIntegerField(help_text="Calls up to this id are numbered, or waited for.")
    audit_mark = models.BigIntegerField()
    call_end = models.BigIntegerField(null=True, help_text="Calls past this id belong to the next segment.")
    audit_end = models.BigIntegerField(null=True)
    waiting = models.TextField(default="{}", help_text="JSON: unsettled calls, and ids that may yet be committed.")

    class Meta:
        ordering = ["start"]

    def __str__(self) -> str:
        return f"events after {self.start}"

    @property
    def is_complete(self) -> bool:
        return (self.call_mark, self.audit_mark) == (self.call_end, self.audit_end)


class Destination(models.Model):
    """Where the feed is pushed. Live state: no release carries it."""

    class Kind(models.TextChoices):
        NDJSON = "ndjson", "JSON lines over HTTP"
        SPLUNK = "splunk", "Splunk HEC"
        OTLP = "otlp", "OTLP logs"
        LOG = "log", "The server's output"

    name = models.CharField(max_length=64, unique=True)
    kind = models.CharField(max_length=16, choices=Kind)
    enabled = models.BooleanField(default=True)
    payloads = models.BooleanField(default=False, help_text="Whether arguments and results are sent.")
    sealed = models.TextField(blank=True, help_text="The URL and the token, encrypted.")
    origin = models.TextField(blank=True, help_text="The URL's scheme, host and port. The rest is never shown.")
    cursor = models.BigIntegerField(default=0, help_text="The receiver has accepted everything up to here.")
    missed = models.BigIntegerField(default=0, help_text="Events that were pruned before it had them, or it rejected.")
    failures = models.PositiveIntegerField(default=0, help_text="Attempts that have failed in a row.")
    last_error = models.TextField(blank=True)
    failed_at = models.DateTimeField(null=True)
    sent_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(default=timezone.now, help_text="Before this, it is paused or a sender holds it.")
    created_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

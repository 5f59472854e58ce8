import json
import secrets

from django.db import models
from django.utils import timezone


class Channel(models.Model):
    """Somewhere that notifications go. Live state: no release carries it."""

    class Kind(models.TextChoices):
        WEBHOOK = "webhook", "Signed webhook"
        SLACK = "slack", "Slack-compatible webhook"
        EMAIL = "email", "Email"

    name = models.CharField(max_length=64, unique=True)
    kind = models.CharField(max_length=16, choices=Kind)
    team = models.CharField(
        max_length=64, blank=True, db_default="", default="", help_text="It hears only of what this team owns."
    )
    enabled = models.BooleanField(default=True)
    events = models.TextField(help_text="JSON: the names of the events that it takes.")
    sealed = models.TextField(blank=True, help_text="A webhook's URL and signing secret, encrypted.")
    origin = models.TextField(blank=True, help_text="The URL's scheme, host and port. The rest is never shown.")
    addresses = models.TextField(default="[]", help_text="JSON: email addresses. Empty for the people who may decide.")
    created_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def event_names(self) -> list[str]:
        return list(json.loads(self.events))

    @property
    def address_list(self) -> list[str]:
        return list(json.loads(self.addresses))


def new_message_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


class Delivery(models.Model):
    """One notification for one receiver: the outbox while it is open, and then the log."""

    class Status(models.TextChoices):
        WAITING = "waiting", "Waiting"
        SENDING = "sending", "Sending"
        SENT = "sent", "Sent"
        FAILED = "failed", "Failed"
        SKIPPED = "skipped", "Skipped"

    channel = models.ForeignKey(Channel, on_delete=models.CASCADE, related_name="deliveries")
    message_id = models.CharField(max_length=40, default=new_message_id, help_text="The same in every attempt.")
    event = models.CharField(max_length=64)
    title = models.TextField()
    text = models.TextField()
    link = models.TextField()
    data = models.TextField(help_text="JSON: the event's facts.")
    recipient = models.TextField(blank=True, help_text="An email's address.")
    status = models.CharField(max_length=16, choices=Status, default=Status.WAITING)
    attempts = models.PositiveSmallIntegerField(default=0)
    detail = models.TextField(blank=True, help_text="What came of the last attempt.")
    due_at = models.DateTimeField(
        null=True, db_index=True, help_text="When it is next tried, unless an attempt in progress ends first."
    )
    attempted_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"delivery {self.pk}"

    @property
    def can_retry(self) -> bool:
        return self.status == self.Status.FAILED or (self.status == self.Status.WAITING and self.attempts > 0)

import json

from django.db import models
from django.utils import timezone

from registry.policy.audit import actions, wording
from registry.policy.text.jsontext import Json


class AuditEntry(models.Model):
    """Who changed what. Names are copied in, so an entry outlives what it is about."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.TextField()
    via = models.CharField(max_length=16, help_text="console, api, cli, apply or system.")
    action = models.CharField(max_length=64, db_index=True, help_text="A noun and a verb, such as tool.edited.")
    subject = models.TextField(db_index=True)
    detail = models.TextField(default="{}", help_text="JSON; an edit has `before` and `after`.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.subject}"

    @property
    def details(self) -> Json:
        return dict(json.loads(self.detail))

    @property
    def subject_kind(self) -> str:
        return actions.kind_of(self.action)

    @property
    def summary(self) -> str:
        return wording.summary(self.action, self.subject, self.details)

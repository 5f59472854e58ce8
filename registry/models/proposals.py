import json

from django.conf import settings
from django.db import models
from django.utils import timezone

from registry.policy.releases.parts import Part

OPERATOR = "(operator)"
"""The name of whoever uses the command line and gives none."""


class Proposal(models.Model):
    """A release that waits for a second person. It stands for one diff, and lapses when either side of it changes."""

    class Status(models.TextChoices):
        PENDING = "pending", "Waiting"
        APPROVED = "approved", "Approved"
        REJECTED = "rejected", "Rejected"
        WITHDRAWN = "withdrawn", "Withdrawn"
        LAPSED = "lapsed", "Lapsed"

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    digest = models.CharField(max_length=32, help_text="Of the diff that was proposed.")
    restores = models.PositiveIntegerField(null=True, help_text="For a rollback, the release that it brings back.")
    part = models.TextField(
        blank=True, db_default="", help_text="JSON: each entry and its `fields`, if it is for a part of the draft."
    )
    teams = models.TextField(
        blank=True, db_default="", default="", help_text="Those whose part it is, separated by spaces."
    )
    note = models.TextField(blank=True)
    widenings = models.TextField(help_text="JSON: each way in which it widens access.")
    proposer = models.TextField()
    authors = models.TextField(help_text="JSON: all who proposed it or made its edits. None of them may approve.")
    decided_by = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    release = models.OneToOneField("Release", null=True, on_delete=models.PROTECT, related_name="proposal")
    created_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"proposal {self.pk}"

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/approvals/releases/{self.pk}/"

    @property
    def chosen(self) -> Part | None:
        if not self.part:
            return None
        return {(it["section"], it["key"]): it["fields"] and tuple(it["fields"]) for it in json.loads(self.part)}

    @property
    def is_unsigned(self) -> bool:
        """It came from the command line, under nobody's name."""
        return self.proposer == OPERATOR

    @property
    def widening_list(self) -> list[str]:
        return list(json.loads(self.widenings))

    @property
    def author_list(self) -> list[str]:
        return list(json.loads(self.authors))

import json
from typing import Literal

from django.db import models
from django.utils import timezone

from registry.policy.text.jsontext import Json


class DraftEntry(models.Model):
    """One upstream, pinned definition, tool override, role or scene of the editable policy."""

    section = models.CharField(max_length=32)
    key = models.TextField()
    body = models.TextField()
    updated_at = models.DateTimeField(default=timezone.now)
    updated_by = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["section", "key"], name="one_draft_entry_per_key")]

    def __str__(self) -> str:
        return f"{self.section}: {self.key}"


class Release(models.Model):
    """A published snapshot, never changed. The highest number is live: a rollback publishes a copy.

    Most rows hold only what changed, so none may be removed. `release_snapshot` reads one.
    """

    number = models.PositiveIntegerField(primary_key=True)
    snapshot = models.TextField()
    note = models.TextField(blank=True)
    author = models.TextField()
    restores = models.PositiveIntegerField(null=True, help_text="For a rollback, the release that it brings back.")
    teams = models.TextField(
        blank=True, db_default="", default="", help_text="Those whose part it is, separated by spaces."
    )
    sizes = models.TextField(help_text='JSON: {role: {"tools": N, "tokens": N}}.')
    suspended = models.TextField(
        blank=True, db_default="", help_text='JSON: the keys of the tools that were suspended "before" and "after" it.'
    )
    change_count = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]

    def __str__(self) -> str:
        return f"release {self.number}"

    @property
    def role_sizes(self) -> Json:
        return dict(json.loads(self.sizes))

    def suspended_keys(self, side: Literal["before", "after"]) -> frozenset[str]:
        return frozenset(json.loads(self.suspended or "{}").get(side, ()))


class Contribution(models.Model):
    """That someone edited one field of an entry. A change keeps all its authors, in the draft and in its release."""

    section = models.CharField(max_length=32)
    key = models.TextField()
    field = models.TextField(blank=True, help_text="Empty for the entry as a whole.")
    author = models.TextField()
    at = models.DateTimeField(default=timezone.now)
    release = models.ForeignKey(
        Release, null=True, on_delete=models.CASCADE, related_name="+", help_text="None while it is unpublished."
    )

    def __str__(self) -> str:
        return f"{self.author} in {self.section}: {self.key}"


class State(models.Model):
    """The one row that policy writes lock, and that tells a process when what it has cached is out of date.

    The versions are random, so that one seen inside a transaction that rolls back is never seen again.
    """

    release = models.ForeignKey(Release, null=True, on_delete=models.PROTECT, related_name="+")
    release_version = models.CharField(max_length=32, default="")
    draft_version = models.CharField(max_length=32, default="")
    live_version = models.CharField(
        max_length=32, default="", help_text="Changes with the release, keys, blocks, secrets and suspensions."
    )
    applied = models.TextField(blank=True, help_text="The snapshot that the last `apply` left, to notice later edits.")

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(pk=1), name="one_state_row")]

    def __str__(self) -> str:
        return f"release {self.release_id} is live"

import json
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from registry.models.agents import Agent
from registry.policy.limits.budgets import COUNTED, Amounts, Meter, shown
from registry.policy.runs.profiles import ProfilePolicy
from registry.policy.text.jsontext import dumps


@lru_cache(maxsize=256)
def _profile(text: str) -> ProfilePolicy:
    return ProfilePolicy.model_validate(json.loads(text))


class Run(models.Model):
    """One agent of a chain. It spends from its own counter and from every ancestor's."""

    class Status(models.TextChoices):
        RUNNING = "running", "Running"
        PAUSED = "paused", "Waiting for a person"
        STOPPED = "stopped", "Stopped"
        FINISHED = "finished", "Finished"

    name = models.TextField()
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="runs")
    parent = models.ForeignKey("self", null=True, on_delete=models.CASCADE, related_name="children")
    root = models.ForeignKey("self", null=True, on_delete=models.CASCADE, related_name="descendants")
    resumes = models.ForeignKey("self", null=True, on_delete=models.SET_NULL, related_name="+")
    ancestors = models.TextField(default="/", help_text="Their ids from the root down, as /1/4/.")
    token_hash = models.CharField(max_length=64, unique=True)
    scenes = models.TextField(default="[]", help_text="JSON: its own scene and every ancestor's.")
    limits = models.TextField(help_text="JSON: its own limits, with money in billionths.")
    profile_name = models.CharField(max_length=64, blank=True)
    profile = models.TextField(blank=True, help_text="JSON: the profile as it was when the root started.")
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING, db_index=True)
    stopped_by = models.CharField(max_length=64, blank=True, help_text="The rule, such as budget.calls; or person.")
    stop_reason = models.TextField(blank=True)
    steps_since_checkpoint = models.PositiveIntegerField(default=0)
    started_at = models.DateTimeField(default=timezone.now, db_index=True)
    deadline = models.DateTimeField(null=True)
    paused_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"run {self.pk} ({self.name})"

    @property
    def ancestor_ids(self) -> list[int]:
        return [int(pk) for pk in self.ancestors.split("/") if pk]

    @property
    def tree_id(self) -> int:
        return self.root_id or self.pk

    @property
    def amounts(self) -> Amounts:
        return dict(json.loads(self.limits))

    @property
    def policy(self) -> ProfilePolicy | None:
        return _profile(self.profile) if self.profile else None

    @property
    def meter(self) -> Meter:
        counted = {name: amount for name, amount in self.amounts.items() if name in COUNTED}
        return Meter(f"run/{self.pk}", f"The budget of {self}", f"run/{self.pk}", counted)

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/runs/{self.pk}/"


class RunEvent(models.Model):
    """Every transition of a run, with the decision that was given."""

    class Kind(models.TextChoices):
        STARTED = "started"
        USAGE = "usage"
        HANDOFF = "handoff"
        CHECKPOINT = "checkpoint"
        TRIPPED = "tripped"
        RESOLVED = "resolved"
        ENDED = "ended"

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="events")
    tree = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="tree_events", help_text="The root.")
    kind = models.CharField(max_length=16, choices=Kind)
    name = models.TextField(blank=True, help_text="A hand-off's action, a checkpoint's name, or the rule.")
    parameter = models.TextField(blank=True, help_text="What a clarification is about.")
    digest = models.CharField(max_length=64, blank=True, help_text="Of the content, to tell new from repeated.")
    data = models.TextField(default="{}", help_text="JSON, redacted.")
    sealed_state = models.TextField(blank=True, help_text="A checkpoint's exact state, encrypted.")
    decision = models.CharField(max_length=16, blank=True)
    reason = models.TextField(blank=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def details(self) -> Any:
        return json.loads(self.data)

    @property
    def params_text(self) -> str:
        """A hand-off's."""
        return dumps(self.details["params"])


class Escalation(models.Model):
    """A paused run's question to the reviewers."""

    class Status(models.TextChoices):
        PENDING = "pending", "Waiting"
        ANSWERED = "answered", "Answered"
        ENDED = "ended", "Run ended"
        UNANSWERED = "unanswered", "Not answered in time"

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="escalations")
    rule = models.CharField(max_length=64)
    reason = models.TextField()
    parameter = models.TextField(blank=True)
    question = models.TextField(blank=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    answer = models.TextField(blank=True, help_text="JSON.")
    needed = models.BigIntegerField(db_default=1, help_text="The least grant with which the refused step fits.")
    granted = models.TextField(default="{}", help_text="JSON: what was added to the run's limits.")
    decided_by = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    decided_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["run"], condition=models.Q(status="pending"), name="one_question_per_run")
        ]

    def __str__(self) -> str:
        return f"escalation {self.pk}"

    @property
    def least_grant(self) -> int | str | None:
        """As it appears in JSON. None where no limit has to rise."""
        kind, _, dimension = self.rule.partition(".")
        return shown(dimension, self.needed) if kind == "budget" and not self.parameter else None

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/escalations/{self.pk}/"


class RememberedReply(models.Model):
    """The answer to a request with an Idempotency-Key, so that a retry counts once."""

    key = models.CharField(max_length=64, unique=True, help_text="A digest of the credential's scope and the key.")
    request = models.CharField(max_length=64)
    sealed_reply = models.TextField(help_text="Encrypted: it may hold a run's token.")
    at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.key

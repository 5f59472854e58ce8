import json
from functools import cached_property

from django.db import models
from django.utils import timezone

from registry.policy.quality.selection import Score, Trial


class SelectionCase(models.Model):
    """A request, and the tool that an agent of this role should pick for it."""

    mark = models.CharField(max_length=64, unique=True, help_text="A digest of the role and the request.")
    role = models.CharField(max_length=64, db_index=True)
    request = models.TextField()
    tool_key = models.TextField()

    def __str__(self) -> str:
        return self.request


class SelectionRun(models.Model):
    """Every case, judged against the draft and against the live release."""

    class Judge(models.TextChoices):
        RANKER = "ranker"
        MODEL = "model"

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    judge = models.CharField(max_length=16, choices=Judge)
    method = models.TextField(blank=True, help_text="The ranker's method, or the model's name.")
    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    basis = models.CharField(
        max_length=64, help_text="A digest of the draft, the release and the cases that it judged."
    )
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    trials = models.TextField(default="[]")
    error = models.TextField(blank=True)
    created_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    progressed_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"selection run {self.pk}"

    @property
    def is_over(self) -> bool:
        return self.status in (self.Status.DONE, self.Status.FAILED)

    @cached_property
    def score(self) -> Score:
        rows = json.loads(self.trials)
        return Score(
            [
                Trial(ask, tool, tuple(picked), role, None if live is None else tuple(live), *held)
                for ask, tool, picked, role, live, *held in rows
            ]
        )

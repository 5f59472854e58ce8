from django.conf import settings
from django.db import models
from django.utils import timezone

from registry.models.agents import Agent
from registry.models.calls import Call, Session


class Approval(models.Model):
    """A request to carry out one action, once."""

    class Status(models.TextChoices):
        PENDING = "pending", "Waiting"
        APPROVED = "approved", "Approved"
        REJECTED = "rejected", "Rejected"
        USED = "used", "Carried out"
        EXPIRED = "expired", "Expired"
        CANCELLED = "cancelled", "Cancelled"

    open_key = models.CharField(  # noqa: DJ001 (closed requests must not collide in the unique index)
        max_length=64, null=True, unique=True, help_text="The action's digest, for as long as this answers for it."
    )
    call_key = models.CharField(
        max_length=64, db_default="", db_index=True, help_text="Shared by an agent's requests for the same call."
    )
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="approvals")
    session = models.ForeignKey(Session, null=True, on_delete=models.SET_NULL, related_name="approvals")
    run = models.ForeignKey("Run", null=True, on_delete=models.SET_NULL, related_name="approvals")
    role = models.CharField(max_length=64)
    release = models.PositiveIntegerField(null=True)
    tool = models.TextField()
    tool_key = models.TextField()
    effect = models.CharField(max_length=16)
    definition_hash = models.CharField(max_length=64)
    cause = models.TextField(help_text="Why the call was held.")
    set_off_by = models.TextField(db_default="[]", help_text="JSON: the ids of the calls that made a rule apply.")
    arguments = models.TextField(help_text="JSON: what will be sent, redacted.")
    captured = models.BooleanField(db_default=True, help_text="False when its upstream's payloads are not logged.")
    sealed_arguments = models.TextField(blank=True, help_text="The same, exact and encrypted; erased once closed.")
    sealed_result = models.TextField(blank=True, help_text="For a replay; encrypted, and erased once closed.")
    sealed_dry_run = models.TextField(db_default="", help_text="A result that is not logged; erased once closed.")
    reviewers = models.CharField(max_length=64, blank=True, help_text="The group that may decide; empty for any.")
    needed = models.PositiveSmallIntegerField(default=1)
    has_dry_run = models.BooleanField(default=False)
    dry_run = models.ForeignKey(Call, null=True, on_delete=models.SET_NULL, db_constraint=False, related_name="+")
    previewed_at = models.DateTimeField(null=True, help_text="When its latest dry run was asked for.")
    call = models.ForeignKey(Call, null=True, on_delete=models.SET_NULL, db_constraint=False, related_name="+")
    revision = models.PositiveIntegerField(default=0, help_text="Rises with each change that a held call waits for.")
    created_at = models.DateTimeField(default=timezone.now)
    decided_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(help_text="After this, the same call makes a new request.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"request {self.pk}"

    @property
    def standing(self) -> str:
        """The status now, whether or not a sweep has recorded the expiry."""
        lapsed = self.status in (self.Status.PENDING, self.Status.APPROVED) and self.expires_at <= timezone.now()
        return self.Status.EXPIRED.value if lapsed else self.status

    @property
    def approved_by(self) -> list[str]:
        """Those whose approval counts."""
        return [verdict.user.username for verdict in self.verdicts.all() if verdict.approves and verdict.counts]

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/approvals/{self.pk}/"


class Verdict(models.Model):
    """One reviewer's decision on a request."""

    approval = models.ForeignKey(Approval, on_delete=models.CASCADE, related_name="verdicts")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    approves = models.BooleanField()
    reason = models.TextField(blank=True)
    at = models.DateTimeField(default=timezone.now)
    counts = models.BooleanField(db_default=True, help_text="False if they stopped being a reviewer before it ran.")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["approval", "user", "approves"], name="one_verdict_per_person")]

    def __str__(self) -> str:
        return f"{self.user} {'approved' if self.approves else 'rejected'}"

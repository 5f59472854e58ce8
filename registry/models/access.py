from django.conf import settings
from django.db import models
from django.utils import timezone

from registry.models.agents import Agent


class AccessRequest(models.Model):
    """Someone asks for a role for themselves, or for a tool for a role. Once approved, it is the grant.

    It is live state, like a key: no release, rollback or `apply` carries it.
    """

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        REJECTED = "rejected"
        WITHDRAWN = "withdrawn"
        REVOKED = "revoked"
        LAPSED = "lapsed"
        REPLACED = "replaced"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="access_requests")
    role = models.CharField(max_length=64)
    tool_key = models.TextField(blank=True, help_text="Empty where the role itself is asked for.")
    team = models.CharField(max_length=64, blank=True, help_text="The owner of what is asked for, who decides.")
    role_team = models.CharField(max_length=64, blank=True, help_text="The owner of the role.")
    reason = models.TextField()
    seconds = models.PositiveIntegerField(null=True, help_text="How long it lasts once approved. Null for no limit.")
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    decided_by = models.TextField(blank=True)
    decided_at = models.DateTimeField(null=True)
    answer = models.TextField(blank=True, help_text="The reason for the decision.")
    expires_at = models.DateTimeField(null=True)
    ended_by = models.TextField(blank=True)
    ended_at = models.DateTimeField(null=True)
    end_reason = models.TextField(blank=True)
    agents = models.ManyToManyField(Agent, related_name="grants", help_text="The keys and clients that rest on it.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["user", "role", "tool_key"],
                condition=models.Q(status="pending"),
                name="one_open_access_request",
            )
        ]

    def __str__(self) -> str:
        return f"the tool {self.tool_key} for the role {self.role}" if self.tool_key else f"the role {self.role}"

    @property
    def kind(self) -> str:
        return "tool" if self.tool_key else "role"

    @property
    def standing(self) -> str:
        """The status, or expired. No job stores that."""
        is_over = self.status == self.Status.APPROVED and self.expires_at and self.expires_at <= timezone.now()
        return "expired" if is_over else self.status

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/access/requests/{self.pk}/"

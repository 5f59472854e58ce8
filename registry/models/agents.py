from django.conf import settings
from django.db import models
from django.utils import timezone


class Agent(models.Model):
    """A caller: a credential, a role, and the person it acts for."""

    name = models.CharField(max_length=64)
    role = models.CharField(max_length=64)
    scene = models.CharField(max_length=64, blank=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="agents")
    orchestrator = models.BooleanField(default=False)
    key_hash = models.CharField(max_length=64, unique=True)
    key_hint = models.CharField(max_length=16, help_text="The key's first characters, to tell keys apart.")
    client_id = models.TextField(blank=True, help_text="For a client that signed in, whose tokens stand for a key.")
    resource = models.TextField(blank=True, help_text="The address that those tokens are bound to.")
    created_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(revoked_at=None), name="one_unrevoked_agent_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def lock(self) -> str:
        """Names the rows that are this agent's own: its sessions, runs, requests and counters.

        A person's clients share theirs, so that registering again resets no budget.
        """
        return f"person:{self.user_id}" if self.client_id else f"agent:{self.name}"

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"


class Block(models.Model):
    """Stops calls at once, outside any release."""

    class Kind(models.TextChoices):
        TOOL = "tool"
        AGENT = "agent"
        UPSTREAM = "upstream"

    kind = models.CharField(max_length=16, choices=Kind)
    target = models.TextField(help_text="A tool's key, or the name of an agent or upstream.")
    reason = models.TextField(blank=True)
    created_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "target"], name="one_block_per_target")]

    def __str__(self) -> str:
        return f"{self.kind} {self.target}"

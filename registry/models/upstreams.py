from django.db import models
from django.utils import timezone


class Upstream(models.Model):
    """What we have seen of an upstream. Its settings are in the policy."""

    name = models.CharField(max_length=64, primary_key=True)
    synced_at = models.DateTimeField(null=True, help_text="The last sync that succeeded.")
    synced_address = models.CharField(max_length=64, blank=True, help_text="Which server its offers came from.")
    checked_at = models.DateTimeField(null=True, help_text="When `error` was last set or cleared.")
    error = models.TextField(blank=True)
    error_detail = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def health(self) -> str:
        return "down" if self.error else "up" if self.checked_at else "unknown"


class UpstreamSecret(models.Model):
    """The values of an upstream's `${NAME}` references, encrypted. They are sent only to the origin they were for."""

    upstream = models.ForeignKey(Upstream, on_delete=models.CASCADE, related_name="secrets")
    origin = models.TextField()
    ciphertext = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upstream", "origin"], name="one_secret_per_origin")]

    def __str__(self) -> str:
        return f"secrets of {self.upstream_id}"


class Offer(models.Model):
    """A tool as its upstream lists it now, and how that stands against the draft's pin. The inbox is made of these."""

    class Change(models.TextChoices):
        NONE = "", "Matches the pin"
        NEW = "new", "New tool"
        WORDING = "wording", "Description changed"
        CONTRACT = "contract", "Schema or safety hint changed"
        REMOVED = "removed", "No longer offered"
        UNUSABLE = "unusable", "Set aside"

    upstream = models.ForeignKey(Upstream, on_delete=models.CASCADE, related_name="offers")
    key = models.TextField(unique=True)
    definition = models.TextField(blank=True, help_text="JSON as sent; empty when the tool is no longer offered.")
    digest = models.CharField(max_length=64)
    problem = models.TextField(blank=True, help_text="Why the definition is set aside.")
    change = models.CharField(max_length=16, choices=Change, blank=True, db_index=True)
    dismissed = models.BooleanField(default=False)
    suspended = models.BooleanField(default=False, db_index=True, help_text="The live pin no longer fits the offer.")
    seen_at = models.DateTimeField(default=timezone.now, help_text="When this definition first appeared.")

    def __str__(self) -> str:
        return self.key

from django.conf import settings
from django.db import models
from django.utils import timezone


class Health(models.Model):
    checked_at = models.DateTimeField(null=True, help_text="When `error` was last set or cleared.")
    error = models.TextField(blank=True)
    error_detail = models.TextField(blank=True)

    class Meta:
        abstract = True

    @property
    def health(self) -> str:
        return "down" if self.error else "up" if self.checked_at else "unknown"


class Upstream(Health):
    """What we have seen of an upstream. Its settings are in the policy; its health is that of the live server."""

    name = models.CharField(max_length=64, primary_key=True)
    synced_at = models.DateTimeField(null=True, help_text="The last sync that succeeded.")
    synced_address = models.CharField(max_length=64, blank=True, help_text="Which server its offers came from.")

    def __str__(self) -> str:
        return self.name


class Listing(Health):
    """The last sync over one connection. An upstream has two while the draft's connection differs from the live one."""

    upstream = models.ForeignKey(Upstream, on_delete=models.CASCADE, related_name="listings")
    connection = models.CharField(max_length=64, help_text="A digest of the settings that it was reached with.")
    address = models.CharField(max_length=64)
    uploaded = models.BooleanField(default=False)
    is_served = models.BooleanField(default=False, help_text="The live one; or the draft's, until there is a live one.")
    offers = models.TextField(blank=True, help_text="JSON: {key: [definition, problem]}.")
    synced_at = models.DateTimeField(null=True, help_text="When `offers` was read.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upstream", "connection"], name="one_listing_per_connection")]

    def __str__(self) -> str:
        return f"listing of {self.upstream_id}"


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


class StoredTokens(models.Model):
    binding = models.CharField(
        max_length=64, help_text="A digest of where it may be sent. Elsewhere it does not count."
    )
    sealed = models.TextField(help_text="Its tokens, encrypted.")
    expires_at = models.DateTimeField(null=True)
    refreshing_until = models.DateTimeField(null=True, help_text="Claimed by the one process that refreshes it.")
    created_at = models.DateTimeField(default=timezone.now)
    scope = models.TextField(blank=True, default="", help_text="What was granted.")
    wanted_scope = models.TextField(blank=True, default="", help_text="What the upstream has since asked for.")
    refused_at = models.DateTimeField(null=True, help_text="When the upstream last refused a token for good.")

    class Meta:
        abstract = True


class PersonalConnection(StoredTokens):
    """One person's own credential for one upstream."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="connections")
    upstream = models.ForeignKey(Upstream, on_delete=models.CASCADE, related_name="connections")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "upstream"], name="one_connection_to_each_upstream")]

    def __str__(self) -> str:
        return f"{self.user} in {self.upstream_id}"


class SharedConnection(StoredTokens):
    """An admin's sign-in to an upstream, used for every caller. The draft has its own while its binding differs."""

    upstream = models.ForeignKey(Upstream, on_delete=models.CASCADE, related_name="shared_connections")
    created_by = models.CharField(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upstream", "binding"], name="one_shared_connection")]

    def __str__(self) -> str:
        return f"everyone in {self.upstream_id}"


class ClientRegistration(models.Model):
    """Who Toolweir is to an upstream's authorisation server. It is never shown to any other issuer."""

    upstream = models.ForeignKey(Upstream, on_delete=models.CASCADE, related_name="registrations")
    binding = models.CharField(max_length=64)
    issuer = models.TextField()
    redirect_uri = models.TextField()
    sealed = models.TextField(help_text="The client's id and secret, encrypted.")
    expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upstream", "binding"], name="one_client_registration")]

    def __str__(self) -> str:
        return f"client at {self.issuer}"


class SigningKey(models.Model):
    """Signs the statements that tell upstreams who calls."""

    public = models.TextField(help_text="As a JSON Web Key.")
    sealed = models.TextField(help_text="The private key, encrypted.")

    def __str__(self) -> str:
        return f"signing key {self.pk}"

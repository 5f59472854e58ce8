from django.conf import settings
from django.db import models
from django.utils import timezone


class ApiToken(models.Model):
    """Lets a program use the REST API as a person."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="api_tokens")
    label = models.CharField(max_length=100, blank=True)
    token_hash = models.CharField(max_length=64, unique=True)
    token_hint = models.CharField(max_length=16)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.label or self.token_hint


class SignInLink(models.Model):
    """Works once. With no user, it is the set-up link that creates the first admin."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.CASCADE, related_name="+")
    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"link for {self.user or 'set-up'}"


class Identity(models.Model):
    """Who a person is in one upstream."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="identities")
    upstream = models.CharField(max_length=64)
    handle = models.CharField(max_length=200, help_text="The login or id by which the upstream's rows name them.")
    name = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "upstream"], name="one_identity_in_each_upstream")]

    def __str__(self) -> str:
        return f"{self.handle} in {self.upstream}"

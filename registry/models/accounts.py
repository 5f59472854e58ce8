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
    created_by = models.TextField(db_default="", help_text="Who was shown it, and so may still have it.")
    mailed_to = models.TextField(db_default="", help_text="The address that the mail server took it for.")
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


class RoleGrant(models.Model):
    """An agent role that a person holds, and so may give to an MCP client. Admins hold every role."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="role_grants")
    role = models.CharField(max_length=64)

    class Meta:
        ordering = ["role"]
        constraints = [models.UniqueConstraint(fields=["user", "role"], name="one_grant_of_each_role")]

    def __str__(self) -> str:
        return self.role


class Membership(models.Model):
    """That a person is an admin, editor, reviewer or viewer within one team."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="memberships")
    team = models.CharField(max_length=64, db_index=True)
    group = models.CharField(max_length=16)
    provided = models.BooleanField(default=False, help_text="It comes from the provider's groups, and goes with them.")

    class Meta:
        ordering = ["team", "group"]
        constraints = [models.UniqueConstraint(fields=["user", "team", "group"], name="one_membership_of_each_kind")]

    def __str__(self) -> str:
        return f"{self.team}:{self.group}"


class GroupMapping(models.Model):
    """What membership of a group at the sign-on provider gives."""

    provider_group = models.CharField(max_length=200, unique=True)
    groups = models.TextField(blank=True, help_text="Console groups, separated by spaces.")
    roles = models.TextField(blank=True, help_text="Agent roles, likewise.")
    teams = models.TextField(blank=True, db_default="", default="", help_text="Memberships as team:group, likewise.")

    class Meta:
        ordering = ["provider_group"]

    def __str__(self) -> str:
        return self.provider_group


class SecondFactor(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="second_factor")
    sealed = models.TextField(help_text="The TOTP secret, encrypted.")
    last_step = models.BigIntegerField(help_text="The time step of the last code that was used. Each works once.")

    def __str__(self) -> str:
        return f"second factor of {self.user}"


class Throttle(models.Model):
    """Counts tries across processes."""

    key = models.CharField(max_length=64, primary_key=True)
    count = models.PositiveIntegerField(default=0)
    resets_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key

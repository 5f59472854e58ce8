from django.conf import settings
from django.db import models
from django.utils import timezone


class ScimToken(models.Model):
    """Lets an identity provider use /scim/v2/ and nothing else. It is nobody's, so it outlasts whoever made it."""

    label = models.CharField(max_length=100, blank=True)
    token_hash = models.CharField(max_length=64, unique=True)
    token_hint = models.CharField(max_length=16)
    created_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(null=True, help_text="To the minute.")

    def __str__(self) -> str:
        return self.label or self.token_hint


class ScimUser(models.Model):
    """What the identity provider has said of a person."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, primary_key=True, on_delete=models.CASCADE, related_name="scim"
    )
    name_key = models.TextField(db_index=True, help_text="Their userName, in the form in which names are compared.")
    external_id = models.TextField(blank=True, db_index=True)
    attributes = models.TextField(help_text="JSON: the resource as it was sent, without a password.")
    given = models.TextField(default="{}", help_text="JSON: what their groups there gave them when last applied.")
    modified_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True, help_text="The row stays, so that they cannot sign on as a newcomer.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["name_key"], condition=models.Q(deleted_at=None), name="one_scim_user_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name_key


class ScimGroup(models.Model):
    """A group at the identity provider. A `GroupMapping` of its name or its external id says what it gives."""

    name = models.TextField()
    name_key = models.TextField(unique=True)
    external_id = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    modified_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class ScimMember(models.Model):
    group = models.ForeignKey(ScimGroup, on_delete=models.CASCADE, related_name="members")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="scim_memberships")
    display = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["group", "user"], name="one_scim_membership")]

    def __str__(self) -> str:
        return f"{self.user_id} in {self.group_id}"

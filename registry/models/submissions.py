from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A form of the console that was sent: its answer, so that it counts once, or its text, while its sender signs in.

    Both columns derive from a secret that only the sender's browser holds, so a copy of the database reveals nothing.
    """

    key = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    content = models.TextField(blank=True, help_text="Encrypted. Empty until there is an answer, and once it lapses.")
    lapses_at = models.DateTimeField(null=True, db_index=True, help_text="When the content is emptied.")
    is_settled = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.key

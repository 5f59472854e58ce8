from django.db import models


class JobTurn(models.Model):
    """When a periodic job is next due. Processes claim a turn by conditional UPDATE, so that one of them runs it."""

    name = models.CharField(max_length=64, primary_key=True)
    due_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name

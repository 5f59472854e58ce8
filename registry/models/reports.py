from django.db import models
from django.utils import timezone


class MonthlyReport(models.Model):
    """A finished month's audit report. It is never changed, and outlives the records that it was made from."""

    month = models.DateField(primary_key=True, help_text="Its first day.")
    tables = models.TextField(help_text="JSON.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"report for {self.month:%Y-%m}"

from datetime import timedelta

from django.utils import timezone

from registry.models import MonthlyReport
from registry.policy.text.jsontext import dumps
from registry.selectors.audit.report_tables import tables_for
from registry.selectors.audit.reports import months

SETTLING = timedelta(hours=2)
"""A call counts in the hour in which it began, and may run for an hour."""


def make_monthly_reports() -> None:
    """Keeps a report for every finished month that has none. Of two processes that race, the first is kept."""
    for month in months():
        if not month.is_final and month.span.until + SETTLING <= timezone.now():
            report = MonthlyReport(month=month.start.date(), tables=dumps(tables_for(month.span)))
            MonthlyReport.objects.bulk_create([report], ignore_conflicts=True)

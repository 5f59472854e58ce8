"""The monthly audit reports: those that are kept, and the present month so far."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Min, QuerySet
from django.utils import timezone

from registry.models import AuditEntry, MonthlyReport
from registry.policy.errors import NotFound
from registry.policy.limits.budgets import window
from registry.policy.text.jsontext import Json
from registry.policy.text.spreadsheets import csv_lines
from registry.selectors.audit.report_tables import tables_for
from registry.selectors.audit.trail import COLUMNS, audit_entries, trail_rows
from registry.selectors.limits.usage import Span

TRAIL = "audit_trail"


@dataclass(frozen=True)
class Month:
    start: datetime
    kept_at: datetime | None
    """None until the job has made its report."""

    @property
    def month(self) -> str:
        return f"{self.start:%Y-%m}"

    @property
    def span(self) -> Span:
        return Span(*window("month", self.start))

    @property
    def is_final(self) -> bool:
        return self.kept_at is not None


@dataclass(frozen=True)
class Report(Month):
    tables: list[Json]

    @property
    def trail(self) -> QuerySet[AuditEntry]:
        """The month's entries. They are kept for ever, so the report holds no copy."""
        return audit_entries(since=self.span.since, until=self.span.until)

    def csv(self, key: str = "") -> Iterator[str]:
        """One table; or all under one header, with the column `table` to tell them apart."""
        known = {it["key"]: it for it in [*self.tables, self._trail_table()]}
        if key and key not in known:
            raise NotFound("table", key, known)
        tables = [known[key]] if key else known.values()
        columns = dict.fromkeys(["month", "table", *(name for table in tables for name in table["columns"])])
        rows = ({"month": self.month, "table": table["key"], **row} for table in tables for row in table["rows"])
        return csv_lines(list(columns), rows)

    def _trail_table(self) -> Json:
        """The other tables call an actor `person`."""
        rows = (row | {"person": row["actor"]} for row in trail_rows(self.trail))
        return {"key": TRAIL, "columns": ["person" if it == "actor" else it for it in COLUMNS], "rows": rows}


def months() -> list[Month]:
    """From this month back to the first in which anything was done."""
    now, kept = timezone.now(), dict(MonthlyReport.objects.values_list("month", "created_at"))
    first = AuditEntry.objects.aggregate(at=Min("at"))["at"] or now
    start = window("month", min(first, now))[0]
    if kept and (earliest := min(kept)) < start.date():
        start = start.replace(year=earliest.year, month=earliest.month)
    found = []
    while start <= now:
        found.append(Month(start, kept.get(start.date())))
        start = window("month", start)[1]
    return found[::-1]


def find_report(name: str) -> Report:
    known = {month.month: month for month in months()}
    if name not in known:
        raise NotFound("report for the month", name[:80], known)
    month = known[name]
    text = MonthlyReport.objects.filter(month=month.start.date()).values_list("tables", flat=True).first()
    return Report(month.start, month.kept_at, json.loads(text) if text else tables_for(month.span))

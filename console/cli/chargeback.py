"""The file for charging back."""

from datetime import UTC, datetime, timedelta

import click

from console.cli.database import open_database

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option("--month", metavar="YYYY-MM", help="Default: last month.")
@click.option("--from", "first", type=_DAY, help="The first day, in place of a month.")
@click.option("--to", "last", type=_DAY, help="The last day. Default: today.")
@click.option("--team", default="", help="Only what this team's roles used.")
@click.option("--upstream-team", default="", help="Only what was used of this team's tools.")
def chargeback(month: str | None, first: datetime | None, last: datetime | None, **filters: str) -> None:
    """Print who used whose upstream, and at what cost, as CSV. Days are UTC."""
    if (month and (first or last)) or (last and not first):
        raise click.UsageError("Give --month, or --from with or without --to.")
    open_database()
    from django.utils import timezone

    from registry.policy.errors import NotFound
    from registry.selectors.limits import usage

    if first:
        end = last and min(last, datetime(9000, 1, 1)).replace(tzinfo=UTC) + timedelta(days=1)  # noqa: DTZ001
        span = usage.Span.of(first.replace(tzinfo=UTC), end)
    else:
        span = usage.Span.of_month(month or f"{timezone.now().replace(day=1) - timedelta(days=1):%Y-%m}")
    for team in filter(None, filters.values()):
        if team not in (known := usage.teams_ever()):
            raise NotFound("team", team, known)
    click.echo("".join(usage.chargeback(span, usage.Slice(filters=filters))).encode(), nl=False)

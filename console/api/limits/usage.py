"""Usage on each axis, the file for charging back, and unusual hours."""

from datetime import datetime
from typing import Any, Literal

from django.http import HttpResponse
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import Operation, operation, route
from console.api.framework.shapes import Shape
from console.api.framework.wire import Moment
from console.api.limits.budgets import amount
from console.api.limits.incidents import RemedySerializer
from console.downloads import chargeback_download
from registry.policy.config.fields import Entry, Pattern
from registry.policy.errors import Invalid
from registry.policy.limits.anomalies import FLOORS
from registry.policy.limits.budgets import shown
from registry.policy.text.jsontext import Json
from registry.selectors.limits.remedies import Remedy
from registry.selectors.limits.usage import AXES, FILTERS, NONE, WATCHED, Slice, Span, anomalies, in_money, totals
from registry.services.access import Ability, Actor, Scope
from registry.services.limits.editing import draft_rule_for_anomaly

_BY = "role, unless given."
_REPORTED = "As orchestrators reported it."


def _period() -> Json:
    return {
        "since": filters.time("A week before `until`, unless given."),
        "until": filters.time("Now, unless given. The period is widened to whole hours."),
    }


def _narrowing() -> Json:
    about = {"team": "That owned the role at the time.", "upstream_team": "That owned the tool at the time."}
    named = {name: filters.text(f"{about.get(name, '')} {NONE} gives what has none.".strip()) for name in FILTERS}
    return {**_period(), "month": filters.text("As 2026-03, in place of `since` and `until`."), **named}


def _asked(actor: Actor, query: Json) -> tuple[Span, Slice]:
    dates = query.get("since"), query.get("until")
    if "month" in query and any(dates):
        raise Invalid(fields={"month": "Give a month, or since and until, but not both."})
    span = Span.of_month(query["month"]) if "month" in query else Span.of(*dates)
    return span, Slice(actor.teams_for(Ability.VIEW), {name: query[name] for name in FILTERS if name in query})


class UsageTotalSerializer(Shape):
    subject = serializers.CharField(help_text="(none) holds what has none on this axis.")
    calls = serializers.IntegerField(help_text="The agents' own.")
    not_ok = serializers.IntegerField(help_text="Those with any outcome but ok: `errors`, `refused` and `held`.")
    errors = serializers.IntegerField()  # type: ignore[assignment]
    held = serializers.IntegerField(help_text="For approval.")
    refused = serializers.IntegerField(help_text="By a budget or a loop rule.")
    result_tokens = serializers.IntegerField()
    gateway_calls = serializers.IntegerField(help_text="Inner calls, dry runs for reviewers, and trials.")
    gateway_not_ok = serializers.IntegerField()
    cost = serializers.CharField(help_text="Of the agents' calls and the gateway's, as a decimal.")
    model_tokens = serializers.IntegerField(help_text=_REPORTED)
    reported_cost = serializers.CharField(help_text=_REPORTED)


@listing(UsageTotalSerializer, key="subject", scope=Scope.TEAMS, by=filters.choice(AXES, _BY), **_narrowing())
def list_usage_totals(actor: Actor, by: str = "role", **query: Any) -> list[Json]:
    """Totals for each role, agent, tool, team, person or upstream over a period."""
    return [in_money(row) | {"subject": row["subject"] or NONE} for row in totals(by, *_asked(actor, query))]


def _download(actor: Actor, query: Json) -> HttpResponse:
    return chargeback_download(*_asked(actor, query))


download_chargeback = Operation(
    "download_chargeback",
    "Who used whose upstream over a period, and at what cost, as CSV.",
    Ability.VIEW,
    _download,
    query=_narrowing(),
    scope=Scope.TEAMS,
)


class AnomalySerializer(Shape):
    id = serializers.CharField()
    by = serializers.CharField()
    subject = serializers.CharField()
    dimension = serializers.CharField(help_text=f"One of {', '.join(FLOORS)}.")
    hour = serializers.DateTimeField()
    used = amount()
    usual = amount()
    threshold = amount()


@listing(AnomalySerializer, key="id", by=filters.choice(WATCHED, _BY), **_period())
def list_anomalies(by: str = "role", since: datetime | None = None, until: datetime | None = None) -> list[Json]:
    """Hours in which a role, agent or tool used far more than in the busiest hour of its usual day."""
    return [
        {
            "id": f"{it.spike.hour:%Y%m%d%H}|{it.subject}|{it.dimension}",
            "by": by,
            "subject": it.subject,
            "dimension": it.dimension,
            "hour": it.spike.hour,
            "used": shown(it.dimension, it.spike.amount),
            "usual": shown(it.dimension, it.spike.usual),
            "threshold": shown(it.dimension, it.spike.threshold),
        }
        for it in anomalies(by, Span.of(since, until))
    ]


class AnomalyRule(Entry):
    by: Literal["role", "agent", "tool"]
    subject: Pattern
    dimension: str
    hour: Moment


@operation(Ability.EDIT, takes=AnomalyRule, returns=RemedySerializer)
def draft_anomaly_rule(actor: Actor, body: AnomalyRule) -> Remedy:
    """Put an hourly budget at the anomaly's threshold into the draft."""
    return draft_rule_for_anomaly(actor=actor, **dict(body))


urlpatterns = [
    route("usage/totals/", get=list_usage_totals),
    route("usage/chargeback/", get=download_chargeback),
    route("usage/anomalies/", get=list_anomalies),
    route("usage/anomalies/rule/", post=draft_anomaly_rule),
]

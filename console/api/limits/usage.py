"""Usage by role, agent and tool, and its unusual hours."""

from datetime import datetime
from typing import Literal

from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape
from console.api.framework.wire import Moment
from console.api.limits.budgets import amount
from console.api.limits.incidents import RemedySerializer
from registry.policy.config.fields import Entry, Pattern
from registry.policy.limits.anomalies import FLOORS
from registry.policy.limits.budgets import money_text, shown
from registry.policy.text.jsontext import Json
from registry.selectors.limits.remedies import Remedy
from registry.selectors.limits.usage import AXES, Span, anomalies, totals
from registry.services.access import Ability, Actor
from registry.services.limits.editing import draft_rule_for_anomaly

_REPORTED = "As orchestrators reported it."


def _query() -> Json:
    return {
        "by": filters.choice(AXES, "role, unless given."),
        "since": filters.time("A week before `until`, unless given."),
        "until": filters.time("Now, unless given. The period is widened to whole hours."),
    }


class UsageTotalSerializer(Shape):
    subject = serializers.CharField(help_text="(none) holds what has no agent, or no tool.")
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


@listing(UsageTotalSerializer, key="subject", **_query())
def list_usage_totals(by: str = "role", since: datetime | None = None, until: datetime | None = None) -> list[Json]:
    """Totals for each role, agent or tool over a period."""
    return [
        row | {"subject": row["subject"] or "(none)"} | {it: money_text(row[it]) for it in ("cost", "reported_cost")}
        for row in totals(by, Span.of(since, until))
    ]


class AnomalySerializer(Shape):
    id = serializers.CharField()
    by = serializers.CharField()
    subject = serializers.CharField()
    dimension = serializers.CharField(help_text=f"One of {', '.join(FLOORS)}.")
    hour = serializers.DateTimeField()
    used = amount()
    usual = amount()
    threshold = amount()


@listing(AnomalySerializer, key="id", **_query())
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
    route("usage/anomalies/", get=list_anomalies),
    route("usage/anomalies/rule/", post=draft_anomaly_rule),
]

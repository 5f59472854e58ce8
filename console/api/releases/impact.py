from dataclasses import asdict

from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.operations import operation
from console.api.framework.shapes import Shape, strings
from registry.policy.impact.report import LABELS, Group
from registry.policy.releases.parts import Selection
from registry.policy.text.jsontext import Json
from registry.selectors.releases.impact import DEFAULT_DAYS, MOST_DAYS, examples_of, impact_of
from registry.selectors.releases.review import review_draft
from registry.selectors.sessions.readers import Reader
from registry.services.access import Ability, Actor, Scope
from registry.services.sessions.reads import note_calls


class ImpactExampleSerializer(Shape):
    id = serializers.IntegerField(help_text="The call's.")
    agent = serializers.CharField(source="agent_name")
    started_at = serializers.DateTimeField()
    arguments = serializers.CharField(source="arguments_start", help_text="How their JSON begins in the log.")


class ImpactGroupSerializer(Shape):
    role = serializers.CharField()
    tool = serializers.CharField(help_text="Its key.")
    was = serializers.CharField(help_text="Under the live release.")
    would_be = serializers.CharField(help_text=f"One of {', '.join(LABELS)}.")
    reason = serializers.CharField(help_text="Of the latest call.")
    rules = strings(help_text="Those that decide.")
    calls = serializers.IntegerField()
    agents = serializers.IntegerField()
    agent_names = strings()
    examples = ImpactExampleSerializer(many=True, help_text="The latest five.")


class UnjudgedSerializer(Shape):
    role = serializers.CharField()
    tool = serializers.CharField()
    cause = serializers.CharField(help_text="not_logged or redacted.")
    reason = serializers.CharField()
    calls = serializers.IntegerField()


class ImpactSerializer(Shape):
    days = serializers.IntegerField()
    calls = serializers.IntegerField(help_text="Those of agents and their inner calls, judged or not.")
    summary = strings()
    changed = ImpactGroupSerializer(many=True)
    observed = ImpactGroupSerializer(many=True, help_text="What rules that only observe would change if enforced.")
    unjudged = UnjudgedSerializer(many=True)
    left_out = serializers.IntegerField(help_text="The oldest calls of a period that has too many.")


@operation(
    Ability.VIEW,
    scope=Scope.TEAMS,
    query={"days": filters.whole(f"How far back. Default: {DEFAULT_DAYS}.", least=1, most=MOST_DAYS)},
    returns=ImpactSerializer,
)
def draft_impact(actor: Actor, query: Json) -> Json:
    """Replay the logged calls against the draft, and answer when that is done. No upstream is called."""
    impact = impact_of(
        review_draft(Selection(teams=actor.part)).diff,
        query.get("days", DEFAULT_DAYS),
        reader=Reader(actor.reader.teams),
    )
    groups = {"changed": _with_examples(actor, impact.changed), "observed": _with_examples(actor, impact.observed)}
    note_calls(actor, "a replay", [call for rows in groups.values() for row in rows for call in row["examples"]])
    return vars(impact) | groups | {"summary": impact.summary}


def _with_examples(actor: Actor, groups: list[Group]) -> list[Json]:
    pairs = zip(groups, examples_of(groups, actor.reader), strict=True)
    return [asdict(group) | {"agents": group.agents, "examples": calls} for group, calls in pairs]

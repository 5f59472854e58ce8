"""What the log says of each tool, and what it suggests."""

from typing import Annotated

from pydantic import Field
from rest_framework import serializers

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape
from registry.models import LogSuggestion
from registry.policy.config.fields import Entry
from registry.policy.quality.health import COUNTS
from registry.policy.text.jsontext import Json
from registry.selectors.quality.health import tool_health
from registry.selectors.quality.suggestions import open_suggestions, suggestions_for
from registry.services.access import Ability, Actor, Scope
from registry.services.quality.suggestions import accept_suggestions, dismiss_suggestions
from registry.services.sessions.reads import note_suggestions


class CountsSerializer(Shape):
    calls = serializers.IntegerField()
    wrong = serializers.IntegerField(help_text="Failed by the agent's own doing, or abandoned.")
    refused = serializers.IntegerField(help_text="For their arguments, by the gateway or the upstream.")
    abandoned = serializers.IntegerField(help_text="For a look-alike.")
    retried = serializers.IntegerField()


class ToolHealthSerializer(CountsSerializer):
    rank = serializers.IntegerField(help_text="1 for the tool that most needs an editor.")
    tool = serializers.CharField()
    upstream = serializers.CharField()
    abandoned_for = serializers.DictField(child=serializers.IntegerField(), help_text="Calls by the other tool's key.")
    list_tokens = serializers.IntegerField(help_text="At one list for each session that was listed it.")
    tokens_per_use = serializers.FloatField(allow_null=True)


class LogSuggestionSerializer(Shape):
    id = serializers.IntegerField()
    kind = serializers.ChoiceField(LogSuggestion.Kind.values)
    tool = serializers.CharField()
    upstream = serializers.CharField()
    role = serializers.CharField()
    request = serializers.CharField(help_text="Of an example or a case. Masked.")
    wrong_tool = serializers.CharField(help_text="Of a case: what the agent tried first.")
    parameter = serializers.CharField()
    description = serializers.CharField(help_text="What the parameter's description would be.")
    times = serializers.IntegerField()
    last_at = serializers.DateTimeField()


class AcceptedSuggestionsSerializer(Shape):
    examples = serializers.IntegerField()
    cases = serializers.IntegerField()
    parameters = serializers.IntegerField()


class DismissedSuggestionsSerializer(Shape):
    dismissed = serializers.IntegerField()


class ChosenSuggestions(Entry):
    ids: list[Annotated[int, Field(ge=0, lt=10**18)]]


@listing(ToolHealthSerializer, key="order", scope=Scope.TEAMS)
def list_tool_health(actor: Actor) -> list[Json]:
    """How each live tool fared in the last 30 days. Those that most need an editor come first."""
    return [
        {name: getattr(it, name) for name in (*COUNTS, "abandoned_for", "list_tokens", "tokens_per_use")}
        | {"order": f"{rank:06}", "rank": rank, "tool": it.tool.key, "upstream": it.tool.upstream}
        for rank, it in enumerate(tool_health(teams=actor.reader.teams), 1)
    ]


@listing(
    LogSuggestionSerializer,
    shown=lambda actor, rows: note_suggestions(actor, [it["id"] for it in rows]),
    key="order",
    scope=Scope.TEAMS,
)
def list_log_suggestions(actor: Actor) -> list[Json]:
    """Examples, selection cases and descriptions of parameters that logged calls suggest, oldest first."""
    shown = ("id", "kind", "upstream", "role", "request", "wrong_tool", "parameter", "times", "last_at")
    return [
        {name: getattr(it.source, name) for name in shown}
        | {"order": f"{it.source.pk:018}", "tool": it.source.tool_key, "description": it.description}
        for it in open_suggestions(suggestions_for(actor.reader.teams))
    ]


@operation(Ability.EDIT, scope=Scope.TEAMS, takes=ChosenSuggestions, returns=AcceptedSuggestionsSerializer)
def accept_log_suggestions(actor: Actor, body: ChosenSuggestions) -> Json:
    """Put examples and descriptions into the draft, and add cases. What is there already is passed over."""
    kinds = accept_suggestions(actor=actor, ids=body.ids)
    return {f"{kind}s": kinds[kind] for kind in LogSuggestion.Kind.values}


@operation(Ability.EDIT, scope=Scope.TEAMS, takes=ChosenSuggestions, returns=DismissedSuggestionsSerializer)
def dismiss_log_suggestions(actor: Actor, body: ChosenSuggestions) -> Json:
    """They are not offered again."""
    return {"dismissed": dismiss_suggestions(actor=actor, ids=body.ids)}


urlpatterns = [
    route("tool-health/", get=list_tool_health),
    route("log-suggestions/", get=list_log_suggestions),
    route("log-suggestions/accept/", post=accept_log_suggestions),
    route("log-suggestions/dismiss/", post=dismiss_log_suggestions),
]

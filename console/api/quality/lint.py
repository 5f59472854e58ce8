from typing import get_args

from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.entries import section_routes
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape, strings
from registry.policy.config.fields import Entry, ToolKey
from registry.policy.quality.lint.names import GLOSSARY, WAIVERS, Rule
from registry.policy.quality.lint.policy import lint_policy
from registry.policy.quality.lint.subject import SEVERITIES
from registry.policy.text.jsontext import Json
from registry.selectors.quality.health import confusion_counts
from registry.selectors.quality.slimming import Suggestion, suggestions_for
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.teams.teams import notes_of
from registry.services.access import Ability, Actor, Scope
from registry.services.quality.editing import accept_suggestion, propose_description


class LookAlikePairSerializer(Shape):
    tools = strings()
    score = serializers.FloatField(help_text="From 0 to 1, like the five shares that follow.")
    action = serializers.FloatField()
    name = serializers.FloatField()
    wording = serializers.FloatField()
    coverage = serializers.FloatField(help_text="How much of each name the other's definition has too.")
    parameters = serializers.FloatField()
    may_write = serializers.BooleanField(help_text="Neither is known only to read.")
    own_things = serializers.IntegerField(help_text="How many of the two act on a thing that the other does not name.")
    siblings = serializers.IntegerField(help_text="How many further tools have all the words that the two share.")
    effects_differ = serializers.BooleanField()
    confusions = serializers.IntegerField(help_text="How often agents left one for the other, in the last 30 days.")
    evidence = serializers.CharField()


class NoteSerializer(Shape):
    rule = serializers.ChoiceField(get_args(Rule))
    severity = serializers.ChoiceField(SEVERITIES)
    tools = strings()
    tool_keys = strings()
    message = serializers.CharField()
    fix = serializers.CharField()
    offer = serializers.JSONField(allow_null=True, help_text="The `name` and `body` of a rule that settles it.")
    pairs = LookAlikePairSerializer(many=True, help_text="Of look-alikes, the ten worst, in that order.")
    waived = serializers.BooleanField(help_text="A rule is waived in each tool's `waive`, or under `waivers/`.")


class SuggestionSerializer(Shape):
    id = serializers.CharField()
    kind = serializers.ChoiceField(["scene", "removal"])
    name = serializers.CharField()
    tools = strings(help_text="The keys to keep in the scene, or to take from the role.")
    tokens_now = serializers.IntegerField()
    tokens_saved = serializers.IntegerField()
    sessions = serializers.IntegerField()
    covered = serializers.FloatField(help_text="The share of those sessions that used only what would remain.")


class RewriteSerializer(Shape):
    description = serializers.CharField()


class _NoFigures(Shape):
    pass


class Acceptance(Entry):
    id: str
    name: str = ""


class RewriteRequest(Entry):
    tool: ToolKey


@listing(NoteSerializer, key="place", role=filters.text("Only this role's tools."), scope=Scope.TEAMS)
def list_lint(actor: Actor, role: str | None = None) -> list[Json]:
    """What lint says of the draft, gravest first."""
    notes = notes_of(actor.teams_for(Ability.VIEW), lint_policy(draft_snapshot(), role, confusion_counts()))
    return [
        {"pairs": []}
        | note.shown
        | {"tool_keys": [it.key for it in note.subjects], "waived": bool(note.waiver), "place": f"{place:09}"}
        for place, note in enumerate(notes)
    ]


@operation(Ability.EDIT, takes=RewriteRequest, returns=RewriteSerializer, scope=Scope.TEAMS)
def propose_rewrite(actor: Actor, body: RewriteRequest) -> Json:
    """Ask the configured model for a better description. Nothing is saved."""
    return {"description": propose_description(actor=actor, key=body.tool)}


@listing(SuggestionSerializer, key="id")
def list_suggestions(role: str) -> list[Json]:
    """Scenes and removals that this role's past sessions suggest."""
    return [vars(suggestion) | {"id": suggestion.id} for suggestion in suggestions_for(role)]


@operation(Ability.EDIT, takes=Acceptance, returns=SuggestionSerializer)
def accept_role_suggestion(actor: Actor, role: str, body: Acceptance) -> Suggestion:
    """Put one into the draft."""
    return accept_suggestion(actor=actor, role=role, suggestion_id=body.id, name=body.name)


urlpatterns = [
    route("lint/", get=list_lint),
    route("rewrites/", post=propose_rewrite),
    route("suggestions/<str:role>/", get=list_suggestions, post=accept_role_suggestion),
    *section_routes(GLOSSARY, _NoFigures, lambda *_: {}),
    *section_routes(WAIVERS, _NoFigures, lambda *_: {}),
]

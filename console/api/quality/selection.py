from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, strings
from console.api.framework.wire import Body
from registry.models import SelectionCase, SelectionRun
from registry.policy.config.fields import Entry
from registry.policy.quality.case_files import Case, read_cases
from registry.policy.text.jsontext import Json
from registry.selectors.quality.selection import cases, find_selection_run
from registry.services.access import Ability, Actor
from registry.services.quality.selection import add_cases, delete_cases, start_run


class SelectionCaseSerializer(ModelShape):
    class Meta:
        model = SelectionCase
        exclude = ["mark"]


class TrialSerializer(Shape):
    request = serializers.CharField()
    role = serializers.CharField()
    tool = serializers.CharField()
    picked = strings()
    picked_live = strings(allow_null=True)
    is_held = serializers.BooleanField(help_text="Whether the role has the tool.")


class ScoreSerializer(Shape):
    top1 = serializers.FloatField()
    top5 = serializers.FloatField()
    live_top1 = serializers.FloatField(allow_null=True, help_text="Over the cases of published roles.")
    compared_top1 = serializers.FloatField(source="compared.top1", help_text="The draft, over those same cases.")
    better = TrialSerializer(many=True)
    worse = TrialSerializer(many=True)
    misses = TrialSerializer(many=True)
    confused = serializers.JSONField(help_text="[meant, picked, times], commonest first.")
    not_held = serializers.JSONField(help_text="[role, tool, cases] where the role lacks the tool that is expected.")


class SelectionRunSerializer(ModelShape):
    score = ScoreSerializer()

    class Meta:
        model = SelectionRun
        exclude = ["basis", "trials", "progressed_at"]


class AddedSerializer(Shape):
    cases = serializers.IntegerField()


class NewCase(Entry):
    role: str
    request: str
    tool: str = Field(description="A served name or a key.")


class NewSelectionRun(Entry):
    judge: SelectionRun.Judge = SelectionRun.Judge.RANKER


@listing(SelectionCaseSerializer)
def list_selection_cases() -> QuerySet[SelectionCase]:
    """Requests, each with the tool that a role should pick for it."""
    return cases()


@operation(Ability.EDIT, takes=NewCase, returns=AddedSerializer, status=201)
def add_selection_case(actor: Actor, body: NewCase) -> Json:
    """Add a case. A request that the role already has gets the new tool."""
    return {"cases": add_cases(actor=actor, cases=[Case(**body.model_dump())])}


@operation(
    Ability.EDIT,
    takes=Body(OpenApiTypes.STR, lambda request: request.body),
    query={
        "role": filters.text("For rows that name none."),
        "encoding": filters.text("Such as cp1251. By default it is detected."),
    },
    returns=AddedSerializer,
)
def import_selection_cases(actor: Actor, body: bytes, query: Json) -> Json:
    """Add all the cases of a CSV file, or none. The body is the file."""
    found = read_cases(body, query.get("encoding", ""))
    return {"cases": add_cases(actor=actor, cases=found, role=query.get("role", ""))}


@operation(Ability.EDIT)
def delete_selection_case(actor: Actor, id: int) -> None:
    """Delete a case."""
    delete_cases(actor=actor, cases=cases().filter(pk=id))


@listing(SelectionRunSerializer)
def list_selection_runs() -> QuerySet[SelectionRun]:
    """The latest runs."""
    return SelectionRun.objects.all()


@operation(Ability.EDIT, takes=NewSelectionRun, returns=SelectionRunSerializer, status=201)
def start_selection_run(actor: Actor, body: NewSelectionRun) -> SelectionRun:
    """Judge every case against the draft and the live release, in the background."""
    return start_run(actor=actor, judged_by=body.judge)


@operation(Ability.VIEW, returns=SelectionRunSerializer)
def get_selection_run(id: int) -> SelectionRun:
    """One run, with its progress."""
    return find_selection_run(id)


urlpatterns = [
    route("selection-cases/", get=list_selection_cases, post=add_selection_case),
    route("selection-cases/import/", post=import_selection_cases),
    route("selection-cases/<row:id>/", delete=delete_selection_case),
    route("selection-runs/", get=list_selection_runs, post=start_selection_run),
    route("selection-runs/<row:id>/", get=get_selection_run),
]

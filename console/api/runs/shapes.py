"""What the run routes answer with."""

from typing import Any

from rest_framework import serializers

from console.api.framework.shapes import ModelShape, Shape, StoredJson, described_as
from registry.models import Run, RunEvent
from registry.selectors.runs.states import RunState, states_of

_DECISIONS = ["continue", "reject", "escalate", "fallback", "stop"]


def _amounts(about: str, **options: Any) -> Any:
    schema = {"type": "object", "additionalProperties": {"type": ["integer", "string"]}}
    return described_as(schema, help_text=f"{about} Money is a decimal string.", **options)


class StartedSerializer(Shape):
    id = serializers.IntegerField()
    token = serializers.CharField(help_text="For /mcp and for this run's routes. Shown only now.")
    name = serializers.CharField()
    limits = _amounts("The tightest of its own and its ancestors'.")


class DecisionSerializer(Shape):
    decision = serializers.ChoiceField(_DECISIONS)
    reason = serializers.CharField(help_text="With `continue`, any warnings.")
    remaining = _amounts("For each limit.")
    value = serializers.JSONField(required=False, help_text="With `fallback`: what to go on with.")
    escalation = serializers.IntegerField(required=False, help_text="With `escalate`: the question's id.")
    budget = serializers.JSONField(required=False, help_text="The figures of the limit that tripped.")


def with_state(run: Run, state: RunState) -> Run:
    vars(run).update(state=state, standing=state.standing)
    return run


class _Runs(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> Any:
        states = states_of(data)
        return super().to_representation([with_state(run, states[run.pk]) for run in data])


class RunSerializer(ModelShape):
    agent = serializers.CharField(source="agent.name")
    status = serializers.ChoiceField(Run.Status.values, source="standing", help_text="Paused while an ancestor is.")
    profile = serializers.CharField(source="profile_name")
    parent = serializers.IntegerField(source="parent_id", allow_null=True)  # type: ignore[assignment]
    root = serializers.IntegerField(source="root_id", allow_null=True)  # type: ignore[assignment]
    resumes = serializers.IntegerField(source="resumes_id", allow_null=True)
    scenes = StoredJson(help_text="Its own and its ancestors'. Each narrows the last.")
    children = described_as({"type": "array", "items": {"type": "integer"}}, source="state.children")
    limits = _amounts("The tightest of its own and its ancestors'.", source="state.limits")
    used = _amounts("With its descendants. `model_tokens` is reported, and so is part of `cost`.", source="state.used")
    remaining = _amounts("For each limit.", source="state.remaining")

    class Meta:
        model = Run
        exclude = ["token_hash", "ancestors", "profile_name"]
        list_serializer_class = _Runs


class CheckpointSerializer(Shape):
    name = serializers.CharField()
    run = serializers.IntegerField()
    at = serializers.DateTimeField()
    state = serializers.JSONField(help_text="Exact for the run and its orchestrator; redacted for people.")


class RunNowSerializer(RunSerializer):
    decision = serializers.ChoiceField(_DECISIONS, help_text="Whether it may go on.")
    reason = serializers.CharField()
    value = serializers.JSONField(required=False, help_text="With `fallback`: what to go on with.")
    answers = serializers.DictField(help_text="What has been settled for each unclear parameter.")
    escalation = serializers.JSONField(allow_null=True, help_text="The latest question to a person, and the answer.")
    checkpoints = CheckpointSerializer(many=True, help_text="The latest of each name, from runs that it resumes too.")


class RunEventSerializer(ModelShape):
    run = serializers.IntegerField(source="run_id")
    details = StoredJson(source="data", help_text="After redaction.")

    class Meta:
        model = RunEvent
        exclude = ["tree", "digest", "data", "sealed_state"]

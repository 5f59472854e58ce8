from dataclasses import asdict

from django.http import HttpResponse
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape, strings
from console.api.sessions.sessions import CallSerializer
from console.downloads import finding_download
from registry.gateway.trial import try_fix
from registry.models import Call, Finding
from registry.policy.config.fields import Entry
from registry.policy.findings.types import Kind
from registry.policy.text.jsontext import Json
from registry.selectors.findings.findings import Diagnosis, diagnoses, find_diagnosis, findings, list_audits
from registry.services.access import Ability, Actor, Scope
from registry.services.findings import decisions as services
from registry.services.findings.analysis import analyze_now
from registry.services.sessions.reads import note_read

_TOTALS = ("kind", "status", "sessions", "wasted_calls", "wasted_tokens", "last_at", "fixed_release", "dismissed_by")


class PerSessionSerializer(Shape):
    sessions = serializers.IntegerField()
    calls = serializers.FloatField()
    tokens = serializers.FloatField()
    milliseconds = serializers.FloatField()


class FindingSerializer(Shape):
    id = serializers.IntegerField()
    kind = serializers.ChoiceField([kind.value for kind in Kind])
    status = serializers.ChoiceField(Finding.Status.values)
    title = serializers.CharField()
    tools = strings(help_text="Served names. The first is the tool to mend.")
    tool_keys = strings()
    evidence = serializers.JSONField(help_text="A `summary`, the facts of its kind, and the latest `sightings`.")
    fix = serializers.JSONField(
        help_text="A `summary`, the `edits` by tool key, the one `call` that replaces the sighted ones, whether a "
        "`replay` of the log `verified` it, its `uptake` once it is live, and what to ask of the `upstream`."
    )
    sessions = serializers.IntegerField()
    wasted_calls = serializers.IntegerField()
    wasted_tokens = serializers.IntegerField()
    last_at = serializers.DateTimeField()
    fixed_release = serializers.IntegerField(allow_null=True)
    reopened = serializers.BooleanField()
    before = PerSessionSerializer(allow_null=True, source="found.before")
    after = PerSessionSerializer(allow_null=True, source="found.after")
    dismissed_by = serializers.CharField()
    reason = serializers.CharField()


class AnswerSerializer(Shape):
    verdict = serializers.ChoiceField(["yes", "no", "unknown"])
    reason = serializers.CharField()


class ListAuditSerializer(Shape):
    key = serializers.CharField()
    name = serializers.CharField()
    filters = AnswerSerializer(help_text="Can it filter on each field that matters?")
    caller = AnswerSerializer(help_text="Does it know the caller?")
    rows = AnswerSerializer(help_text="Do its rows match the detail?")


class AnalysisSerializer(Shape):
    sessions = serializers.IntegerField(help_text="How many had new calls.")
    open_findings = serializers.IntegerField()


class Dismissal(Entry):
    reason: str = ""


class FixTrial(Entry):
    arguments: Json | None = Field(
        None, description="By default, those of the fix's `call`, or else of the latest logged call."
    )


def _fix(found: Diagnosis) -> Json:
    figures = {name: getattr(found.replay, name) for name in ("calls", "tokens_before", "tokens_after", "unlogged")}
    return {
        "summary": found.worded.fix,
        "edits": found.edits,
        "call": found.call,
        "verified": found.is_verified,
        "replay": figures if found.is_verified else None,
        "drafted": found.is_drafted,
        "uptake": found.uptake and found.uptake.summary,
        "upstream": found.worded.request,
    }


def _shown(found: Diagnosis) -> Json:
    finding, worded = found.finding, found.worded
    sightings = [
        {"session": it.session_id, "first_call": it.first_call, "last_call": it.last_call, "calls": it.calls}
        for it in found.sightings
    ]
    return {name: getattr(finding, name) for name in _TOTALS} | {
        "id": finding.pk,
        "title": worded.title,
        "tools": found.names,
        "tool_keys": found.keys,
        "evidence": {"summary": worded.cause, **found.facts, "sightings": sightings},
        "fix": _fix(found),
        "reopened": found.is_reopened,
        "reason": finding.reason,
        "found": found,
    }


def _note_reading(actor: Actor, rows: list[Json]) -> None:
    """Evidence and `fix.call` quote logged calls."""
    agents = [it.session.agent_id for row in rows for it in row["found"].sightings]
    note_read(actor, "a list", agents, findings=sorted(row["id"] for row in rows))


def _read(actor: Actor, id: int) -> Diagnosis:
    found = find_diagnosis(id, actor.teams_for(Ability.VIEW))
    note_read(actor, f"finding {id}", [it.session.agent_id for it in found.sightings])
    return found


@listing(
    FindingSerializer,
    shown=_note_reading,
    key="rank",
    kind=filters.choice(Kind),
    status=filters.choice(Finding.Status.values),
    scope=Scope.TEAMS,
)
def list_findings(actor: Actor, kind: str = "", status: str = "") -> list[Json]:
    """What makes agents waste calls and tokens, most wasteful first."""
    ranked = enumerate(diagnoses(findings(kind=kind, status=status, teams=actor.teams_for(Ability.VIEW))))
    return [_shown(found) | {"rank": f"{rank:09}"} for rank, found in ranked]


@operation(Ability.EDIT, returns=AnalysisSerializer)
def analyze_sessions(actor: Actor) -> Json:
    """Read the new calls of the last week's sessions now, and answer when that is done."""
    return {"sessions": analyze_now(actor=actor), "open_findings": findings(status=Finding.Status.OPEN).count()}


@operation(Ability.VIEW, returns=FindingSerializer, scope=Scope.TEAMS)
def get_finding(actor: Actor, id: int) -> Json:
    """One finding."""
    return _shown(_read(actor, id))


@operation(Ability.VIEW, scope=Scope.TEAMS)
def get_finding_report(actor: Actor, id: int) -> HttpResponse:
    """A short report in Markdown, for the upstream's owner."""
    return finding_download(_read(actor, id))


@operation(Ability.EDIT, returns=FindingSerializer, scope=Scope.TEAMS)
def draft_finding_fix(actor: Actor, id: int) -> Json:
    """Add the proposed edits to the draft."""
    services.draft_fix(actor=actor, finding_id=id)
    return _shown(_read(actor, id))


@operation(Ability.EDIT, takes=FixTrial, returns=CallSerializer, scope=Scope.TEAMS)
def try_finding_fix(actor: Actor, id: int, body: FixTrial) -> Call:
    """Make a logged call again with the fix in place. Nothing is saved."""
    return try_fix(actor=actor, finding_id=id, arguments=body.arguments)


@operation(Ability.EDIT, takes=Dismissal, returns=FindingSerializer, scope=Scope.TEAMS)
def dismiss_finding(actor: Actor, id: int, body: Dismissal) -> Json:
    """Set it aside for good."""
    services.dismiss_finding(actor=actor, finding_id=id, reason=body.reason)
    return _shown(_read(actor, id))


@operation(Ability.EDIT, returns=FindingSerializer, scope=Scope.TEAMS)
def reopen_finding(actor: Actor, id: int) -> Json:
    """Undo a dismissal."""
    services.reopen_finding(actor=actor, finding_id=id)
    return _shown(_read(actor, id))


@listing(ListAuditSerializer, key="key")
def list_list_audits() -> list[Json]:
    """Three questions for each list tool of the draft, answered from its definition and its logged results."""
    return [asdict(audit) for audit in list_audits()]


urlpatterns = [
    route("findings/", get=list_findings),
    route("findings/analyze/", post=analyze_sessions),
    route("findings/<row:id>/", get=get_finding),
    route("findings/<row:id>/report/", get=get_finding_report),
    route("findings/<row:id>/fix/", post=draft_finding_fix),
    route("findings/<row:id>/try/", post=try_finding_fix),
    route("findings/<row:id>/dismiss/", post=dismiss_finding),
    route("findings/<row:id>/reopen/", post=reopen_finding),
    route("list-audits/", get=list_list_audits),
]

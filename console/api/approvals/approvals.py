from django.db.models import Exists, OuterRef, QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, StoredJson, strings
from registry.gateway.previews import refresh_dry_run
from registry.models import Approval, Outcome, Verdict
from registry.policy.config.fields import Entry
from registry.policy.text.jsontext import Json
from registry.selectors.approvals.context import earlier_twin, lead_up, obstacle
from registry.selectors.approvals.requests import find_approval, search_requests
from registry.services.access import Ability, Actor, Scope
from registry.services.approvals import decisions as services
from registry.services.sessions.reads import note_read


class VerdictSerializer(ModelShape):
    user = serializers.CharField(source="user.username")

    class Meta:
        model = Verdict
        fields = ["user", "approves", "reason", "at", "counts"]


class ApprovalSerializer(ModelShape):
    status = serializers.ChoiceField(Approval.Status.values, source="standing")
    agent = serializers.CharField(source="agent.name")
    user = serializers.CharField(source="agent.user.username", allow_null=True, help_text="Whom the agent acts for.")
    session = serializers.IntegerField(source="session_id", allow_null=True)
    run = serializers.IntegerField(source="run_id", allow_null=True)
    arguments = StoredJson(help_text="What will be sent, after redaction. `review/` has them exactly.")
    set_off_by = StoredJson(help_text="The ids of the earlier calls that made a rule with `after` hold it.")
    verdicts = VerdictSerializer(many=True)
    dry_run = serializers.IntegerField(source="dry_run_id", allow_null=True, help_text="The id of the dry run's call.")
    dry_run_result = StoredJson(source="dry_run.result", allow_null=True)
    call = serializers.IntegerField(source="call_id", allow_null=True, help_text="The id of the call that used it.")
    outcome = serializers.ChoiceField(Outcome.choices, source="call.outcome", allow_null=True, help_text="That call's.")
    url = serializers.SerializerMethodField()

    class Meta:
        model = Approval
        exclude = ["open_key", "call_key", "sealed_arguments", "sealed_result", "sealed_dry_run", "revision"]

    def get_url(self, approval: Approval) -> str:
        return approval.url


class RequestReviewSerializer(Shape):
    arguments = StoredJson(help_text="Unredacted while the request is open and you may decide it.")
    dry_run_result = StoredJson(allow_null=True, help_text="Under the same rule, where payloads are not logged.")
    obstacle = serializers.CharField(help_text="Why it would not run now, even if approved; or empty.")
    cannot_approve = serializers.CharField(help_text="Why you may not approve it; or empty.")
    approvers = strings(help_text="Who could still approve it.")
    lead_up = serializers.ListField(child=serializers.IntegerField(), help_text="The ids of the calls before it.")
    asked_before = serializers.IntegerField(allow_null=True, help_text="The same call, when last sent or rejected.")


class RequestDecision(Entry):
    reason: str = Field("", description=f"Up to {services.MAX_REASON} characters. A rejection's goes to the agent.")


def _listed(actor: Actor, rows: list[Approval]) -> None:
    services.withhold_results(actor, rows)
    note_read(actor, "a list", [it.agent_id for it in rows], requests=sorted(it.pk for it in rows))


@listing(
    ApprovalSerializer,
    status=filters.choice(Approval.Status.values),
    decision=filters.choice([Approval.Status.APPROVED.value, Approval.Status.REJECTED.value]),
    decided_by=filters.text("The user name of someone who approved or rejected it."),
    q=filters.search("the tool, agent, user or arguments"),
    scope=Scope.TEAMS,
    shown=_listed,
)
def list_approvals(
    actor: Actor, query: Json, status: str = "", decision: str = "", decided_by: str = "", q: str = ""
) -> QuerySet[Approval]:
    """Requests to run a gated call, and what came of each."""
    found = search_requests(
        status=status, decision=decision, decided_by=decided_by, search=q, teams=actor.teams_for(Ability.VIEW)
    )
    if "dry_run_result" in query:
        return found.filter(Exists(actor.reader.calls().filter(pk=OuterRef("dry_run"))))
    return found


@operation(Ability.VIEW, returns=ApprovalSerializer, scope=Scope.TEAMS)
def get_approval(actor: Actor, id: int) -> Approval:
    """One request. Where payloads are not logged, it has them only while it is yours to decide."""
    return _as_shown_to(actor, find_approval(id, actor.teams_for(Ability.VIEW)))


def _as_shown_to(actor: Actor, approval: Approval) -> Approval:
    note_read(actor, str(approval), [approval.agent_id])
    if not approval.captured:
        approval.arguments = services.exact_arguments(actor=actor, approval=approval)
    if approval.dry_run:
        approval.dry_run.result = services.dry_run_result(actor=actor, approval=approval)
    return approval


@operation(Ability.VIEW, returns=RequestReviewSerializer, scope=Scope.TEAMS)
def review_approval(actor: Actor, id: int) -> Json:
    """What to judge a request by."""
    approval = find_approval(id, actor.teams_for(Ability.VIEW))
    note_read(actor, str(approval), [approval.agent_id])
    twin = earlier_twin(approval)
    return {
        "arguments": services.exact_arguments(actor=actor, approval=approval),
        "dry_run_result": services.dry_run_result(actor=actor, approval=approval),
        "obstacle": obstacle(approval),
        "cannot_approve": services.objection(actor, approval, approves=True),
        "approvers": services.possible_approvers(approval),
        "lead_up": [call.pk for call in lead_up(actor.reader, approval)],
        "asked_before": twin and twin.pk,
    }


@operation(Ability.REVIEW, takes=RequestDecision, returns=ApprovalSerializer, scope=Scope.TEAMS)
def approve_request(actor: Actor, id: int, body: RequestDecision) -> Approval:
    """Approve it. This runs nothing: the agent's held call does, or its next identical one."""
    return _as_shown_to(actor, services.approve_request(actor=actor, approval_id=id, reason=body.reason))


@operation(Ability.REVIEW, takes=RequestDecision, returns=ApprovalSerializer, scope=Scope.TEAMS)
def reject_request(actor: Actor, id: int, body: RequestDecision) -> Approval:
    """Reject it, or withdraw an approval that is not used yet."""
    return _as_shown_to(actor, services.reject_request(actor=actor, approval_id=id, reason=body.reason))


@operation(Ability.REVIEW, returns=ApprovalSerializer, scope=Scope.TEAMS)
def repeat_dry_run(actor: Actor, id: int) -> Approval:
    """Make the dry run of a waiting request again, as its agent."""
    return _as_shown_to(actor, refresh_dry_run(actor=actor, approval_id=id))


urlpatterns = [
    route("approvals/", get=list_approvals),
    route("approvals/<row:id>/", get=get_approval),
    route("approvals/<row:id>/review/", get=review_approval),
    route("approvals/<row:id>/approve/", post=approve_request),
    route("approvals/<row:id>/reject/", post=reject_request),
    route("approvals/<row:id>/dry-run/", post=repeat_dry_run),
]

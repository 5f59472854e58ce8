"""The reviewer's inbox, its history, and the page on which a request is decided."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.forms.notices import is_htmx
from console.web.identity.me import my_request, or_own
from console.web.layout.filters import PERIODS, is_filtered, period_start, search_text
from console.web.layout.paging import paginate
from console.web.layout.waiting import KINDS
from registry.gateway.previews import refresh_dry_run
from registry.models import Approval, Outcome
from registry.policy.text import jsontext
from registry.selectors.approvals import context as request_context
from registry.selectors.approvals import history as decided
from registry.selectors.approvals.requests import find_approval, next_pending, search_requests
from registry.selectors.identity.agents import agent_names
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor, Scope
from registry.services.approvals import decisions as services
from registry.services.sessions.reads import note_read

MOST_WAITING_SHOWN = 200
"""Of each kind. The rest move up as these are decided."""


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(
        choices=[("approve", "Approve"), ("reject", "Reject")], error_messages={"required": "Choose approve or reject."}
    )
    reason = forms.CharField(
        required=False,
        max_length=services.MAX_REASON,
        help_text="Optional. If you reject, the agent is told this.",
        widget=forms.Textarea({"rows": 2, "hx-preserve": True, "aria-keyshortcuts": "r", "data-shortcut": True}),
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
def waiting_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    waiting = ((kind, kind.rows(actor.teams_for(Ability.VIEW))) for kind in KINDS)
    sections = [(kind, list(rows[:MOST_WAITING_SHOWN]), rows.count()) for kind, rows in waiting]
    # A first approval of two changes a row without removing it.
    version = _version([(count, [(row.pk, getattr(row, "given", 0)) for row in rows]) for _, rows, count in sections])
    if request.headers.get("X-Seen") == version:
        return HttpResponse(status=204)
    _note_listed(actor, [row for _, rows, _ in sections for row in rows])
    context = {"sections": sections, "total": sum(count for *_, count in sections), "version": version}
    return render(request, "approvals/list.html", context)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def history(request: HttpRequest, actor: Actor) -> HttpResponse:
    wanted = decided.Wanted(
        teams=actor.reader.teams,
        kind=request.GET.get("kind", ""),
        search=search_text(request),
        decision=request.GET.get("status", ""),
        agent=request.GET.get("agent", ""),
        outcome=request.GET.get("outcome", ""),
        decided_by=request.GET.get("reviewer", ""),
        since=period_start(request),
    )
    page = paginate(request, decided.history(wanted))
    outcomes = (Outcome.OK, Outcome.ERROR, Outcome.UNKNOWN, Outcome.UPSTREAM_TIMEOUT)
    rows = decided.load(page.rows)
    _note_listed(actor, [row for _, row in rows])
    context = {
        "page": page,
        "rows": rows,
        "filtered": is_filtered(request),
        "kinds": decided.KINDS,
        "statuses": decided.DECISIONS,
        "outcomes": {outcome.value: outcome.label for outcome in outcomes},
        "agents": agent_names(revoked_too=True, teams=wanted.teams),
        "reviewers": decided.decider_names(wanted.teams),
        "periods": PERIODS,
    }
    return render(request, "approvals/history.html", context)


def _note_listed(actor: Actor, rows: list[object]) -> None:
    """A row shows how a request's arguments begin."""
    requests = [it for it in rows if isinstance(it, Approval) and it.captured]
    note_read(actor, "a list", [it.agent_id for it in requests], requests=sorted(it.pk for it in requests))


def _sees(actor: Actor, pk: int) -> bool:
    teams = actor.teams_for(Ability.VIEW)
    return teams is None or search_requests(teams=teams).filter(pk=pk).exists()


@or_own(my_request, _sees)
@requires(Ability.VIEW, post=Ability.REVIEW, scope=Scope.TEAMS)
def request_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    form, teams = DecisionForm(posted(request)), actor.teams_for(Ability.VIEW)
    if form.is_valid():
        with errors_onto(form):
            decide = services.approve_request if form.cleaned_data["decision"] == "approve" else services.reject_request
            made = decide(actor=actor, approval_id=pk, reason=form.cleaned_data["reason"].replace("\r\n", "\n"))
            messages.success(request, _RECEIPTS[made.status])
            return redirect("approval", pk)

    approval = find_approval(pk, teams)
    call = approval.call
    changing = {
        "status": approval.standing,
        "obstacle": request_context.obstacle(approval),
        "awaits_dry_run": request_context.awaits_dry_run(approval),
        "cannot_approve": services.objection(actor, approval, approves=True),
        "cannot_reject": services.objection(actor, approval, approves=False),
        "is_running": bool(call and call.is_running),
        "next_id": next_pending(pk, teams),
    }
    version = _version([changing, approval.approved_by, approval.dry_run_id, call and [call.pk, call.outcome]])
    if request.headers.get("X-Seen") == version:
        return HttpResponse(status=204)
    services.withhold_results(actor, [approval])
    actor.reader.narrowed(filter(None, [approval.session]))
    note_read(actor, str(approval), [approval.agent_id])
    return render_form(
        request,
        "approvals/request.html",
        form,
        approval=approval,
        version=version,
        arguments=services.exact_arguments(actor=actor, approval=approval),
        dry_run_result=services.dry_run_result(actor=actor, approval=approval),
        tool=live_snapshot().tools.get(approval.tool_key),
        has_editor=approval.tool_key in draft_snapshot().tools,
        lead_up=request_context.lead_up(actor.reader, approval),
        set_off_by=request_context.set_off_by(actor.reader, approval),
        twin=request_context.earlier_twin(approval),
        approvers=services.possible_approvers(approval),
        missing=approval.needed - len(approval.approved_by),
        **changing,
    )


@requires(Ability.REVIEW, scope=Scope.TEAMS)
@require_POST
def dry_run_again(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    refresh_dry_run(actor=actor, approval_id=pk)
    return HttpResponse(status=204) if is_htmx(request) else redirect("approval", pk)


_RECEIPTS: dict[str, str] = {
    Approval.Status.PENDING: "Your approval is recorded. It needs one more.",
    Approval.Status.APPROVED: "You approved this request.",
    Approval.Status.REJECTED: "You rejected this request.",
}


def _version(shown: object) -> str:
    return jsontext.digest(shown)[:16]


urlpatterns = [
    path("approvals/", waiting_list, name="approvals"),
    path("approvals/history/", history, name="approval-history"),
    path("approvals/<int:pk>/", request_page, name="approval"),
    path("approvals/<int:pk>/dry-run/", dry_run_again, name="approval-dry-run"),
]

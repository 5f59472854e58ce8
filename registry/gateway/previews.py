"""Making a request's dry run again, because its reviewer asks: the upstream may have moved on since."""

import json
from datetime import timedelta
from functools import partial

from django.utils import timezone

from registry.encryption import decrypt
from registry.gateway.attempt import Attempt
from registry.gateway.clients.callers import caller_of
from registry.gateway.clients.sessions import grouping
from registry.gateway.pipeline import run_call
from registry.gateway.runtime.live import load_live
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.gate import dry_run
from registry.models import Approval, Session
from registry.policy.errors import Refused
from registry.selectors.approvals.context import awaits_dry_run, obstacle
from registry.selectors.approvals.requests import find_approval
from registry.selectors.identity.credentials import Credential
from registry.services.access import Ability, Actor
from registry.services.approvals.decisions import require_reviewer
from registry.services.approvals.holds import claim_dry_run
from registry.services.audit import record


def refresh_dry_run(*, actor: Actor, approval_id: int) -> Approval:
    """Blocks until it is logged. It is the agent's call, as the first one was."""
    actor.require_somewhere(Ability.REVIEW)
    approval = find_approval(approval_id, actor.reader.teams)
    require_reviewer(actor, approval)
    attempt = _held_call(approval)
    if awaits_dry_run(approval) or not claim_dry_run(approval.pk, unless_within=timedelta()):
        raise Refused("A dry run is being made now. Its result will be on the request in a moment.")
    record(actor, "approval.previewed", approval.pk, tool=approval.tool_key, agent=approval.agent.name)
    attempt.started_at = timezone.now()  # After the claim, or it would pass for the dry run before this one.
    Runtime.run_blocking(lambda runtime: dry_run(runtime, attempt, approval.pk, partial(run_call, runtime)))
    return find_approval(approval_id)


def _held_call(approval: Approval) -> Attempt:
    if not approval.has_dry_run:
        raise Refused("This tool has no dry run. Judge by the arguments.")
    if approval.standing != Approval.Status.PENDING:
        raise Refused("This request is no longer waiting, so its dry run stays as it was.")
    live, caller = load_live(), caller_of(Credential(approval.agent, approval.run))
    served = live.surface(caller).by_key.get(approval.tool_key)
    # By the policy that the call will run under: with another mapping, it might be no dry run at all.
    is_same = served and live.snapshot.definition_hash(served.tool) == approval.definition_hash
    if (cause := obstacle(approval)) or not (served and is_same):
        raise Refused(f"The dry run cannot be made now. {cause or 'The tool has changed.'}")
    if not (asked := decrypt(approval.sealed_arguments).get("asked")):
        raise Refused("The dry run of this request is made again only when the agent calls again.")
    group = grouping(caller, Session.Source.CONSOLE, f"request {approval.pk}", label=f"Dry runs for {approval}")
    return Attempt(live, caller, group, served.tool.name, json.loads(asked))

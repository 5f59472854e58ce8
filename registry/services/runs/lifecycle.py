"""Starting, forking and ending runs, for an orchestrator's key or a run's own token."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from registry.calllog.counters import reserve
from registry.calllog.sql import Sql
from registry.encryption import new_token, token_hash
from registry.models import Agent, Block, Outcome, Run, RunEvent
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Forbidden, Invalid, NotFound, did_you_mean
from registry.policy.limits.budgets import Amounts, shown
from registry.policy.runs.profiles import MAX_DEPTH, Finish, Fork, ProfilePolicy, StartRun, narrowed
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.text.redaction import redact_text
from registry.selectors.identity.credentials import Credential
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.runs.lookup import limits_of, lineage_of, remaining_of
from registry.services.limits.events import (
    Halt,
    LimitEvent,
    end_run,
    ended,
    halt_of,
    log_event,
    overdue_checkpoint,
    reserve_halt,
    trip_run,
)


@dataclass(frozen=True)
class Started:
    run: Run
    token: str = field(repr=False)

    def as_json(self) -> Json:
        limits = {name: shown(name, amount) for name, amount in limits_of(lineage_of(self.run.pk)).items()}
        return {"id": self.run.pk, "token": self.token, "name": self.run.name, "limits": limits}


@dataclass(frozen=True)
class Decision:
    decision: str
    """continue, reject, escalate, fallback or stop."""
    reason: str
    remaining: Json
    details: Json = field(default_factory=dict)

    @classmethod
    def of(cls, lineage: Sequence[Run], halt: Halt | None, warnings: Sequence[str] = ()) -> "Decision":
        if halt:
            return cls(halt.decision, halt.reason, remaining_of(lineage), halt.details)
        return cls("continue", " ".join(warnings), remaining_of(lineage))

    @classmethod
    def ended(cls, lineage: Sequence[Run]) -> "Decision":
        return cls.of(lineage, ended(lineage[-1]))

    def as_json(self) -> Json:
        return {"decision": self.decision, "reason": self.reason, "remaining": self.remaining, **self.details}


Reply = Started | Decision


@contextmanager
def agent_lock(agent: Agent, *others: str) -> Iterator[Sql]:
    """A transaction in which nobody else changes this agent's runs or counters. The gateway takes the same lock."""
    with transaction.atomic():
        sql = Sql()
        sql.lock({agent.lock, *others})
        yield sql


def require_runs(credential: Credential) -> None:
    if credential.run is None and not credential.agent.orchestrator:
        raise Forbidden(f"The key {credential.agent.name} is not an orchestrator's. Create one with --orchestrator.")


def reachable_lineage(credential: Credential, run_id: int) -> list[Run]:
    """An orchestrator's key reaches its own runs; a run's token reaches that run and its descendants."""
    run = Run.objects.filter(pk=run_id, agent=credential.agent).first()
    require_runs(credential)
    if run is None or (credential.run and credential.run.pk not in (*run.ancestor_ids, run.pk)):
        raise NotFound("run", run_id)
    return lineage_of(run_id)


def standing_of(agent: Agent, lineage: Sequence[Run]) -> Halt | None:
    if Block.objects.filter(kind=Block.Kind.AGENT, target=agent.name).exists():
        return Halt("stop", Outcome.BLOCKED, "An admin has blocked this agent.")
    return halt_of(lineage) if lineage else None


def require_orchestrator(credential: Credential) -> None:
    agent = credential.agent
    if credential.run:
        raise Forbidden("A run's token cannot start a fresh run. Fork a child, which shares this run's budget.")
    require_runs(credential)
    if halt := standing_of(agent, []):
        raise Forbidden(halt.reason)


def start_run(*, credential: Credential, request: StartRun) -> Started:
    require_orchestrator(credential)
    agent, live = credential.agent, live_snapshot()
    name = _profile_name(live, agent.role, request.profile)
    limits = (live.profiles[name] if name else ProfilePolicy()).limits_for(request.limits)
    with agent_lock(agent):
        return _create(
            limits,
            name=request.name,
            agent=agent,
            scenes=_with_scene(live, "[]", request.scene),
            resumes=reachable_lineage(credential, request.resumes)[-1] if request.resumes else None,
            profile_name=name,
            profile=live.texts("profiles")[name] if name else "",
        )


def fork_run(*, credential: Credential, run_id: int, request: Fork) -> Reply:
    """A child can only narrow. A decision comes back when none may be made."""
    with agent_lock(credential.agent) as sql:
        lineage = reachable_lineage(credential, run_id)
        parent = lineage[-1]
        scenes = _with_scene(live_snapshot(), parent.scenes, request.scene)
        halt = standing_of(credential.agent, lineage) or overdue_checkpoint(parent) or _too_deep(lineage)
        if not halt and (over := reserve(sql, [run.meter for run in lineage], {"forks": 1}).over):
            halt = reserve_halt(over, lineage, agent_id=parent.agent_id)
        if halt:
            return Decision.of(lineage, halt)
        return _create(
            narrowed(request.limits.amounts, limits_of(lineage)),
            name=request.name,
            agent=credential.agent,
            scenes=scenes,
            parent=parent,
            root_id=parent.tree_id,
            ancestors=f"{parent.ancestors}{parent.pk}/",
            profile_name=parent.profile_name,
            profile=parent.profile,
        )


def finish_run(*, credential: Credential, run_id: int, request: Finish) -> Decision:
    with agent_lock(credential.agent):
        lineage = reachable_lineage(credential, run_id)
        end_run(lineage[-1], Run.Status.FINISHED, reason=redact_text(storable(request.reason.strip())))
        return Decision.ended(lineage)


def check_run(*, agent: Agent, run_id: int) -> tuple[list[Run], Decision]:
    """The run's lineage, brought up to date with its deadline and any unanswered question, and whether it may go on."""
    with agent_lock(agent):
        halt = standing_of(agent, lineage_of(run_id))
        lineage = lineage_of(run_id)
        return lineage, Decision.of(lineage, halt)


def _create(limits: Amounts, **fields: Any) -> Started:
    token, now = new_token("twr"), timezone.now()
    deadline = now + timedelta(seconds=limits["seconds"]) if "seconds" in limits else None
    run = Run.objects.create(
        token_hash=token_hash(token), limits=dumps(limits), started_at=now, deadline=deadline, **fields
    )
    log_event(run, RunEvent.Kind.STARTED, name=run.name, data=dumps({it: shown(it, limits[it]) for it in limits}))
    return Started(run, token)


def _profile_name(live: Snapshot, role: str, asked: str | None) -> str:
    required = (policy := live.roles.get(role)) and policy.run_profile
    if required and asked not in (None, required):
        raise Invalid(fields={"profile": f"Runs of the role {role} always use the profile {required}."})
    name = required or asked or ""
    if name and name not in live.profiles:
        raise Invalid(fields={"profile": f"There is no published profile {name!r}.{did_you_mean(name, live.profiles)}"})
    return name


def _with_scene(live: Snapshot, inherited: str, scene: str | None) -> str:
    if scene and scene not in live.scenes:
        raise Invalid(fields={"scene": f"There is no published scene {scene!r}.{did_you_mean(scene, live.scenes)}"})
    return dumps([*json.loads(inherited), scene]) if scene else inherited


def _too_deep(lineage: Sequence[Run]) -> Halt | None:
    for below, run in enumerate(reversed(lineage)):
        limit = run.amounts.get("depth")
        if limit is not None and below >= limit:
            reason = f"The {run} allows children {limit} levels deep, and this would be level {below + 1}."
            return trip_run(run, LimitEvent("budget.depth", f"run/{run.pk}", reason))
    if len(lineage) > MAX_DEPTH:
        return Halt("reject", Outcome.BUDGET_EXCEEDED, f"No run may be more than {MAX_DEPTH} levels deep.")
    return None

"""Keeping selection cases, and judging them in the background."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple
from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from registry.models import SelectionCase, SelectionRun
from registry.outside.language_model import ModelEndpoint
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid, NotFound, Refused, ToolweirError, did_you_mean
from registry.policy.quality.case_files import MAX_CASES, MAX_REQUEST, Case, resolved
from registry.policy.quality.selection import Trial
from registry.policy.text.jsontext import digest, dumps, storable
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import surface
from registry.selectors.quality.selection import names_by_key, present_basis
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.quality.judges import Picks, judge
from registry.services.releases.state import policy_lock, tools_lock

_LOST_AFTER = timedelta(minutes=20)
_RUNS_KEPT = 20
Status = SelectionRun.Status


def checked_cases(cases: Sequence[Case], role: str = "") -> dict[str, SelectionCase]:
    """What `add_cases` would store, by mark."""
    draft = draft_snapshot()
    rows: dict[str, SelectionCase] = {}
    roles = {name.casefold(): name for name in draft.roles} | {name: name for name in draft.roles}
    for case in resolved(cases, names_by_key(draft)):
        where, given = f"Line {case.line}: " if case.line else "", case.role or role
        if not (name := roles.get(given) or roles.get(given.casefold())):
            problem = f"There is no role {storable(given, 80)!r}.{did_you_mean(given, draft.roles)}"
            raise Invalid(where + (problem if given else "Choose a role, or add a column named role."))
        if not 0 < len(request := storable(" ".join(case.request.split()))) <= MAX_REQUEST:
            raise Invalid(fields={"request": f"Give a request of up to {MAX_REQUEST:,} characters."})
        mark = digest([name, request])
        if mark in rows and rows[mark].tool_key != case.tool:
            raise Invalid(f"{where}An earlier line expects {rows[mark].tool_key} for the same request. Keep one.")
        rows[mark] = SelectionCase(mark=mark, role=name, request=request, tool_key=case.tool)
    return rows


@transaction.atomic
def add_cases(*, actor: Actor, cases: Sequence[Case], role: str = "") -> int:
    """All or none. `role` is for cases that name none. A request that the role already has gets the new tool."""
    actor.require(Ability.EDIT)
    rows = checked_cases(cases, role)
    with policy_lock():
        SelectionCase.objects.filter(mark__in=list(rows)).delete()
        SelectionCase.objects.bulk_create(rows.values(), batch_size=500)
        if SelectionCase.objects.count() > MAX_CASES:
            raise Refused(f"That would make more than the limit of {MAX_CASES:,} cases. Delete some first.")
    record(actor, "selection.cases_added", role, cases=len(rows))
    return len(rows)


@transaction.atomic
def delete_cases(*, actor: Actor, cases: QuerySet[SelectionCase]) -> int:
    actor.require(Ability.EDIT)
    if not (count := cases.delete()[0]):
        raise NotFound("selection case", "like that")
    record(actor, "selection.cases_deleted", "", cases=count)
    return count


def start_run(*, actor: Actor, judged_by: str = SelectionRun.Judge.RANKER) -> SelectionRun:
    """Asking again while the same run waits or works gives that run."""
    actor.require(Ability.EDIT)
    if judged_by not in SelectionRun.Judge:
        raise Invalid(fields={"judge": "Give ranker or model."})
    if judged_by == SelectionRun.Judge.MODEL:
        ModelEndpoint.required()
    with tools_lock():
        if not (count := SelectionCase.objects.count()):
            raise Refused("There are no selection cases. Add some first.")
        fields = {"judge": judged_by, "basis": present_basis()}
        pending = SelectionRun.objects.filter(status__in=[Status.QUEUED, Status.RUNNING], **fields).first()
        return pending or SelectionRun.objects.create(total=count, created_by=actor.name, **fields)


def _lost() -> Q:
    return Q(status=Status.RUNNING, progressed_at__lt=timezone.now() - _LOST_AFTER)


def has_waiting_runs() -> bool:
    return SelectionRun.objects.filter(Q(status=Status.QUEUED) | _lost()).exists()


def do_waiting_runs() -> None:
    SelectionRun.objects.filter(_lost()).update(status=Status.FAILED, error="Its process stopped. Run the tests again.")
    for run in SelectionRun.objects.filter(status=Status.QUEUED).order_by("pk"):
        mine = SelectionRun.objects.filter(pk=run.pk)
        if not mine.filter(status=Status.QUEUED).update(status=Status.RUNNING, progressed_at=timezone.now()):
            continue
        try:
            _do(run, mine)
        except ToolweirError as error:
            mine.update(status=Status.FAILED, error=str(error))
        except Exception:
            mine.update(status=Status.FAILED, error="Toolweir failed. The cause is in the server's log.")
            raise
        SelectionRun.objects.filter(pk__lte=run.pk - _RUNS_KEPT).delete()


def _do(run: SelectionRun, mine: QuerySet[SelectionRun]) -> None:
    basis, draft, live = present_basis(), draft_snapshot(), live_snapshot()
    model = ModelEndpoint.required() if run.judge == SelectionRun.Judge.MODEL else None
    by_role = defaultdict(list)
    for case in SelectionCase.objects.order_by("pk"):
        by_role[case.role].append(case)
    # Where a role's tools are the same as live, so are the picks, and a model is not paid twice.
    changed = {role for role in by_role if role in live.roles and _judged(draft, role) != _judged(live, role)}
    mine.update(basis=basis, total=sum(len(cases) * (1 + (role in changed)) for role, cases in by_role.items()))
    progress, trials, method = _progress(mine), list[Trial](), ""
    for role, cases in by_role.items():
        requests = [case.request for case in cases]
        method, picks = judge_surface(surface(draft, role).held, requests, model, progress)
        before = judge_surface(surface(live, role).held, requests, model, progress)[1] if role in changed else picks
        for case, now, then in zip(cases, picks, before, strict=True):
            is_held = case.tool_key in surface(draft, role).by_key
            trials.append(Trial(case.request, case.tool_key, now, role, then if role in live.roles else None, is_held))
    mine.update(status=Status.DONE, method=method, done=F("total"), trials=dumps([astuple(it) for it in trials]))


def _judged(snapshot: Snapshot, role: str) -> list[tuple[str, tuple[str, ...]]]:
    return [(served.text, served.tool.policy.examples) for served in surface(snapshot, role).held]


def judge_surface(
    tools: Sequence[ServedTool], requests: Sequence[str], model: ModelEndpoint | None, on_progress: Callable[[], None]
) -> tuple[str, Picks]:
    """The picks are keys, so that a renamed tool is still the same tool."""
    keys = {served.tool.name: served.tool.key for served in tools}
    examples = {served.tool.name: served.tool.policy.examples for served in tools}
    definitions = [it.listed if model else it.definition for it in tools]
    method, picks = judge(definitions, examples, requests, model=model, on_progress=on_progress)
    return method, [tuple(keys[name] for name in names if name in keys) for names in picks]


def _progress(run: QuerySet[SelectionRun]) -> Callable[[], None]:
    done, told_at = 0, 0.0

    def step() -> None:
        nonlocal done, told_at
        done += 1
        if time.monotonic() - told_at > 0.5:
            told_at = time.monotonic()
            run.update(done=done, progressed_at=timezone.now())

    return step

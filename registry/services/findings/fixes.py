"""Replays each finding's fix before it is shown, and follows it once it is live."""

import asyncio
import json
import logging
from collections.abc import Callable, Collection
from dataclasses import asdict

from django.db.models import Min, Q

from registry.models import Finding, Sighting
from registry.outside.sandbox import ScriptFailed, run_script
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.findings.fixes.proposals import address_of, holds_edits, is_composite
from registry.policy.findings.fixes.proving import Replay, is_replayed, prove_n_plus_one, prove_page_walk
from registry.policy.findings.fixes.remedies import fix_mark
from registry.policy.findings.fixes.replay import Log
from registry.policy.findings.types import Kind
from registry.policy.results.fixes import CannotApply
from registry.policy.results.replies import InnerFailure
from registry.policy.scripts.values import value_of
from registry.policy.text.jsontext import Json, dumps
from registry.selectors.findings.calls import sighted_calls
from registry.selectors.findings.uptake import own_composites, uptake_of
from registry.selectors.releases.draft import current_state, draft_snapshot, live_snapshot, release_reader

log = logging.getLogger(__name__)
_SIGHTINGS_TRIED = 3
_RELEASES_SEARCHED = 20


def replay_fixes(changed: Collection[int]) -> None:
    """For the findings with new sightings, and those that have no replay or one that the policy has outdated."""
    findings = Finding.objects.filter(kind__in=[Kind.N_PLUS_ONE, Kind.MISSING_FILTER], status=Finding.Status.OPEN)
    draft, live, number = draft_snapshot(), live_snapshot(), current_state().release_id or 0
    due = Q(replay="") | Q(checked_release__lt=number)
    for finding in findings.filter(is_proven=True).filter(due | Q(pk__in=list(changed)[:10_000])).order_by("pk"):
        kept = Replay(**json.loads(finding.replay or "{}"))
        is_adopted = any(
            holds_edits(it, kept.edits) or (is_composite(kept.key) and kept.key in it.tools) for it in (draft, live)
        )
        if is_adopted or not is_replayed(finding.kind, json.loads(finding.facts)):
            continue
        replay = Replay(problem="The log no longer holds the answers on which to replay a fix.")
        for sighting in finding.sightings.order_by("-at", "-pk")[:_SIGHTINGS_TRIED]:
            if (replay := _replay(finding, sighting, draft, live)).edits:
                break
        if replay.edits or not kept.edits:
            Finding.objects.filter(pk=finding.pk, replay=finding.replay).update(replay=dumps(asdict(replay)))


def _replay(finding: Finding, sighting: Sighting, draft: Snapshot, live: Snapshot) -> Replay:
    calls = sighted_calls(sighting, json.loads(finding.tool_keys), live)
    others = Finding.objects.exclude(pk=finding.pk).exclude(replay="").values_list("replay", flat=True)
    taken = {address_of(json.loads(text)["key"])[1] for text in others}
    taken |= {tool.name for snapshot in (draft, live) for tool in snapshot.tools.values()}
    try:
        if finding.kind == Kind.N_PLUS_ONE or not calls:
            return asyncio.run(prove_n_plus_one(calls, draft, taken, run_on_log))
        return asyncio.run(prove_page_walk(calls, draft, json.loads(finding.facts), run_on_log))
    except Exception:
        # Answers come from outside, and one that nobody foresaw must not stop the analysis of all others.
        log.exception("The fix for finding %s could not be replayed.", finding.pk)
        return Replay(problem="The fix could not be replayed. The server's log says why.")


async def run_on_log(code: str, inputs: Json, answers: Log) -> object:
    async def call(key: str, arguments: Json) -> object:
        try:
            return value_of((await answers.make(key, arguments)).result)
        except InnerFailure as failure:
            raise RuntimeError(f"{key}: {failure}") from None

    try:
        return (await run_script(code, inputs, call)).value
    except ScriptFailed as failure:
        raise CannotApply(failure.cause) from None


def notice_fixes() -> None:
    """A finding is fixed once a release changes what it is about, whoever made the edit, and a later call succeeds."""
    state = current_state()
    number, live, earlier = state.release_id or 0, live_snapshot(state), release_reader()
    findings = Finding.objects.filter(is_proven=True, seen_release__gte=1).exclude(status=Finding.Status.DISMISSED)
    for finding in findings.filter(checked_release__lt=number):
        changes = _remedy(finding, number, earlier) | {"checked_release": number}
        findings.filter(pk=finding.pk, status=finding.status, checked_release__lt=number).update(**changes)
    for finding in findings.filter(status=Finding.Status.OPEN, remedy_release__isnull=False):
        tools = [live.tools.get(key) for key in json.loads(finding.tool_keys)]
        is_gone = any(tool is None or tool.policy.hidden for tool in tools) and not own_composites(finding, live)
        if is_gone or ((uptake := uptake_of(finding, live)) and uptake.is_holding):
            unchanged = findings.filter(pk=finding.pk, last_at=finding.last_at, remedy_release=finding.remedy_release)
            unchanged.update(status=Finding.Status.FIXED, fixed_release=finding.remedy_release)


def _remedy(finding: Finding, number: int, earlier: Callable[[int], Snapshot]) -> Json:
    """Since which release the tools have been as they are, unless that is how they were when the pattern was found."""

    def mark(release: int) -> str | None:
        try:
            snapshot = earlier(release)
        except NotFound:
            return None
        return fix_mark(snapshot, Kind(finding.kind), json.loads(finding.tool_keys), own_composites(finding, snapshot))

    first = finding.sightings.filter(release__gte=1).aggregate(first=Min("release", default=finding.seen_release))
    now = mark(number)
    unfixed = finding.unfixed_mark or mark(first["first"]) or now
    if now == unfixed:
        return {"unfixed_mark": unfixed, "remedy_release": None, "status": Finding.Status.OPEN}
    since = number
    while since > max(finding.checked_release, number - _RELEASES_SEARCHED, 1) and mark(since - 1) == now:
        since -= 1
    if finding.has_lost_its_fix:  # The earlier fix did not fail, so this one starts afresh.
        return {"remedy_release": since, "fixed_release": None}
    is_as_before = since == finding.checked_release and (finding.remedy_release or finding.fixed_release)
    return {"unfixed_mark": unfixed, "remedy_release": is_as_before or since}

"""Adds new calls to the sums for each tool, and to the suggestions. It never runs for an agent's request."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from registry.calllog.sql import Sql, marks_for
from registry.models import Call, Experiment, LogSuggestion, Outcome, Session, TallyProgress, ToolTally
from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.types import LoggedCall
from registry.policy.quality.health import COUNTS, EMPTY_TOKENS, Observation, observe
from registry.policy.quality.suggestions import FEWEST_ERRORS, folded, masked_request, showable_value, widest_mask
from registry.policy.results.reading_on import READ_RESULT
from registry.policy.text.jsontext import digest, dumps
from registry.policy.tools.search import CALLERS, SEARCH
from registry.policy.tools.surface import surface
from registry.selectors.findings.calls import logged_call
from registry.selectors.releases.draft import live_snapshot

_PIECE = 1000
_PROVISIONAL = 25
"""A session's last calls. More than the reading looks ahead, for a first call may yet move to a session of its own."""
_VALUES_TRIED = 10
_KEPT = timedelta(days=400)
# In plain SQL, since a session may name hundreds of tools, and on SQLite every call waits meanwhile.
_NAMING = ("key", "since", "caller", "role", "release", "tool_key", "instead")
_ADD = f"UPDATE registry_tooltally SET {', '.join(f'{it} = {it} + %s' for it in COUNTS)} WHERE key = %s"
_ADD_OR_INSERT = (
    f"INSERT INTO registry_tooltally AS tally ({', '.join(_NAMING + COUNTS)}) VALUES ({marks_for(_NAMING + COUNTS)})"
    f" ON CONFLICT (key) DO UPDATE SET {', '.join(f'{it} = tally.{it} + excluded.{it}' for it in COUNTS)}"
)
_Sums = dict[str, list[int]]
"""By a row's key: a tally's counts, or the times of a suggestion."""


def count_sessions(sessions: QuerySet[Session], *, most: int | None = None) -> int:
    """Those of them that have new calls. Returns how many are left for want of `most`."""
    unread = sessions.exclude(source=Session.Source.CONSOLE).exclude(agent=None)
    unread = unread.exclude(tally_progress__call_count=F("call_count"), tally_progress__last_at=F("last_at"))
    numbers = list(unread.order_by("last_at").values_list("pk", flat=True))
    errors = False
    for number in numbers[:most]:
        is_over = False
        while not is_over:
            is_over, has_errors = _count_piece(number)
            errors |= has_errors
    if errors:
        _find_values()
    return len(numbers) - len(numbers[:most])


@dataclass
class _Piece:
    """What some calls of one session add."""

    live: Snapshot
    caller: str
    experiments: Sequence[Experiment]
    tallies: dict[str, ToolTally] = field(default_factory=dict)
    suggestions: dict[str, LogSuggestion] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._turns = sorted(at for it in self.experiments for at in (it.started_at, it.ended_at) if at)
        self._names = [(it, it.names_of_the_other_arm(self.caller)) for it in self.experiments]

    def read(self, row: Call) -> LoggedCall:
        call = replace(logged_call(row, self.live), served_name=row.tool)
        if call.tokens > EMPTY_TOKENS and call.key != SEARCH:
            call.result = ""
        asked = call.arguments.get("name") if call.key in CALLERS else None if call.key else row.tool
        # An agent that calls a tool by the other arm's name is the price of renaming it.
        is_unknown = row.outcome in (Outcome.UNKNOWN_TOOL, Outcome.INVALID_ARGUMENTS)
        for experiment, names in self._names if is_unknown and isinstance(asked, str) else ():
            is_during = experiment.started_at <= row.started_at < (experiment.ended_at or timezone.now())
            if is_during and asked in names and names[asked] in surface(self.live, row.role).by_key:
                return LoggedCall(call.id, names[asked], False, Outcome.ERROR, {})
        return call

    def sums(self, row: Call, seen: Observation) -> Iterable[tuple[str, Sequence[int]]]:
        if seen.request is None:
            yield self._tally(row, seen), seen.counts
        key = seen.request.tool if seen.request else seen.call.key
        tool = self.live.tools.get(key)
        if not (seen.request or seen.bad_arguments) or tool is None or not self._is_captured(key):
            return
        mask, source = widest_mask(self.live), {"tool_key": key, "upstream": tool.upstream, "role": row.role}
        if seen.request and (text := masked_request(mask, seen.request.text)):
            team = self.live.owners.of_role(row.role)  # Or one team could count the searches of another.
            yield self._suggest(
                row,
                [key, folded(text), *filter(None, [team])],
                request=text,
                wrong_tool=seen.request.wrong_tool,
                **source,
            )
        for bad in seen.bad_arguments:
            [name] = tool.with_own_names({bad.parameter: None})
            if name and tool.takes(name):
                value = showable_value(mask, tool, name, bad.worked)
                yield self._suggest(row, [key, "", name], parameter=name, rule=bad.rule, value=value, **source)

    def _is_captured(self, key: str) -> bool:
        """A search is logged whatever it leads to, but says what the call was about."""
        tool = self.live.tools[key]
        upstreams = (self.live.upstreams[it.upstream] for it in (tool.uses if tool.composite else [tool]))
        return all(it.capture and not it.private_payloads for it in upstreams)

    def _tally(self, row: Call, seen: Observation) -> str:
        day = row.started_at.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        since = max([day, *self._turns[: bisect_right(self._turns, row.started_at)][-1:]])
        parts = {"caller": self.caller, "role": row.role, "release": row.release or 0}
        parts |= {"tool_key": seen.call.key, "instead": seen.instead}
        key = digest([since.timestamp(), *parts.values()])
        if key not in self.tallies:
            self.tallies[key] = ToolTally(key=key, since=since, **parts)
        return key

    def _suggest(self, row: Call, subject: list[str], **fields: Any) -> tuple[str, list[int]]:
        kept = self.suggestions.setdefault(key := digest(subject), LogSuggestion(key=key, **fields))
        kept.last_at = row.started_at
        for name in fields.keys() & {"wrong_tool", "rule", "value"}:
            setattr(kept, name, getattr(kept, name) or fields[name])
        return key, [1]


def _count_piece(number: int) -> tuple[bool, bool]:
    """Returns whether that is all for now, and whether it held a bad argument."""
    session = Session.objects.select_related("agent").filter(pk=number).first()
    if session is None or session.agent is None:
        return True, False
    progress = TallyProgress.objects.filter(pk=number).first() or TallyProgress(session=session)
    experiments = Experiment.objects.filter(Q(ended_at=None) | Q(ended_at__gte=session.started_at - timedelta(days=1)))
    piece = _Piece(live_snapshot(), session.agent.lock, list(experiments.defer("entries")))
    own = session.calls.filter(kind=Call.Kind.CALL, pk__gte=progress.resume_from).exclude(tool_key=READ_RESULT.key)

    rows: dict[int, Call] = {}
    calls, running = [], []
    for row in own.order_by("pk")[:_PIECE].iterator(50):
        rows[row.pk] = Call(role=row.role, release=row.release, started_at=row.started_at)
        if row.is_running:
            running.append(row.pk)
        elif (call := piece.read(row)).key:
            calls.append(call)
    settled = [it for it in rows if not running or it <= running[0]]
    resume_from = settled[-_PROVISIONAL:][0] if settled else progress.resume_from

    taken_back = {key: [-it for it in sums] for key, sums in json.loads(progress.provisional).items()}
    change: _Sums = defaultdict(list, taken_back)
    provisional: _Sums = defaultdict(list)
    for seen in observe(calls):
        for key, sums in piece.sums(rows[seen.call.id], seen):
            for total in (change, provisional) if seen.call.id >= resume_from else (change,):
                total[key] = [a + b for a, b in zip(total[key] or [0] * len(sums), sums, strict=True)]

    is_whole = len(rows) < _PIECE and not running
    with transaction.atomic():
        TallyProgress.objects.bulk_create([TallyProgress(session=session)], ignore_conflicts=True)
        if not TallyProgress.objects.filter(pk=number, turn=progress.turn).update(
            turn=progress.turn + 1,
            call_count=session.call_count if is_whole else None,
            last_at=session.last_at,
            resume_from=resume_from,
            provisional=dumps(provisional),
        ):
            return True, False  # Another process has just read it.
        _write(piece, change)
    is_over = len(rows) < _PIECE or resume_from == next(iter(rows))
    return is_over, any(it.parameter for it in piece.suggestions.values())


def _write(piece: _Piece, change: _Sums) -> None:
    """In the order of the keys, so that two processes cannot wait for each other."""
    sql, changes = Sql(), sorted(change.items())
    for key, sums in changes:
        if len(sums) == len(COUNTS) and any(sums):
            if tally := piece.tallies.get(key):
                sql.queue(_ADD_OR_INSERT, *(getattr(tally, name) for name in _NAMING), *sums)
            else:
                sql.queue(_ADD, *sums, key)
    sql.send()
    for key, sums in changes:
        if len(sums) == 1:
            _write_suggestion(key, sums[0], piece.suggestions.get(key))


def _write_suggestion(key: str, times: int, seen: LogSuggestion | None) -> None:
    row = LogSuggestion.objects.filter(key=key, status=LogSuggestion.Status.OPEN)
    if seen is None:
        row.update(times=F("times") + times)
        return
    LogSuggestion.objects.bulk_create([seen], ignore_conflicts=True)
    evidence = {name: text for name in ("wrong_tool", "rule") if (text := getattr(seen, name))}
    row.update(times=F("times") + times, last_at=seen.last_at, **evidence)
    if seen.value:
        row.filter(value="").update(value=seen.value, role=seen.role)


def _find_values() -> None:
    """Where no agent mended its own call, another call of the same role may show what works."""
    live = live_snapshot()
    lacking = LogSuggestion.objects.filter(status=LogSuggestion.Status.OPEN, value="", times__gte=FEWEST_ERRORS)
    for it in lacking.exclude(parameter="").filter(tool_key__in=list(live.tools)).order_by("-last_at")[:50]:
        tool = live.tools[it.tool_key]
        calls = Call.objects.filter(tool_key=it.tool_key, role=it.role, kind=Call.Kind.CALL, outcome=Outcome.OK)
        for row in calls.filter(started_at__gte=it.last_at - timedelta(days=7)).order_by("-pk")[:_VALUES_TRIED]:
            given = tool.with_own_names(logged_call(row, live).arguments).get(it.parameter)
            if value := showable_value(widest_mask(live), tool, it.parameter, given):
                lacking.filter(pk=it.pk).update(value=value)
                break


def outdated_rows(now: datetime) -> list[QuerySet[Any]]:
    """An open suggestion quotes a payload, so it goes when that does. A decided one keeps only its digest."""
    days = min(filter(None, [settings.KEEP_PAYLOAD_DAYS, settings.KEEP_CALL_DAYS, _KEPT.days]))
    return [
        ToolTally.objects.filter(since__lt=now - _KEPT),
        LogSuggestion.objects.filter(status=LogSuggestion.Status.OPEN, last_at__lt=now - timedelta(days=days)),
    ]

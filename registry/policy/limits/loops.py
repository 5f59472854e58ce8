"""Tells a loop from honest work, by a short trail of what a session did last."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from pydantic import Field, model_validator

from registry.policy.config.fields import AnyCase, Entry, Number
from registry.policy.config.widening import IN_WHOLE
from registry.policy.text.jsontext import Json, searchable

Mode = Literal["off", "observe", "warn", "enforce"]
DEFAULT_AFTER = {"repeat": 5, "error": 4, "runaway": 10, "ping_pong": 6, "reclarify": 3}
COOL_OFF_SECONDS = 60
"""Calls this far apart are polling, not a loop; and an enforced rule lifts after it."""
_TRAIL_LENGTH = 12
_TIME = attrgetter("at")
_FRESH_RESULTS_COUNT_LESS = 10

# Those without IGNORECASE are given lower case, which they search several times as fast.
_PAGING = re.compile(
    r"page|paging|pagination|cursor|offset|skip|after|before|start|since|next|marker|continuation|^from$|(last|max|min)_?id"
)
_PAGING_IN_ADDRESS = re.compile(rf"[?&]\w{{0,20}}({_PAGING.pattern})\w{{0,20}}=[^&]*", re.IGNORECASE)
_POLLING_TOOL = re.compile(r"status|poll|wait|progress")
_STILL_WORKING = re.compile(
    r"(status|state)\W{1,8}(running|pending|queued|waiting|processing|started|in.?progress)"
    r"|still (running|working|pending)|not (ready|finished|done) yet"
)


class LoopRule(Entry):
    mode: Annotated[Mode, AnyCase, IN_WHOLE] = "observe"
    after: Annotated[Annotated[int, Number, Field(ge=2, le=1000)] | None, IN_WHOLE] = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, value: Any) -> Any:
        return {"mode": "off" if value is False else value} if isinstance(value, str | bool) else value


class LoopRules(Entry):
    repeat: Annotated[LoopRule, IN_WHOLE] = LoopRule()
    error: Annotated[LoopRule, IN_WHOLE] = LoopRule()
    runaway: Annotated[LoopRule, IN_WHOLE] = LoopRule()
    ping_pong: Annotated[LoopRule, IN_WHOLE] = LoopRule()
    reclarify: Annotated[LoopRule, IN_WHOLE] = LoopRule()

    def mode(self, rule: str) -> Mode:
        found: LoopRule = getattr(self, rule)
        return found.mode

    def after(self, rule: str) -> int:
        found: LoopRule = getattr(self, rule)
        return found.after or DEFAULT_AFTER[rule]


@dataclass(frozen=True)
class Loop:
    rule: str
    mode: Mode
    message: str


def _mark(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _unpaged(value: Any) -> Any:
    """Paging also hides inside an object, and in the query of an address."""
    if isinstance(value, dict):
        return sorted([(key, _unpaged(inner)) for key, inner in value.items() if not _PAGING.search(key.lower())])
    return _PAGING_IN_ADDRESS.sub("", value) if isinstance(value, str) and value.startswith(("http", "/")) else value


class Step(NamedTuple):
    """A call, reduced to what the rules compare."""

    name: str
    tool: int
    call: int
    query: int
    """The call without its paging arguments."""
    at: int
    is_read: bool
    is_polled: bool

    @classmethod
    def of(cls, name: str, arguments: Json, *, at: float, is_read: bool, polled: bool | None) -> Self:
        whole, unpaged = sorted(arguments.items()), _unpaged(arguments)
        call = zlib.crc32(searchable([name, whole]))
        query = call if unpaged == whole else zlib.crc32(searchable([name, unpaged]))
        is_polled = bool(is_read and _POLLING_TOOL.search(name.lower())) if polled is None else polled
        return cls(name, _mark(name), call, query, int(at), is_read, is_polled)


class Result(NamedTuple):
    exact: int
    gist: int
    """Without the arguments that it echoes: "nothing found for x" is the same news for any x."""
    is_error: bool
    is_waiting: bool

    @classmethod
    def of(cls, text: str, arguments: Json, *, is_error: bool) -> Self:
        gist, short = text, len(text) < 2000
        for value in arguments.values() if short else ():
            if type(value) in (str, int) and value != "":
                gist = re.sub(r"\d+", "", gist) if is_error and type(value) is int else gist.replace(str(value), "")
        is_waiting = short and not is_error and bool(_STILL_WORKING.search(text.lower()))
        exact = _mark(text)
        return cls(exact, _mark(gist) if short else exact, is_error, is_waiting)


class _Mark(NamedTuple):
    tool: int
    call: int
    query: int
    exact: int
    gist: int
    at: int
    is_new: bool
    repeats: int
    errors: int
    stale: int
    """Reads in a row whose other arguments brought no other news."""
    varied: int
    """Calls of the tool in a row with other arguments, paging aside."""

    @property
    def runaway(self) -> int:
        return max(self.stale, self.varied // _FRESH_RESULTS_COUNT_LESS)


def _read(trail: str, step: Step) -> list[_Mark]:
    """Newest first, and only what is recent."""
    return list(map(_parsed, _recent(trail, step)))


def _recent(trail: str, step: Step) -> list[str]:
    texts = trail[2:-2].split("],[") if len(trail) > 2 else []
    if step.at - min(map(_TIME, map(_parsed, texts)), default=step.at) < COOL_OFF_SECONDS:
        return texts
    return [it for it in texts if step.at - _parsed(it).at < COOL_OFF_SECONDS]


@lru_cache(maxsize=4096)
def _parsed(mark: str) -> _Mark:
    """A mark is read at each of the next calls of its session."""
    return _Mark._make(msgspec.json.decode(f"[{mark}]"))


def is_recent(trail: str, step: Step) -> bool:
    """Whether it has anything to compare `step` with. Only its newest mark is read."""
    return len(trail) > 2 and step.at - _parsed(trail[2 : trail.index("]")]).at < COOL_OFF_SECONDS


def _last_without_progress(marks: Sequence[_Mark], step: Step) -> _Mark | None:
    """The same call as `step`, if nothing new has been learned or done since."""
    found = next((mark for mark in marks if mark.call == step.call or mark.is_new), None)
    return found if found and found.call == step.call else None


def is_going_round(trail: str, step: Step, rules: LoopRules) -> bool:
    """Whether `step` would add to a count that a rule acts on. Only then are the agent's other sessions read."""
    if {rules.repeat.mode, rules.error.mode, rules.runaway.mode}.isdisjoint(("warn", "enforce")):
        return False
    return any(_counts(_read(trail, step), step))


def _counts(marks: Sequence[_Mark], step: Step) -> tuple[_Mark | None, _Mark | None, _Mark | None]:
    """The marks whose repeats, errors and stale reads `step` would add to."""
    last = next((mark for mark in marks if mark.tool == step.tool), None)
    return (
        _last_without_progress(marks, step),
        last if last and last.errors else None,
        last if last and last.stale and last is marks[0] else None,
    )


def caught_up(trail: str, others: Sequence[str], step: Step) -> str:
    """The trail with the highest counts that the same loop has in any of these, so that taking turns gains nothing."""
    marks = _read(trail, step)
    theirs = [_counts(_read(other, step), step) for other in others]
    places = [marks.index(mark) if mark else None for mark in _counts(marks, step)]
    for kind, (count, news) in enumerate((("repeats", "exact"), ("errors", "gist"), ("stale", "gist"))):
        if (at := places[kind]) is not None:
            alike = [it for some in theirs if (it := some[kind]) and getattr(it, news) == getattr(marks[at], news)]
            marks[at] = marks[at]._replace(**{count: max(getattr(it, count) for it in (marks[at], *alike))})
    return trail if marks == _read(trail, step) else json.dumps(marks, separators=(",", ":"))


def advance(trail: str, step: Step, result: Result, rules: LoopRules) -> tuple[str, list[Loop]]:
    """The trail with this call on it, and the loops that the call completes or continues."""
    marks = list(map(_parsed, kept := _recent(trail, step)))
    own = [mark for mark in marks if mark.tool == step.tool]
    is_new = not any(mark.call == step.call and mark.exact == result.exact for mark in own)
    is_honest_wait = result.is_waiting or step.is_polled

    same = _last_without_progress(marks, step)
    repeats = same.repeats + 1 if same and same.exact == result.exact and not (is_honest_wait or result.is_error) else 1
    errors = 0
    if result.is_error:
        earlier = next((mark for mark in own if not mark.errors or mark.gist == result.gist), None)
        errors = (earlier.errors if earlier else 0) + 1

    stale = varied = 0
    if marks and marks[0].tool == step.tool and not is_honest_wait:
        last = marks[0]
        stale, varied = last.stale, last.varied
        if last.call != step.call:
            is_stale = step.is_read and not result.is_error and any(mark.gist == result.gist for mark in own)
            stale = stale + 1 if is_stale else 0
            varied = 0 if last.query == step.query else varied + 1

    counts = (repeats, errors, stale, varied)
    mark = _Mark(step.tool, step.call, step.query, result.exact, result.gist, step.at, is_new, *counts)
    text = f"[[{'],['.join([searchable(mark)[1:-1].decode(), *kept[: _TRAIL_LENGTH - 1]])}]]"
    return text, list(_loops(rules, step, repeats=repeats, errors=errors, runaway=mark.runaway))


def refusal(trail: str, step: Step, rules: LoopRules) -> Loop | None:
    """The enforced loop that this call would continue. A call that tries something else is let through."""
    if "enforce" not in (rules.repeat.mode, rules.error.mode, rules.runaway.mode):
        return None
    marks = _read(trail, step)
    same, own = _last_without_progress(marks, step), [mark for mark in marks if mark.tool == step.tool]
    failed = next((mark for mark in own if mark.call == step.call), None)
    errors = own[0].errors if own else 0
    is_retry = failed and failed.errors and failed.gist == own[0].gist
    loops = _loops(
        rules,
        step,
        repeats=same.repeats if same else 0,
        # Other arguments may be the correction, so they get as many tries again.
        errors=errors if is_retry or errors >= 2 * rules.after("error") else 0,
        runaway=marks[0].runaway if own and marks[0] is own[0] else 0,
    )
    return next((loop for loop in loops if loop.mode == "enforce"), None)


def _loops(rules: LoopRules, step: Step, *, repeats: int, errors: int, runaway: int) -> Iterator[Loop]:
    name = step.name
    for rule, count, message in (
        ("repeat", repeats, "{} was called {} times with the same arguments and the same result. Use that result."),
        ("error", errors, "{} failed {} times in the same way. Change the approach, or tell the user."),
        ("runaway", runaway, "{} is being called over and over with little to show."),
    ):
        if count > 1 and count >= rules.after(rule) and rules.mode(rule) != "off":
            yield Loop(rule, rules.mode(rule), message.format(name, count))


@dataclass(frozen=True)
class Handoff:
    sender: str
    receiver: str
    content: str
    """A digest of what was asked: for a clarification, of the parameter alone, since its wording varies."""


def _circling(handoffs: Sequence[Handoff]) -> Sequence[Handoff]:
    """The latest hand-offs, when they go round three or more agents twice or more with nothing new."""
    for length in range(3, len(handoffs) // 2 + 1):
        lap = handoffs[-length:]
        is_closed = all(lap[index - 1].receiver == handoff.sender for index, handoff in enumerate(lap))
        if is_closed and lap == handoffs[-2 * length : -length] and len({it.sender for it in lap}) > 2:
            start = len(handoffs) - length
            while start and handoffs[start - 1] == handoffs[start - 1 + length]:
                start -= 1
            return handoffs[start:]
    return ()


def handoff_loops(since_progress: Sequence[Handoff], clarified: int, parameter: str, rules: LoopRules) -> list[Loop]:
    """`since_progress` ends with the present hand-off; `clarified` counts it too."""
    last, bounces, seen = since_progress[-1], 0, set()
    for index, handoff in enumerate(since_progress):
        returns = index > 0 and handoff.sender == since_progress[index - 1].receiver
        between_the_two = {handoff.sender, handoff.receiver} == {last.sender, last.receiver}
        # A pair whose every message is new is working; the two that open an exchange are always new.
        bounces = bounces + 1 if returns and between_the_two and (handoff in seen or bounces < 2) else 1
        seen.add(handoff)
    bounced = f"{last.sender} and {last.receiver} have passed the same work back and forth {bounces} times."
    if bounces < rules.after("ping_pong") and (circled := _circling(since_progress)):
        bounces, names = len(circled), ", ".join(dict.fromkeys(handoff.sender for handoff in circled))
        bounced = f"{names} have passed the same work round in a circle, in {bounces} hand-offs."
    found = [
        ("ping_pong", bounces >= rules.after("ping_pong"), bounced),
        ("reclarify", clarified > rules.after("reclarify"), f"{parameter} has been asked about {clarified} times."),
    ]
    return [Loop(rule, rules.mode(rule), message) for rule, met, message in found if met and rules.mode(rule) != "off"]

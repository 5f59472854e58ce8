"""One pass over a session's calls, in time that grows with their number and memory that grows with the signs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from registry.policy.findings.caller import CallerLookUps
from registry.policy.findings.flows.detector import NPlusOne
from registry.policy.findings.mistakes import Confusions, argument_error
from registry.policy.findings.scans import FanOuts, PageWalks
from registry.policy.findings.sizes import OversizedResults, cut_silently
from registry.policy.findings.types import SIGNS_NEEDED, Detector, Kind, LoggedCall, Sign


@dataclass(frozen=True)
class Reading:
    signs: list[Sign]
    resume_from: int
    """The call at which to start when more have come. No sign spans it, and none before it can change."""


def read_calls(
    calls: Iterable[LoggedCall], *, caller: Collection[str] = (), unsettled: Collection[int] = ()
) -> Reading:
    """`unsettled` are calls that are still running. It is looked at last, so it may fill while `calls` is read."""
    detectors: list[Detector] = [
        NPlusOne(),
        PageWalks(),
        FanOuts(),
        CallerLookUps(caller),
        Confusions(),
        OversizedResults(),
    ]
    signs: list[Sign] = []
    last = 0
    for call in calls:
        last = call.id
        for detector in detectors:
            detector.see(call)
        signs += filter(None, (check(call) for check in (argument_error, cut_silently)))
    resume_from = min([last + 1, *unsettled, *filter(None, (detector.open_from() for detector in detectors))])
    signs += (sign for detector in detectors for sign in detector.signs())

    for sign in sorted(signs, key=lambda sign: -max(sign.calls)):
        if max(sign.calls) >= resume_from:
            resume_from = min(resume_from, *sign.calls)
    flows = {call: sign.calls[0] for sign in signs if sign.kind == Kind.N_PLUS_ONE for call in sign.calls[1:]}
    return Reading([sign for sign in signs if not _is_part_of(sign, flows)], resume_from)


def _is_part_of(sign: Sign, flows: dict[int, int]) -> bool:
    """A call for each row is not also a call for each value, and one for each person is no look-up of the caller."""
    if sign.kind == Kind.UNKNOWN_CALLER:
        return flows.get(sign.calls[0]) == sign.calls[1]
    return sign.facts.get("how") == "values" and sign.calls[0] in flows


def is_proven(kind: Kind, marks: Collection[str]) -> bool:
    """A mark may have several parts, and each of them must vary."""
    parts = zip(*(mark.split(" ") for mark in marks), strict=True)
    return min(map(len, map(set, parts)), default=0) >= SIGNS_NEEDED.get(kind, 1)

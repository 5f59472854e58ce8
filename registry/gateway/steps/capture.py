"""Whether the log keeps a call's payloads. Each upstream whose answers its result may hold has a say."""

from typing import NamedTuple

from registry.gateway.attempt import Attempt
from registry.models import Call
from registry.policy.config.sections import BUILT_IN
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.trials import reached_by
from registry.policy.results.reading_on import READ_RESULT
from registry.policy.tools.tool import Tool
from registry.services.sessions.kept_results import is_unlogged

NOT_CAPTURED = '{"toolweir/notLogged":"Payloads are not logged for this upstream."}'
PRIVATE = '{"toolweir/notLogged":"Only the person that it acted for can read the payloads of this call."}'
_DRY_RUN = Call.Kind.DRY_RUN


class Reach(NamedTuple):
    """What the upstreams say that a tool reaches: itself, or through an expansion, a script or a dry run."""

    captures: bool = True
    is_private: bool = False
    sources: str = ""
    """Their names, if that is not only its own. An agent's script has none: it is no upstream's to read."""


def reach_of(attempt: Attempt) -> Reach:
    if attempt.served is None:
        return Reach()
    snapshot, key = attempt.live.snapshot, (attempt.served.tool, attempt.kind == _DRY_RUN)
    if attempt.wanted:  # Its tool is made for the one call.
        return _reach(snapshot, *key)
    kept: dict[tuple[Tool, bool], Reach] = snapshot.memo.setdefault("reach", {})
    return kept.get(key) or kept.setdefault(key, _reach(snapshot, *key))


def _reach(snapshot: Snapshot, tool: Tool, is_dry_run: bool) -> Reach:
    reached = reached_by(snapshot, tool, dry_runs=is_dry_run)
    upstreams = [snapshot.upstreams[it.upstream] for it in reached if it.upstream in snapshot.upstreams]
    names = {it.upstream for it in reached if not it.composite}
    is_alone = len(reached) < 2 or tool.upstream == BUILT_IN or names == {tool.upstream}
    return Reach(
        captures=all(it.capture for it in upstreams),
        is_private=any(it.private_payloads for it in upstreams),
        sources="" if is_alone else ",".join(sorted(names)),
    )


def is_captured(attempt: Attempt) -> bool:
    if attempt.served and attempt.served.tool is READ_RESULT:
        return not is_unlogged(attempt.arguments.get("id"))
    reach = reach_of(attempt)
    return reach.captures and not (reach.is_private or attempt.follows_private)


def is_private(attempt: Attempt) -> bool:
    """Such a call is logged as one that is not captured, and its payloads are kept apart."""
    return attempt.follows_private or reach_of(attempt).is_private


def left_out(attempt: Attempt) -> str:
    """What stands in the log for arguments that are not captured."""
    return PRIVATE if is_private(attempt) else NOT_CAPTURED

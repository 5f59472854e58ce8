"""The step that judges what is in a call. It refuses here, and leaves holding a call to the gate."""

from functools import partial

from registry.calllog.exposures import read_set_off
from registry.calllog.sql import Sql
from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.outbound import sized
from registry.gateway.runtime.database import Database
from registry.models import Outcome
from registry.policy.rules.judging import Coverage, Verdict
from registry.policy.rules.rulings import coverages, ruling_on, waiting_rules
from registry.policy.rules.sequences import SetOff, Watch
from registry.policy.tools.orders import Order
from registry.policy.tools.served import ServedTool


async def check_rules(database: Database, attempt: Attempt, served: ServedTool, order: Order) -> None:
    attempt.judgement = attempt.watch = None
    snapshot, caller = attempt.live.snapshot, attempt.caller
    if not snapshot.rules:
        return
    covering = coverages(snapshot, served, order, caller.role)
    for_reviewer = not (attempt.is_the_agents_own or attempt.parent)
    set_off = await _watch(attempt, served, order, covering, database) if snapshot.sequences.longest else {}
    is_guarded = snapshot.rulebook.placeholder_guard(caller.role, served.tool)
    called, answering = covering
    if not (called.rules or answering.rules or is_guarded):
        return
    rule = partial(
        ruling_on, snapshot, served, order, caller, set_off, is_inner=bool(attempt.parent), for_reviewer=for_reviewer
    )
    is_slow = is_guarded or called.parses or answering.parses
    ruling = await sized({"arguments": order.previewed or order.arguments}, rule) if is_slow else rule()
    attempt.judgement = ruling.judgement
    if denial := ruling.judgement.denial:
        raise _denied(served, denial, "Do not look for a way around it: keep to what is allowed, or tell the user.")
    if ruling.refusing:
        raise _denied(served, ruling.refusing, "It needs a person's approval, which only a direct call can ask for.")


async def _watch(
    attempt: Attempt, served: ServedTool, order: Order, covering: tuple[Coverage, Coverage], database: Database
) -> SetOff:
    """Only a call that a rule with `after` covers reads the marks, and only one that it names leaves any."""
    caller, sequences, waiting = attempt.caller, attempt.live.snapshot.sequences, waiting_rules(*covering)
    # The agent never sees a reviewer's dry run.
    tools = dict.fromkeys([served.tool, order.tool]) if attempt.is_the_agents_own or attempt.parent else {}
    matched = tuple((pattern, tool.key) for tool in tools for pattern in sequences.matched_by(caller.role, tool))
    set_off = await database.read(lambda: read_set_off(Sql(), caller.holder, waiting)) if waiting else {}
    unmet = {name: rule for name, rule in waiting.items() if name not in set_off}
    attempt.watch = Watch(caller.holder, matched, unmet) if matched or unmet else None
    return set_off


def _denied(served: ServedTool, verdict: Verdict, advice: str) -> Refusal:
    message = f"{served.tool.name} was not run: the rule {verdict.rule} refuses it. {verdict} {advice}"
    return Refusal(Outcome.DENIED, message, rule=verdict.rule)

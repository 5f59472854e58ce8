"""What rules and gates together say of an order."""

from dataclasses import dataclass, replace

from registry.policy.approvals.gates import Gate
from registry.policy.config.snapshot import Snapshot
from registry.policy.masks.mask import placeholder_in
from registry.policy.rules.entry import RulePolicy
from registry.policy.rules.judging import UNCOVERED, Coverage, Judgement, Result, Verdict
from registry.policy.rules.sequences import SetOff
from registry.policy.tools.orders import Order, Sender
from registry.policy.tools.served import ServedTool


@dataclass(frozen=True)
class Ruling:
    judgement: Judgement
    refusing: Verdict | None
    """A denial, or a hold for which nobody can be asked."""


def coverages(snapshot: Snapshot, served: ServedTool, order: Order, role: str) -> tuple[Coverage, Coverage]:
    """A dry run is judged as the call that it previews, and also as a call to the tool that answers it."""
    return served.rules, UNCOVERED if order.tool is served.tool else snapshot.rulebook.covering(role, order.tool)


def waiting_rules(*covering: Coverage) -> dict[str, RulePolicy]:
    """Those that apply only after other calls."""
    return {it.name: it.policy for coverage in covering for it in coverage.rules if it.policy.after}


def ruling_on(
    snapshot: Snapshot,
    served: ServedTool,
    order: Order,
    sender: Sender,
    set_off: SetOff,
    *,
    is_inner: bool = False,
    for_reviewer: bool = False,
) -> Ruling:
    called, answering = coverages(snapshot, served, order, sender.role)
    arguments = order.arguments if order.previewed is None else order.previewed
    judgement = _explained(snapshot, called.judge(arguments, sender, set_off), set_off)
    holds = judgement.holds if is_inner else ()
    if answering:
        own = _explained(snapshot, answering.judge(order.arguments, sender, set_off), set_off)
        # A reviewer's dry run is shown to the reviewer alone.
        judgement, holds = judgement.together_with(own), () if for_reviewer else own.holds
    guard = snapshot.rulebook.placeholder_guard(sender.role, served.tool)
    if guard and not judgement.denial and (mark := placeholder_in(arguments)):
        why = f"Its arguments hold {mark}, which would be stored in place of the real value."
        refusal = Verdict(guard, Result.DENIED, why, "Change only the parts that are not masked.")
        judgement = judgement.together_with(Judgement((refusal,)))
    return Ruling(judgement, judgement.denial or (holds[0] if holds else None))


def _explained(snapshot: Snapshot, judgement: Judgement, set_off: SetOff) -> Judgement:
    def with_cause(verdict: Verdict) -> Verdict:
        if not (marks := set_off.get(verdict.rule)):
            return verdict
        keys = dict.fromkeys(mark.tool_key for mark in marks)
        names = ", ".join(snapshot.tools[key].name if key in snapshot.tools else key for key in keys)
        why = verdict.why and f"It was set off by earlier calls to {names}. {verdict.why}"
        return replace(verdict, why=why, set_off_by=tuple(dict.fromkeys(mark.call_id for mark in marks)))

    return Judgement(tuple(map(with_cause, judgement.verdicts))) if set_off else judgement


def reason_to_hold(order: Order, judgement: Judgement | None, role: str | None) -> tuple[Gate, str] | None:
    """One approval answers for the tool's gate and for every rule, and is asked of those whom the gate names.

    With no role, every gate counts.
    """
    if order.is_dry_run:
        return None
    gate = order.tool.gate
    causes = [f"The rule {it.rule} holds it. {it}" for it in judgement.holds] if judgement else []
    if gate and gate.covers(role):
        causes[:0] = filter(None, [gate.reason_to_hold(order.arguments)])
    return (gate or Gate(), " ".join(causes)) if causes else None

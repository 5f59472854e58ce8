"""How a policy would answer a call, by the functions that the gateway's own steps use, and with nothing sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from registry.policy.config.snapshot import Snapshot
from registry.policy.rules.judging import Result, Verdict
from registry.policy.rules.rulings import coverages, reason_to_hold, ruling_on, waiting_rules
from registry.policy.rules.sequences import Holder, Mark, set_off_by
from registry.policy.tools.orders import Order, Unsendable, check_arguments, order_for, unfit_for_inner_calls
from registry.policy.tools.served import ServedTool


@dataclass(frozen=True, eq=False)
class Described:
    """A caller that is described, and not signed in."""

    role: str
    scenes: tuple[str, ...] = ()
    name: str = ""
    holder: Holder = field(default_factory=lambda: Holder(""))
    fields: Mapping[str, str | None] = field(default_factory=dict)
    accounts: Mapping[str, str] = field(default_factory=dict)
    """Who its person is, by upstream."""

    def identity(self, field: str, upstream: str = "") -> str | None:
        known = {"role": self.role, "identity": self.accounts.get(upstream)}
        return self.fields.get(field) or known.get(field)


@dataclass(frozen=True)
class Prediction:
    outcome: str
    """ok, denied, confirm, hidden, invalid_arguments or blocked."""
    reason: str = ""
    rules: tuple[str, ...] = ()
    order: Order | None = None
    observed: Verdict | None = None
    """A rule that only observes, and would be stricter than this."""


HIDDEN = Prediction("hidden", "The role is not served this tool.")


def predict(
    snapshot: Snapshot,
    served: ServedTool | None,
    arguments: Any,
    caller: Described,
    *,
    suspended: frozenset[str] = frozenset(),
    marks: Sequence[Mark] = (),
    now: float = 0,
    is_inner: bool = False,
    checks_arguments: bool = True,
) -> Prediction:
    """`marks` are of its earlier calls. Blocks, budgets and loop rules depend on the moment, and are left out."""
    if served is None:
        return HIDDEN
    if is_inner and (cause := unfit_for_inner_calls(served.tool, caller.role)):
        return Prediction("blocked", f"It {cause}, so a script or an expansion cannot call it.")
    if snapshot.roles[caller.role].require_run and not caller.holder.trees:
        return Prediction("blocked", "The role may call tools only inside a run.")
    arguments = served.tool.with_own_names(arguments)
    try:
        if checks_arguments:
            check_arguments(served, arguments)
        order = order_for(snapshot, suspended, served.tool, arguments, caller)
    except Unsendable as refusal:
        return Prediction(refusal.outcome, " ".join(str(refusal).split()))
    set_off = set_off_by(marks, waiting_rules(*coverages(snapshot, served, order, caller.role)), now) if marks else {}
    ruling = ruling_on(snapshot, served, order, caller, set_off, is_inner=is_inner)
    if refusing := ruling.refusing:
        return Prediction("denied", f"The rule {refusing.rule} refuses it. {refusing}", (refusing.rule,))
    judgement = ruling.judgement
    observed = next((it for it in judgement.verdicts if it.result is Result.WOULD_DENY), None)
    if hold := reason_to_hold(order, judgement, caller.role):
        return Prediction("confirm", hold[1], tuple(it.rule for it in judgement.holds), order, observed)
    if not (observed or order.is_dry_run):
        observed = next((it for it in judgement.verdicts if it.result is Result.WOULD_HOLD), None)
    return Prediction("ok", order=order, observed=observed)

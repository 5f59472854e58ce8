"""The steps around a mask: choosing it, and filtering the result."""

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.outbound import sized
from registry.models import Outcome
from registry.policy.masks import fields
from registry.policy.masks.mask import CannotMask
from registry.policy.masks.rules import NO_MASKS, masks_of
from registry.policy.results.completeness import more_follows
from registry.policy.results.rows import data_of
from registry.policy.rules.judging import Result
from registry.policy.text.jsontext import Json
from registry.policy.tools.orders import Order
from registry.policy.tools.served import ServedTool


def choose_masks(attempt: Attempt, served: ServedTool, order: Order) -> None:
    """An inner call also takes the outer call's, since its result becomes part of that one's."""
    attempt.masks = NO_MASKS
    rules = (*served.rules.masks, *(attempt.rules_for(order.tool).masks if order.tool is not served.tool else ()))
    if rules and attempt.judgement:
        waiting = {it.rule for it in attempt.judgement.verdicts if it.result is Result.NOT_SET_OFF}
        attempt.root.hidden.waiting.update(rule.name for rule in rules if rule.is_enforced and rule.name in waiting)
        rules = tuple(rule for rule in rules if rule.name not in waiting)
    if rules := rules + (attempt.parent.masks.rules if attempt.parent else ()):
        attempt.masks = masks_of(rules)


async def filter_result(attempt: Attempt, order: Order, sent: Json) -> Json:
    try:
        result = await attempt.outbound.result(sent)
    except CannotMask as error:
        rule = attempt.masks.names[0]
        raise Refusal(
            Outcome.DENIED,
            f"{order.tool.name} ran, but its answer is withheld: the rule {rule} must mask it, and {error}. "
            "Ask for less at a time, or tell the user.",
            rule=rule,
        ) from None
    if fields.KIND in attempt.hidden.kinds and await sized(sent, lambda: _lost_its_next_page(order, sent, result)):
        attempt.gaps.add("The upstream has more than it sent, and a rule drops the field that leads to it.")
    if attempt.parent:
        attempt.parent.hidden.kinds |= attempt.hidden.kinds
    return result


def _lost_its_next_page(order: Order, sent: Json, result: Json) -> bool:
    before, after = (more_follows(it, data_of(it), order.arguments) for it in (sent, result))
    return bool(before and not after)

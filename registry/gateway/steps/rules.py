"""The step that judges what is in a call. It refuses here, and leaves holding a call to the gate."""

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.outbound import sized
from registry.gateway.steps.screening import Order
from registry.models import Outcome
from registry.policy.rules.judging import Coverage, Judgement, Verdict
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import ServedTool


async def check_rules(attempt: Attempt, served: ServedTool, order: Order) -> None:
    """A dry run is judged as the call that it previews, and also as a call to the tool that answers it."""
    attempt.judgement = None
    if served.rules:
        attempt.judgement = await _judge(
            attempt, served.rules, order.arguments if order.previewed is None else order.previewed
        )
    holds = attempt.judgement.holds if attempt.judgement and attempt.parent else ()
    if order.tool is not served.tool and (rules := attempt.rules_for(order.tool)):
        own = await _judge(attempt, rules, order.arguments)
        attempt.judgement = attempt.judgement.together_with(own) if attempt.judgement else own
        # A reviewer's dry run is shown to the reviewer alone.
        holds = own.holds if attempt.is_the_agents_own or attempt.parent else ()
    if attempt.judgement and (denial := attempt.judgement.denial):
        raise _denied(served, denial, "Do not look for a way around it: keep to what is allowed, or tell the user.")
    if holds:
        raise _denied(served, holds[0], "It needs a person's approval, which only a direct call can ask for.")


async def _judge(attempt: Attempt, rules: Coverage, arguments: Json) -> Judgement:
    if rules.parses:
        return await sized({"arguments": arguments}, lambda: rules.judge(arguments, attempt.caller))
    return rules.judge(arguments, attempt.caller)


def _denied(served: ServedTool, verdict: Verdict, advice: str) -> Refusal:
    message = f"{served.tool.name} was not run: the rule {verdict.rule} refuses it. {verdict} {advice}"
    return Refusal(Outcome.DENIED, message, rule=verdict.rule)

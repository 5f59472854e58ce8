"""Budgets, limits and loop rules as people read them."""

from decimal import Decimal

from registry.policy.config.sections import SECTIONS
from registry.policy.limits.budgets import MONEY_UNITS, Amounts, Budget, RunLimits, as_shared, each
from registry.policy.limits.loops import LoopRules
from registry.policy.teams.entry import TEAMS
from registry.policy.text.jsontext import Json

LOOP_RULES = {
    "repeat": "Same call, same result",
    "error": "Same error",
    "runaway": "Runaway",
    "ping_pong": "Hand-offs going round",
    "reclarify": "Asking again",
}
_VERBS = {"observe": "observe", "warn": "warn the agent", "enforce": "enforce"}


def figure(dimension: str, amount: int) -> str:
    if dimension != "cost":
        return f"{amount:,}"
    whole, _, fraction = f"{Decimal(amount) / MONEY_UNITS:,.9f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def least_grant(dimension: str, needed: int) -> str:
    """Money is counted in billionths, and nobody wants to read that they must grant 0.050000001."""
    is_just_over = dimension == "cost" and needed % 10 == 1
    return f"more than {figure(dimension, needed - 1)}" if is_just_over else f"at least {figure(dimension, needed)}"


def unit(dimension: str) -> str:
    return {"cost": "in cost", "depth": "levels deep", "handoffs": "hand-offs"}.get(
        dimension, dimension.replace("_", " ")
    )


def amounts_text(amounts: Amounts) -> str:
    return ", ".join(f"{figure(name, amount)} {unit(name)}" for name, amount in amounts.items())


def budgets_of(section: str, budgets: Budget | tuple[Budget, ...] | None) -> tuple[Budget, ...]:
    return as_shared(budgets) if section == TEAMS else each(budgets)


def budget_text(budget: Budget) -> str:
    whose = "shared" if budget.shared else "for each agent"
    return f"{amounts_text(budget.amounts)} per {budget.per}, {whose}; warns at {budget.warn_at * 100:g}%"


def rule_text(rules: LoopRules, rule: str) -> str:
    return "off" if (mode := rules.mode(rule)) == "off" else f"{_VERBS[mode]} after {rules.after(rule)}"


def entry_title(section: str, key: str) -> str:
    return f"{'run profile' if section == 'profiles' else section.removesuffix('s')} {key}"


def in_words(section: str, body: Json | None) -> Json | None:
    """The entry with a sentence in place of each budget, set of limits and loop rule, for showing a change."""
    if not body or not body.keys() & {"budget", "limits", "ceilings", "loops"} or section not in SECTIONS:
        return body
    entry, worded = SECTIONS[section].model_validate(body), {}
    for name, stored in body.items():
        value = getattr(entry, name)
        if name == "budget":
            worded[name] = "\n".join(map(budget_text, budgets_of(section, value)))
        elif isinstance(value, RunLimits):
            worded[name] = amounts_text(value.amounts)
        elif isinstance(value, LoopRules):
            named = stored if section == "roles" else LOOP_RULES
            worded |= {f"loops.{rule}": rule_text(value, rule) for rule in named}
        else:
            worded[name] = stored
    return worded

"""Rules as people read them, in lists and in a review."""

from registry.policy.rules.entry import Requirement, RulePolicy
from registry.policy.rules.requirements import in_words
from registry.policy.text.jsontext import Json, dumps


def in_full(requirement: Requirement) -> str:
    """Two conditions that differ never read the same."""
    dialect = f" ({requirement.dialect})" if requirement.dialect else ""
    functions = f", and may also call {', '.join(requirement.functions)}" if requirement.functions else ""
    return f"{in_words(requirement, most=1000)}{dialect}{functions}"


def for_review(body: Json | None) -> Json | None:
    if not body or "require" not in body:
        return body
    return {**body, "require": [in_full(it) for it in RulePolicy.model_validate(body).require]}


def summary(rule: RulePolicy) -> list[str]:
    """A sentence for each thing that it does."""
    acts = "Refuses" if rule.action == "deny" else "Holds"
    found = [f"Applies after a call to {' and to '.join(rule.after)}."] if rule.after else []
    if rule.acts_on_every_call:
        found.append(f"{acts} every call.")
    if rule.require:
        found.append(f"{acts} a call unless {', and '.join(map(in_words, rule.require))}.")
    if rule.set:
        found.append(f"Sets {', '.join(f'{name} to {dumps(value)}' for name, value in rule.set.items())}.")
    if rule.refuse_secrets:
        found.append(f"{acts} a call whose arguments hold a secret.")
    if rule.mask or rule.patterns:
        found.append(f"Masks {', '.join([*rule.mask, *rule.patterns])} in results.")
    if rule.drop:
        found.append(f"Drops {', '.join(rule.drop)} from results.")
    return found

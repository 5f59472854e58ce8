"""The ways in which one snapshot holds agents less tightly than another."""

from collections.abc import Iterator, Sequence
from typing import get_args

from registry.policy.config.entries import RolePolicy, ScenePolicy
from registry.policy.config.snapshot import Snapshot
from registry.policy.limits.budgets import Amounts, Budget, Period
from registry.policy.limits.loops import LoopRules
from registry.policy.limits.metering import budget_name, budgets_in
from registry.policy.limits.wording import entry_title, figure, rule_text, unit
from registry.policy.runs.profiles import CLARIFY, ActionPolicy, ProfilePolicy

_PERIODS = get_args(Period)


def loosenings(before: Snapshot, after: Snapshot) -> list[str]:
    found = [*_of_budgets(before, after), *_of_tools(before, after), *_of_actions(before, after)]
    for name, role in after.roles.items():
        if name in before.roles:
            found += _of_role(name, before, after)
            found += _of_ceilings(f"role {name}", before.roles[name], role)
    for name, scene in after.scenes.items():
        found += _of_ceilings(f"scene {name}", before.scenes.get(name, scene), scene)
    for name, profile in after.profiles.items():
        found += _of_profile(f"run profile {name}", before.profiles.get(name, profile), profile)
    return list(dict.fromkeys(found))


def _of_budgets(before: Snapshot, after: Snapshot) -> Iterator[str]:
    kept = budgets_in(after)
    for (section, key), budgets in budgets_in(before).items():
        # A role or a tool that goes takes its calls with it. An agent's key outlives its entry.
        if section != "agents" and key not in getattr(after, section):
            continue
        now = kept.get((section, key), ())
        for was in budgets:
            lost = {name: limit for name, limit in was.amounts.items() if not _still_holds(was, name, now)}
            same = next((it.amounts for it in now if (it.per, it.shared) == (was.per, was.shared)), {})
            yield from _raised(f"The {budget_name(was)} of {entry_title(section, key)}", lost, same)


def _still_holds(was: Budget, dimension: str, budgets: Sequence[Budget]) -> bool:
    """Windows nest, so the same limit over a longer period, or shared, is at least as tight."""
    limit = was.amounts[dimension]
    return any(
        it.amounts.get(dimension, limit + 1) <= limit
        and _PERIODS.index(it.per) >= _PERIODS.index(was.per)
        and it.shared >= was.shared
        for it in budgets
    )


def _raised(subject: str, was: Amounts, now: Amounts) -> Iterator[str]:
    for name, limit in was.items():
        if name not in now:
            yield f"{subject} loses its limit of {figure(name, limit)} {unit(name)}."
        elif now[name] > limit:
            yield f"{subject} rises from {figure(name, limit)} to {figure(name, now[name])} {unit(name)}."


def _of_tools(before: Snapshot, after: Snapshot) -> Iterator[str]:
    """A tool can slip a limit by being counted differently."""
    roles = after.roles.values()
    rules = [*(role.loops for role in roles), *(it.loops for it in after.profiles.values() if it.loops)]
    enforces = any(it.mode(rule) == "enforce" for it in rules for rule in ("repeat", "runaway"))
    limits = [budget for budgets in budgets_in(after).values() for budget in budgets]
    limited = {name for it in limits for name in it.amounts} | {
        name for it in after.profiles.values() for name in (*it.limits.amounts, *it.ceilings.amounts)
    }
    for key, now in after.tools.items():
        if (was := before.tools.get(key, now)) is now:
            continue
        if (now.policy.cost or 0) < (was.policy.cost or 0):
            yield f"A call of {now.name} counts as costing {now.policy.cost or 0}, down from {was.policy.cost:f}."
        if enforces and now.policy.polled and not was.policy.polled:
            yield f"Repeated calls of {now.name} no longer count as a loop."
        if "external_calls" in limited and was.is_external and not now.is_external:
            yield f"Calls of {now.name} no longer count as external."
        if "writes" in limited and was.effect != "read" and now.effect == "read":
            yield f"Calls of {now.name} no longer count as writes."


def _of_role(name: str, before: Snapshot, after: Snapshot) -> Iterator[str]:
    was, now = before.roles[name], after.roles[name]
    yield from _of_loops(f"Role {name}", was.loops, now.loops)
    if was.require_run and not now.require_run:
        yield f"Role {name} may now call tools outside a run."
    if now.run_tools and not was.run_tools:
        yield f"Role {name} gains the built-in tools for runs."
    bound = before.profiles.get(was.run_profile or "")
    if bound and was.run_profile != now.run_profile:
        yield from _of_profile(f"role {name}'s runs", bound, after.profiles.get(now.run_profile or "", ProfilePolicy()))
    # A profile's own loop rules speak instead of the role's, so a lenient one is a way around them.
    for key, profile in after.profiles.items():
        if now.run_profile in (None, key):
            earlier = bound or before.profiles.get(key)
            if (own := earlier and earlier.loops) or profile.loops:
                subject = f"Role {name}, in runs with the profile {key},"
                yield from _of_loops(subject, own or was.loops, profile.loops or now.loops)
    if bound and bound.loops and not now.run_profile:
        yield from _of_loops(f"Role {name}, in runs,", bound.loops, now.loops)


def _of_loops(subject: str, was: LoopRules, now: LoopRules) -> Iterator[str]:
    for rule in LoopRules.model_fields:
        if was.mode(rule) == "enforce" and (now.mode(rule) != "enforce" or now.after(rule) > was.after(rule)):
            yield f"{subject} eases the loop rule {rule} from “{rule_text(was, rule)}” to “{rule_text(now, rule)}”."


def _of_ceilings(title: str, was: RolePolicy | ScenePolicy, now: RolePolicy | ScenePolicy) -> Iterator[str]:
    def ceilings(entry: RolePolicy | ScenePolicy) -> Amounts:
        return {name: most for name, most in (("tools", entry.max_tools), ("tokens", entry.max_tokens)) if most}

    return _raised(f"The ceiling on the list of {title}", ceilings(was), ceilings(now))


def _of_profile(title: str, was: ProfilePolicy, now: ProfilePolicy) -> Iterator[str]:
    yield from _raised(f"The ceiling of {title}", was.ceilings.amounts, now.ceilings.amounts)
    yield from _raised(f"The default of {title}", was.limits.amounts, {**now.ceilings.amounts, **now.limits.amounts})
    if was.checkpoint_every and (now.checkpoint_every or was.checkpoint_every + 1) > was.checkpoint_every:
        yield f"A checkpoint every {was.checkpoint_every:,} steps is no longer required of {title}."


def _of_actions(before: Snapshot, after: Snapshot) -> Iterator[str]:
    for name, was in before.actions.items():
        # Without its entry an action is refused, but for the built-in one.
        now = after.actions.get(name, ActionPolicy() if name == CLARIFY else was)
        if was.validator and was.validator != now.validator:
            yield f"The hand-off {name} {'is checked by a different' if now.validator else 'loses its'} validator."
        if was.params and was.params != now.params:
            yield f"The hand-off {name} {'has a different' if now.params else 'loses its'} schema."

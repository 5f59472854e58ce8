"""The ways in which a change holds agents less tightly. The fields that name these judges call them."""

from collections.abc import Iterator, Sequence
from typing import get_args

from registry.policy.config.snapshot import Snapshot
from registry.policy.config.widening import Edit
from registry.policy.limits.budgets import Amounts, Budget, Period
from registry.policy.limits.loops import LoopRules
from registry.policy.limits.metering import budget_name, budgets_in
from registry.policy.limits.wording import budgets_of, entry_title, figure, rule_text, unit
from registry.policy.runs.profiles import CLARIFY, ActionPolicy, ProfilePolicy
from registry.policy.tools.widenings import sides

_PERIODS = get_args(Period)


def of_budgets(edit: Edit) -> Iterator[str]:
    now = budgets_of(edit.section, edit.now)
    for was in budgets_of(edit.section, edit.was):
        lost = {name: limit for name, limit in was.amounts.items() if not _still_holds(was, name, now)}
        same = next((it.amounts for it in now if (it.per, it.shared) == (was.per, was.shared)), {})
        yield from _raised(f"The {budget_name(was)} of {entry_title(edit.section, edit.key)}", lost, same)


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


def of_cost(edit: Edit) -> Iterator[str]:
    if (edit.now or 0) < (edit.was or 0):
        yield f"A call of {edit.name} counts as costing {edit.now or 0}, down from {edit.was:f}."


def of_polled(edit: Edit) -> Iterator[str]:
    if edit.now and not edit.was:
        after = edit.diff.after
        rules = [it.loops for it in after.roles.values()] + [it.loops for it in after.profiles.values() if it.loops]
        if any(it.mode(rule) == "enforce" for it in rules for rule in ("repeat", "runaway")):
            yield f"Repeated calls of {edit.name} no longer count as a loop."


def of_open_world(edit: Edit) -> Iterator[str]:
    was, now = sides(edit)
    if was.is_external and not now.is_external and "external_calls" in _limited(edit.diff.after):
        yield f"Calls of {now.name} no longer count as external."


def of_effect(edit: Edit) -> Iterator[str]:
    """A read slips limits on writes; it is also retried, and clients run it without asking."""
    was, now = sides(edit)
    matters = edit.key in edit.diff.kept_keys or "writes" in _limited(edit.diff.after)
    if was.effect != "read" and now.effect == "read" and matters:
        yield f"Calls of {now.name} no longer count as writes."


def _limited(snapshot: Snapshot) -> set[str]:
    """The dimensions that any budget or profile limits."""
    if "limited" not in snapshot.memo:
        budgets = [budget for budgets in budgets_in(snapshot).values() for budget in budgets]
        of_runs = [limits for it in snapshot.profiles.values() for limits in (it.limits, it.ceilings)]
        snapshot.memo["limited"] = {name for it in (*budgets, *of_runs) for name in it.amounts}
    found: set[str] = snapshot.memo["limited"]
    return found


def of_list_ceiling(edit: Edit) -> Iterator[str]:
    counted = edit.path[-1].removeprefix("max_")
    was, now = ({counted: most} if most else {} for most in (edit.was, edit.now))
    return _raised(f"The ceiling on the list of {entry_title(edit.section, edit.key)}", was, now)


def of_bound_profile(edit: Edit) -> Iterator[str]:
    if edit.was != edit.now and (bound := edit.diff.before.profiles.get(edit.was)):
        yield from _of_profile(
            f"role {edit.key}'s runs", bound, edit.diff.after.profiles.get(edit.now, ProfilePolicy())
        )


def of_role_loops(edit: Edit) -> Iterator[str]:
    return _of_role_loops(edit.key, edit.diff.before, edit.diff.after)


def of_profile_loops(edit: Edit) -> Iterator[str]:
    for name in edit.diff.after.roles:
        if name in edit.diff.before.roles:
            yield from _of_role_loops(name, edit.diff.before, edit.diff.after)


def _of_role_loops(name: str, before: Snapshot, after: Snapshot) -> Iterator[str]:
    was, now = before.roles[name], after.roles[name]
    yield from _of_loops(f"Role {name}", was.loops, now.loops)
    bound = before.profiles.get(was.run_profile or "")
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


def of_profile(edit: Edit) -> Iterator[str]:
    return _of_profile(
        f"run profile {edit.key}", edit.diff.before.profiles[edit.key], edit.diff.after.profiles[edit.key]
    )


def _of_profile(title: str, was: ProfilePolicy, now: ProfilePolicy) -> Iterator[str]:
    yield from _raised(f"The ceiling of {title}", was.ceilings.amounts, now.ceilings.amounts)
    yield from _raised(f"The default of {title}", was.limits.amounts, {**now.ceilings.amounts, **now.limits.amounts})
    if was.checkpoint_every and (now.checkpoint_every or was.checkpoint_every + 1) > was.checkpoint_every:
        yield f"A checkpoint every {was.checkpoint_every:,} steps is no longer required of {title}."


def of_action(edit: Edit) -> Iterator[str]:
    name, was = edit.key, edit.diff.before.actions[edit.key]
    # Without its entry an action is refused, but for the built-in one.
    now = edit.diff.after.actions.get(name, ActionPolicy() if name == CLARIFY else was)
    if was.validator and was.validator != now.validator:
        yield f"The hand-off {name} {'is checked by a different' if now.validator else 'loses its'} validator."
    if was.params and was.params != now.params:
        yield f"The hand-off {name} {'has a different' if now.params else 'loses its'} schema."

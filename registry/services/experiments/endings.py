"""Ending an experiment, and what a release does to those that are running. Callers hold `policy_lock`."""

from django.utils import timezone

from registry.models import Experiment
from registry.policy.config.sections import DEFINITIONS
from registry.policy.experiments.variants import Variant, addresses_of, why_unservable
from registry.policy.releases.diff import Diff, changed_addresses
from registry.selectors.experiments.experiments import running_experiments
from registry.services.access import Actor
from registry.services.audit import record
from registry.services.releases.state import announce_live_change

Status = Experiment.Status


def end(actor: Actor, experiment: Experiment, status: Status, *, reason: str = "", release: int | None = None) -> None:
    experiment.status, experiment.reason, experiment.release = status.value, reason, release
    experiment.ended_by, experiment.ended_at = actor.name, timezone.now()
    experiment.save()
    announce_live_change()
    record(actor, f"experiment.{status}", experiment.pk, tools=experiment.tools, reason=reason, release=release)


def endings_by(diff: Diff) -> list[tuple[Experiment, Status, str]]:
    """The running experiments that this release would end, how, and why.

    It needs no lock, and asking before the lock is taken leaves little to work out under it.
    """
    found, going_on = [], list[Variant]()
    for experiment in running_experiments():
        variant, changed = experiment.variant, set(changed_addresses(diff.before, diff.after))
        touched = [
            key
            for key in variant.tools
            if key not in diff.after.tools
            or changed.intersection([(DEFINITIONS, key), *addresses_of(diff.after.tools[key])])
        ]
        if variant.is_live_in(diff.after):
            found.append((experiment, Status.PROMOTED, ""))
        elif touched:
            found.append(
                (experiment, Status.STOPPED, f"It changes {', '.join(touched)}, so the arms no longer compare.")
            )
        elif obstacles := why_unservable(diff.after, variant, going_on):
            found.append((experiment, Status.STOPPED, f"The variant cannot be served with it. {' '.join(obstacles)}"))
        else:
            going_on.append(variant)
    return found


def end_overtaken_experiments(actor: Actor, diff: Diff, release: int) -> None:
    """So that no arm is ever an old entry laid over a newer release."""
    for experiment, status, reason in endings_by(diff):
        end(actor, experiment, status, reason=reason, release=release)

"""Starting, promoting and stopping experiments. Each puts words before agents, so each takes the right to publish."""

import json
import secrets
from collections.abc import Collection
from dataclasses import replace

from registry.models import Contribution, Experiment
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Conflict, Invalid, Refused, did_you_mean
from registry.policy.experiments.variants import (
    MAX_RUNNING,
    Variant,
    addresses_of,
    why_unservable,
    why_untriable,
    with_variants,
)
from registry.policy.releases.diff import Diff
from registry.policy.releases.parts import fields_between, taken
from registry.policy.text.jsontext import dumps, storable
from registry.policy.tools.surface import surface
from registry.selectors.experiments.experiments import (
    draft_digest,
    experiments_on,
    find_experiment,
    running_experiments,
)
from registry.selectors.experiments.results import Results, results_of, sessions_during
from registry.selectors.releases.draft import current_state, draft_snapshot, live_snapshot
from registry.selectors.releases.review import Review, credits_of, review_of
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import Teams
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.experiments.endings import end
from registry.services.quality.tallies import count_sessions
from registry.services.releases.entries import write_entries
from registry.services.releases.publishing import locked_review, make_release
from registry.services.releases.state import announce_live_change, policy_lock, tools_lock

Status = Experiment.Status
_SESSIONS_AT_A_LOOK = 1000


def start_experiment(*, actor: Actor, tools: Collection[str], share: float, reviewed: str | None = None) -> Experiment:
    """Freezes the draft's wording of these tools. `reviewed` is the digest of the draft that the person saw."""
    actor.require_somewhere(Ability.PUBLISH)
    keys = tuple(sorted(set(tools)))
    if not keys:
        raise Invalid(fields={"tools": "Choose at least one tool."})
    if not 0 < share < 1:
        raise Invalid(fields={"share": "Give a share above 0 and below 1, such as 0.5: each arm needs agents."})
    # These count tokens, which are then at hand under the lock.
    _checked_variant(actor, keys)
    draft_digest(actor.part)
    with tools_lock():
        if reviewed is not None and reviewed != draft_digest(actor.part):
            raise Conflict("The draft changed while you were looking at it. Nothing was started; look at it again.")
        variant, live, credits = _checked_variant(actor, keys), live_snapshot(), credits_of()
        sides = (live, with_variants(live, [variant]))
        authors = {name for at, _ in variant.entries for people in credits.get(at, {}).values() for name in people}
        experiment = Experiment.objects.create(
            tool_keys=dumps(keys),
            entries=dumps([[*address, text] for address, text in variant.entries]),
            names=dumps({side.tools[key].name: key for side in sides for key in keys}),
            share=share,
            salt=secrets.token_hex(16),
            authors=dumps(sorted(authors)),
            from_release=current_state().release_id or 0,
            started_by=actor.name,
        )
        announce_live_change()
        before, after = ({" ".join(at): side.body(*at) or {} for at, _ in variant.entries} for side in sides)
        what = {"tools": keys, "share": f"{share:.0%}", "written_by": sorted(authors), "before": before, "after": after}
        record(actor, "experiment.started", experiment.pk, **what)
    return experiment


def _checked_variant(actor: Actor, keys: tuple[str, ...]) -> Variant:
    live, draft = live_snapshot(), draft_snapshot()
    for key in keys:
        if key not in live.tools and key not in draft.tools:
            hint = did_you_mean(key, draft.tools)
            raise Invalid(fields={"tools": f"There is no tool {storable(key, 200)!r}.{hint}"})
    _require_publisher(actor, keys)
    for other in experiments_on(keys):
        shared = ", ".join(sorted(set(keys) & set(other.tools)))
        raise Refused(
            f"{shared} is in experiment {other.pk}, and a tool can be in only one. Promote or stop that first."
        )
    if causes := [cause for key in keys if (cause := why_untriable(live, draft, key))]:
        raise Refused("\n".join(causes))
    if len(running := [it.variant for it in running_experiments()]) >= MAX_RUNNING:
        raise Refused(f"{MAX_RUNNING} experiments are running, which is the most. Promote or stop one first.")
    if idle := [key for key in keys if not any(key in surface(live, role).by_key for role in live.roles)]:
        raise Refused(f"No role is served {', '.join(idle)}, so no agent would see the wording.")
    addresses = (it for key in keys for it in addresses_of(live.tools[key]))
    variant = Variant(keys, tuple((address, draft.entries.get(address)) for address in addresses))
    if obstacles := why_unservable(live, variant, running):
        raise Refused("\n".join(["This wording cannot be served.", *obstacles]))
    return variant


def _require_publisher(actor: Actor, keys: Collection[str]) -> None:
    for key in keys:
        actor.require_over(Ability.PUBLISH, "tools", key)


def stop_experiment(*, actor: Actor, number: int) -> Experiment:
    """Every agent is served the live wording again. The draft keeps its own."""
    actor.require_somewhere(Ability.PUBLISH)
    with policy_lock():
        experiment = find_experiment(number)
        _require_publisher(actor, experiment.tools)
        if experiment.status == Status.PROMOTED:
            raise Refused(f"It was promoted, as release {experiment.release}. To undo that, roll the release back.")
        if experiment.is_running:
            end(actor, experiment, Status.STOPPED)
    return experiment


def promote_experiment(*, actor: Actor, number: int) -> Experiment:
    """Publishes exactly what was tried, whatever the draft holds by now. Asking again changes nothing."""
    actor.require_somewhere(Ability.PUBLISH)
    experiment = find_experiment(number)
    _require_publisher(actor, experiment.tools)
    if experiment.is_running:
        with locked_review(lambda: _review_of(actor, experiment)) as review:
            if find_experiment(number).is_running:
                _publish(actor, experiment, review)
        experiment = find_experiment(number)
    if experiment.status != Status.PROMOTED:
        raise Refused(
            f"It was stopped by {experiment.ended_by}, so nothing was published. "
            "Start another, or publish the wording from the draft."
        )
    return experiment


def _review_of(actor: Actor, experiment: Experiment) -> Review:
    review = review_of(with_variants(live_snapshot(), [experiment.variant]))
    if actor.can(Ability.PUBLISH):
        return review
    return replace(review, teams=frozenset(filter(None, map(owners().of_tool, experiment.tools))))


def _publish(actor: Actor, experiment: Experiment, review: Review) -> None:
    addresses = [address for address, _ in experiment.variant.entries]
    edits = [it for it in Contribution.objects.filter(release=None) if (it.section, it.key) in addresses]
    release = make_release(actor, review, f"Promoted experiment {experiment.pk}")
    write_entries(actor, _following(review.diff, draft_snapshot()), credited=False)

    # What was edited since the start is not in the release, and is still its editor's to publish.
    credited = Contribution.objects.filter(release=release)
    shipped, draft = set(credited.values_list("pk", flat=True)), draft_snapshot()
    credited.exclude(author__in=json.loads(experiment.authors)).delete()
    Contribution.objects.bulk_create(
        Contribution(section=it.section, key=it.key, field=it.field, author=it.author, at=it.at)
        for it in edits
        if it.pk in shipped and it.field in fields_between(review.diff.after, draft, (it.section, it.key))
    )


def _following(promoted: Diff, draft: Snapshot) -> dict[tuple[str, str], str | None]:
    """Where the draft has gone back to the old wording, it would otherwise undo the release at the next publish."""
    before, after = promoted.before, promoted.after
    part = {
        at: tuple(fields_between(before, after, at) - fields_between(before, draft, at))
        for at in (change.address for change in promoted.changes)
        if (at[1] in draft.tools if at[0] == "tools" else at in draft.entries)
    }
    return taken(draft, after, {at: fields for at, fields in part.items() if fields})


def look_at(number: int, teams: Teams = None) -> Results:
    """Counts the calls that the analysis has not come to, so that whoever looks sees them all."""
    experiment = find_experiment(number, teams)
    return results_of(experiment, count_sessions(sessions_during(experiment), most=_SESSIONS_AT_A_LOOK))

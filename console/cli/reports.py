"""Diffs and the state of upstreams, in words. Import this after `open_database`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import click

from console.cli import terminal
from console.cli.terminal import Failure, counted, printable, say, warn
from console.web.releases.changes import field_changes
from registry.models.proposals import OPERATOR
from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.releases.diff import Change, RoleDiff
from registry.policy.upstreams.instructions import is_instructions
from registry.selectors.releases.impact import DEFAULT_DAYS, examples_of, impact_of
from registry.selectors.releases.review import Review
from registry.services.releases.apply import UpstreamReport

_MARKS = {"added": "+", "changed": "~", "removed": "-"}
_LISTED = 50
_READ_AT_A_GLANCE = 30


def say_review(review: Review, viewer: str) -> None:
    diff = review.diff
    for line in (*_entry_lines(review), *_colleagues_lines(review, viewer)):
        say(line)
    for role in (*diff.roles, *(role for roles in diff.scenes.values() for role in roles if not role.is_reworded)):
        for line in _role_lines(role):
            say(line)
    for group in review.agents:
        verb = "left with no tools" if group.diff.is_cut_off else "affected"
        more = f" and {len(group.names) - _LISTED:,} more" if group.names[_LISTED:] else ""
        say(f"Agents {verb} ({_place(group.diff)}): {', '.join(group.names[:_LISTED])}{more}")
    if diff.withheld:
        say(f"Suspended, and so not served: {', '.join(diff.withheld)}")
    for widening in diff.widenings:
        say(f"Widens access: {widening}")
    if diff.needs_second_person:
        say("This needs a second person.")
    for warning in (*review.shortfalls, *review.warnings):
        warn(warning)


def say_first_review(review: Review, viewer: str) -> None:
    """In a first release everything is new, so a long list of it tells less than its totals."""
    diff = review.diff
    entries = [it for it in diff.changes if it.section != DEFINITIONS]
    if len(entries) + len(diff.widenings) + sum(len(role.gained) for role in diff.roles) <= _READ_AT_A_GLANCE:
        say_review(review, viewer)
        return
    sections = Counter("tool overrides" if it.section == "tools" else it.section for it in entries)
    say(f"First release: {', '.join(f'{section} ({count:,})' for section, count in sections.items())}.")
    for line in _colleagues_lines(review, viewer):
        say(line)
    for role in diff.roles[:_LISTED]:
        effects = Counter(served.tool.effect for served in role.gained)
        kinds = ", ".join(f"{count:,} {effect}" for effect, count in effects.most_common()) or "no tools"
        say(f"Role {role.role}: {kinds}; {role.after.tokens:,} tokens")
    if diff.roles[_LISTED:]:
        say(f"and {counted(len(diff.roles) - _LISTED, 'more role')}")
    if diff.needs_second_person:
        say("This needs a second person.")
    say("This is a summary. `toolweir preview --role ROLE` lists a role's tools; `apply --full` prints every change.")
    for warning in (*review.shortfalls, *diff.warnings):
        warn(warning)


def would_ask(review: Review, viewer: str) -> bool:
    return terminal.is_attended() and any(_colleagues(review, it, viewer) for it in review.diff.changes)


def ask_about_colleagues(review: Review, viewer: str, advice: str) -> None:
    names = sorted({name for it in review.diff.changes for name in _colleagues(review, it, viewer)})
    if not click.confirm(printable(f"Publish these edits by {', '.join(names)} too?"), err=True):
        raise Failure(f"Nothing was changed. {advice}")


def _colleagues(review: Review, change: Change, viewer: str) -> list[str]:
    return [name for name in review.editors(change.address) if name not in (viewer, OPERATOR)]


def _colleagues_lines(review: Review, viewer: str) -> Iterator[str]:
    """One knows one's own edits. Other people's are spelt out, but for the definitions of a whole new upstream."""
    whole = review.diff.before.upstreams.keys() ^ review.diff.after.upstreams.keys()
    for change in review.diff.changes:
        names = _colleagues(review, change, viewer)
        if names and not (change.section == DEFINITIONS and upstream_of(change.key) in whole):
            yield f"Edited by {', '.join(names)}: {change.section.removesuffix('s')} {change.key}"
            for it in field_changes(change.before, change.after):
                yield f"  {it.name}: {it.before or '(none)'} -> {it.after or '(none)'}".replace("\n", "\n    ")


def say_impact(review: Review) -> None:
    if not review.diff.before.entries:
        return
    impact = impact_of(review.diff, DEFAULT_DAYS)
    say(" ".join(impact.summary))
    for groups, suffix in ((impact.changed, ""), (impact.observed, " once enforced")):
        for group, examples in zip(groups[:_LISTED], examples_of(groups[:_LISTED]), strict=True):
            size = f"{counted(group.calls, 'call')} of {counted(group.agents, 'agent')}"
            say(f"  {group.tool} as {group.role}: {group.was} -> {group.would_be}{suffix}, {size}. {group.reason}")
            for call in examples:
                say(f"    call {call.pk}: {call.arguments_start}")  # type: ignore[attr-defined]
        if groups[_LISTED:]:
            say(f"  and {counted(len(groups) - _LISTED, 'smaller group')}")
    for row in impact.unjudged[:_LISTED]:
        say(f"  {row.tool} as {row.role}: {counted(row.calls, 'call')} not judged, because {row.reason}.")


def waiting_for_second_person(url: str) -> Failure:
    return Failure(f"Not published yet. The changes are in the draft, and go live once a reviewer approves them: {url}")


def say_upstreams(reports: Collection[UpstreamReport], *, are_new: bool = False) -> None:
    """A command that has added an upstream leaves it alone when it is run again."""
    for report in reports:
        say(
            f"{report.name}: {counted(report.tools, 'tool')}, {report.unclassified:,} unclassified, "
            f"{len(report.set_aside):,} set aside, {report.waiting:,} waiting in the inbox"
        )
        if report.error:
            warn(f"{report.name} is down. {report.error}\n{report.error_detail}")
            if not report.tools:
                sync, remove = (f"`toolweir upstream {verb} {report.name}`" for verb in ("sync", "remove"))
                step = f"{sync}. To add it with other settings, first run {remove}" if are_new else "the command again"
                say(f"{report.name} has no tools until it answers. Mend the cause, and run {step}.")
        for key, problem in list(report.set_aside.items())[:_LISTED]:
            warn(f"{key} is set aside. {problem}")
    if unclassified := sum(report.unclassified for report in reports):
        say(f"{counted(unclassified, 'unclassified tool')}: treated as destructive until given an `effect`.")
    if waiting := sum(report.waiting for report in reports):
        say(f"{counted(waiting, 'upstream change')} waiting: review the console's inbox, or use --accept-changes.")


def _entry_lines(review: Review) -> Iterator[str]:
    diff = review.diff
    for change in diff.changes:
        if change.section != DEFINITIONS:
            fields = f" ({', '.join(change.fields)})" if change.kind == "changed" or change.section == "tools" else ""
            mark = "~" if change.section == "tools" else _MARKS[change.kind]
            yield f"{mark} {change.section.removesuffix('s')} {change.key}{fields}{_by(review, [change])}"
    pins = defaultdict(list)
    for change in diff.changes:
        if change.section == DEFINITIONS and is_instructions(change.key):
            yield f"{_MARKS[change.kind]} instructions of {upstream_of(change.key)}{_by(review, [change])}"
        elif change.section == DEFINITIONS:
            pins[upstream_of(change.key), change.kind].append(change)
    for (upstream, kind), changes in pins.items():
        yield f"{_MARKS[kind]} {counted(len(changes), 'tool definition')} of {upstream}{_by(review, changes)}"


def _by(review: Review, changes: list[Change]) -> str:
    names = sorted({name for change in changes for name in review.editors(change.address)})
    return f" by {', '.join(names)}" if set(names) - {OPERATOR} else ""


def _place(role: RoleDiff) -> str:
    return f"{role.role} in scene {role.scene}" if role.scene else role.role


def _role_lines(role: RoleDiff) -> Iterator[str]:
    size = f"{counted(len(role.after.listed), 'tool')}, {role.after.tokens:,} tokens"
    yield f"Role {_place(role)}: {size} ({'no change' if role.is_empty else f'{role.token_change:+,} tokens'})"
    yield from (f"  + {served.tool.name} ({served.tool.effect})" for served in role.gained)
    yield from (f"  - {served.tool.name}" for served in role.lost)
    for was, now in role.changed:
        yield f"  ~ {now.tool.name}" + ("" if was.tool.name == now.tool.name else f" (was {was.tool.name})")
    yield from (f"  {sentence}" for sentence in role.resources)
    if role.has_other_instructions:
        yield f"  ~ instructions ({role.after.instruction_tokens:,} tokens)"

"""How a config file stands against the draft: the edits it would overwrite, and overrides that name nothing."""

from collections.abc import Collection, Iterator

from registry.policy.config.checks import override_problems
from registry.policy.config.export import written
from registry.policy.config.file import Problem
from registry.policy.config.sections import SECTIONS, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import did_you_mean
from registry.policy.releases.diff import changed_addresses
from registry.policy.releases.merge import changed_fields, merge
from registry.policy.rules.checks import rule_problems
from registry.policy.rules.entry import RULES
from registry.policy.scripts.checks import composite_problems
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.teams.checks import role_problems, team_problems
from registry.policy.teams.entry import TEAMS
from registry.policy.tools.mentions import references


def overwritten_edits(*, applied: Snapshot, draft: Snapshot, wanted: Snapshot) -> Iterator[tuple[Address, str]]:
    """Each edit made to the draft since `applied` that `wanted` does not have, with a few words about it."""
    for section, key in changed_addresses(applied, draft):
        if section not in SECTIONS:
            continue
        was, now, new = (written(snapshot, section, key) for snapshot in (applied, draft, wanted))
        if section != "tools" and (now is None) != (new is None):
            yield (section, key), "deleted" if now is None else "added" if was is None else "changed"
        elif lost := changed_fields(merge(was or {}, now or {}, new or {})[0], new or {}):
            yield (section, key), f"{', '.join(lost)} changed"


def misplaced_overrides(
    *, before: Snapshot, after: Snapshot, offered: Collection[str], down: Collection[str]
) -> Iterator[Problem]:
    """`offered` holds every tool that upstreams list or once listed. What one that is `down` has cannot be known."""

    def may_exist(key: str) -> bool:
        return key in offered or upstream_of(key) in down

    for name, text in after.texts(COMPOSITES).items():
        if text != before.entries.get((COMPOSITES, name)):
            unknowable = tuple(f"There is no tool {key!r}." for key in after.composites[name].uses if may_exist(key))
            for path, message in composite_problems(after, name):
                if not message.startswith(unknowable):
                    yield (COMPOSITES, name, *path), message

    yield from _of_new_entries(before, after)
    overrides = after.texts("tools")
    # What an upstream's change did to an override that was already there is a warning, not the file's fault.
    earlier = after.replacing({("tools", key): before.entries.get(("tools", key)) for key in overrides})
    for key in overrides:
        if tool := after.tools.get(key):
            problems = override_problems(after, tool)
            known = override_problems(earlier, earlier.tools[key]) if problems else []
            excused = tuple(f"There is no tool {other!r}." for other in references(tool) if may_exist(other))
            for path, message in problems:
                if (path, message) not in known and not message.startswith(excused):
                    yield ("tools", key, *path), message
        elif not may_exist(key):
            upstream = upstream_of(key)
            hint = did_you_mean(key, (other for other in after.tools if upstream_of(other) == upstream))
            yield ("tools", key), f"{upstream} has no such tool.{hint}"


def _of_new_entries(before: Snapshot, after: Snapshot) -> Iterator[Problem]:
    for section, problems in {RULES: rule_problems, "roles": role_problems, TEAMS: team_problems}.items():
        for name, text in after.texts(section).items():
            if text != before.entries.get((section, name)):
                yield from (((section, name, *path), message) for path, message in problems(after, name))

"""Editing tools, composites, roles and scenes in the draft. Nothing here reaches an agent until it is published."""

from collections.abc import Callable, Collection

from registry.policy.config.checks import override_problems
from registry.policy.config.patterns import denied_by
from registry.policy.config.sections import InvalidEntry, check_key, clean, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Conflict, Invalid, Refused
from registry.policy.releases.diff import Diff
from registry.policy.releases.parts import EVERYTHING, Part, Selection, taken, text_of
from registry.policy.rules.checks import rule_problems
from registry.policy.rules.entry import RULES
from registry.policy.scripts.checks import composite_problems
from registry.policy.scripts.entry import COMPOSITES, key_of
from registry.policy.teams.checks import role_problems, team_problems
from registry.policy.teams.entry import TEAMS
from registry.policy.teams.parts import with_claims
from registry.policy.teams.sharing import held_by, in_reach_of
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.tool import Tool
from registry.selectors.releases.draft import draft_snapshot, unpublished
from registry.selectors.releases.review import Review, credits_of, review_draft, selected
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.entries import merged_with_draft, remove_entries, write_entries
from registry.services.releases.state import tools_lock
from registry.services.teams.ownership import own_part
from registry.services.upstreams.offers import reconcile

_CHECKS = {COMPOSITES: composite_problems, RULES: rule_problems, "roles": role_problems, TEAMS: team_problems}
"""What an entry of these sections must refer to."""


def create_entry(*, actor: Actor, section: str, key: str, body: Json) -> Json:
    """Add a role or a scene."""
    _require_editable(actor, section)
    check_key(section, key)
    with tools_lock():
        if (section, key) in draft_snapshot().entries:
            raise Invalid(fields={"name": f"There is already a {section.removesuffix('s')} {key!r}. Edit that one."})
        return _save(actor, section, {key: body})[key]


def save_entry(*, actor: Actor, section: str, key: str, body: Json, base: Json | None = None) -> Json:
    """Replace a tool's overrides, a role or a scene.

    `base` is the entry as the editor first saw it. With it, what others saved meanwhile is kept, and a field that both
    changed raises Conflict.
    """
    _require_editable(actor, section)
    with tools_lock():
        draft = draft_snapshot()
        _current(draft, section, key)
        actor.require_over(Ability.EDIT, section, key)
        if base is not None:
            body = merged_with_draft(draft, section, key, body=clean(section, body), base=base)
        return _save(actor, section, {key: body})[key]


def change_entries(*, actor: Actor, section: str, keys: Collection[str], change: Callable[[str, Json], Json]) -> None:
    """Edit many entries, all or none. `change` takes a key and its present body, and gives the fields to set."""
    _require_editable(actor, section)
    with tools_lock():
        draft = draft_snapshot()
        bodies = {key: _current(draft, section, key) for key in keys}
        actor.require_over(Ability.EDIT, section, *keys)
        _save(actor, section, {key: body | change(key, body) for key, body in bodies.items()})


def delete_entry(*, actor: Actor, section: str, key: str, reviewed: str | None = None) -> None:
    """Delete a role or a scene, or reset a tool. Once published, keys of a deleted role or scene get no tools."""
    _require_editable(actor, section)
    with tools_lock():
        _current(draft_snapshot(), section, key)
        actor.require_over(Ability.EDIT, section, key)
        remove_entries(actor, deleted_with(section, key), reviewed=reviewed)


def deleted_with(section: str, key: str) -> list[Address]:
    """The entry, and those that cannot stay without it."""
    if section == "upstreams":
        return draft_snapshot().belonging_to([key])
    return [(section, key), *([("tools", key_of(key))] if section == COMPOSITES else [])]


def set_role_access(*, actor: Actor, role: str, keys: Collection[str], granted: bool) -> None:
    """Make exceptions to a role's rules for single tools, or drop exceptions that are no longer needed."""

    def change(_: str, body: Json) -> Json:
        draft, chosen = draft_snapshot(), set(keys)
        tools = [draft.tool(key) for key in keys]
        rules = {side: [rule for rule in body.get(side, ()) if rule not in chosen] for side in ("allow", "deny")}
        reaches = in_reach_of(draft, role)
        if unshared := next((tool for tool in tools if granted and not reaches(tool)), None):
            owner = draft.owners.of_tool(unshared.key) or "that owns it"
            raise Refused(
                f"{role} cannot be given {unshared.name}: the team {owner} has not shared it. Ask its admins."
            )
        holds = held_by(draft.replacing({("roles", role): dumps(body | rules)}), role)
        exceptions = [tool.key for tool in tools if holds(tool) != granted and not (granted and tool.composite)]
        if wild := next((key for key in exceptions if "*" in key), None):
            raise Refused(f"As a pattern, {wild} may match other tools too. Write the rule in the role's own page.")
        rules["allow" if granted else "deny"] += exceptions
        edited = draft.replacing({("roles", role): dumps(body | rules)})
        holds, denials = held_by(edited, role), edited.includes.patterns(role).deny
        if stuck := next((tool for tool in tools if holds(tool) != granted), None):
            raise Refused(f"{role} cannot be given {stuck.name}: {_why_withheld(stuck, denials, holds)}.")
        return rules

    change_entries(actor=actor, section="roles", keys=[role], change=change)


def _why_withheld(tool: Tool, denials: Collection[str], holds: Callable[[Tool], bool]) -> str:
    if denied_by(denials)(tool):
        return "one of the role's deny rules matches it. Change that rule"
    if tool.lacks_a_tool:
        return "a tool that it uses is gone, hidden, or no longer a plain read. Mend the composite"
    if lacking := [used.name for used in tool.uses if not holds(used)]:
        return f"it comes with the tools that it uses. Give the role {', '.join(lacking)}"
    return f"it needs the permission {tool.policy.permission}. Allow that in the role"


def discard_changes(*, actor: Actor, selection: Selection = EVERYTHING, reviewed: str | None = None) -> int:
    """Put entries back as they are live, and say how many.

    `reviewed` is the digest of the diff that the person was looking at.
    """
    selection = own_part(actor, Ability.EDIT, selection)
    # A team's review has a digest of its own, which is too slow to work out under the lock.
    seen = unpublished().digest
    if reviewed and selection.teams and reviewed == review_draft(Selection(teams=selection.teams)).digest:
        reviewed = seen
    with tools_lock():
        diff, credits = unpublished(), credits_of()
        if reviewed is not None and reviewed != diff.digest:
            raise Conflict("The draft changed while you were looking at it. Nothing was discarded; review it again.")
        live, draft = diff.before, diff.after
        part = selected(draft, live, selection, credits)
        for (section, key), fields in part.items():
            if section == "upstreams" or (section == TEAMS and not _only_follows(diff, key, fields, part)):
                actor.require_over(Ability.ADMINISTER, section, key)
        authors = Review(diff, credits, part).authors
        write_entries(actor, taken(draft, live, part), credited=False)
        record(actor, "draft.discarded", "draft", changes=len(part), edited_by=authors)
        reconcile({upstream_of(key) for _, key in part})
    return len(part)


def _only_follows(diff: Diff, team: str, fields: tuple[str, ...] | None, part: Part) -> bool:
    """Whether a team's entry changes only by the places of what comes or goes with it."""
    followed = with_claims(diff.after, diff.before, {it: None for it in part if it[0] != TEAMS})
    alone = taken(diff.after, diff.before, {(TEAMS, team): followed.get((TEAMS, team), ())})
    return alone == taken(diff.after, diff.before, {(TEAMS, team): fields})


def _require_editable(actor: Actor, section: str) -> None:
    actor.require_somewhere(Ability.EDIT)
    if section == "upstreams":
        raise ValueError("Upstreams hold secrets: write them through services.upstreams.")


def _current(draft: Snapshot, section: str, key: str) -> Json:
    if section == "tools":
        return draft.body(section, draft.tool(key).key) or {}
    return draft.require(section, key)


def _save(actor: Actor, section: str, bodies: dict[str, Json]) -> dict[str, Json]:
    cleaned = {key: clean(section, body) for key, body in bodies.items()}
    texts = {(section, key): text_of(section, body) for key, body in cleaned.items()}
    if section == "tools":
        before = draft_snapshot()
        after = before.replacing(texts)
        for key in cleaned:
            if after.tools[key].policy.dry_run not in (None, before.tools[key].policy.dry_run):
                # A dry run passes the gate, so a wrong one is a way around it.
                actor.require_over(Ability.ADMINISTER, section, key)
            # A problem that an upstream's change left behind must not stand in the way of other edits.
            known = override_problems(before, before.tools[key])
            if problems := [found for found in override_problems(after, after.tools[key]) if found not in known]:
                raise InvalidEntry(problems)
    for key in cleaned if section in _CHECKS else ():
        before = draft_snapshot()
        # What a role, a rule or a team names may have been deleted by another team, which must not hold up other edits.
        is_excused = section in ("roles", RULES, TEAMS) and (section, key) in before.entries
        known = _CHECKS[section](before, key) if is_excused else []
        if problems := [it for it in _CHECKS[section](before.replacing(texts), key) if it not in known]:
            raise InvalidEntry(problems)
    write_entries(actor, texts)
    return cleaned

"""Taking only some of the changes between two snapshots: chosen entries, or one person's edits.

Publishing takes changes from the draft onto the live policy, and discarding takes them the other way.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from registry.policy.config import checks
from registry.policy.config.entries import ScenePolicy
from registry.policy.config.patterns import granted_by, selected_by
from registry.policy.config.sections import DEFINITIONS, clean, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Invalid
from registry.policy.releases.diff import changed_addresses
from registry.policy.releases.merge import changed_fields
from registry.policy.rules.entry import RULES
from registry.policy.scripts.entry import COMPOSITE, COMPOSITES, key_of
from registry.policy.teams.entry import TEAMS
from registry.policy.teams.parts import with_claims, with_places
from registry.policy.teams.sharing import held_by, in_reach_of
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool

WHOLE = ""
"""Stands among an entry's fields for its coming or going, and for any change to one that cannot be split."""
Part = Mapping[Address, tuple[str, ...] | None]
"""The fields that are taken of each entry; None for all of it."""
Credits = Mapping[Address, Mapping[str, Mapping[str, datetime]]]
"""For each entry and each of its changed fields, who edited it and when they last did."""

# A definition is pinned as it came, and an upstream's address, origin and headers only make sense together.
UNSPLIT = (DEFINITIONS, "upstreams")
_OF_UPSTREAMS = (*UNSPLIT, "tools")


@dataclass(frozen=True)
class Selection:
    """Some of the draft's changes. What they cannot do without comes along."""

    entries: frozenset[Address] | None = None
    author: str = ""
    """Only this person's edits, where they can be told from other people's."""
    teams: frozenset[str] | None = None
    """Only what these teams own."""


EVERYTHING = Selection()


def text_of(section: str, body: Json | None) -> str | None:
    """A tool with no overrides has no entry."""
    return None if body is None or (section == "tools" and not body) else dumps(body)


def edited_fields(section: str, before: str | None, after: str | None) -> set[str]:
    if before == after:
        return set()
    if section in UNSPLIT:
        return {WHOLE}
    fields = set(changed_fields(json.loads(before or "{}"), json.loads(after or "{}")))
    return fields | {WHOLE} if not fields or (section != "tools" and None in (before, after)) else fields


def fields_between(one: Snapshot, other: Snapshot, address: Address) -> set[str]:
    return edited_fields(address[0], one.entries.get(address), other.entries.get(address))


def taken(base: Snapshot, source: Snapshot, part: Part) -> dict[Address, str | None]:
    """The entries of `base` that change when that part of `source` is laid over it."""
    return {address: _text(base, source, address, fields) for address, fields in part.items()}


def _text(base: Snapshot, source: Snapshot, address: Address, fields: Collection[str] | None) -> str | None:
    if fields is None:
        return source.entries.get(address)
    kept = {name: value for name, value in (base.body(*address) or {}).items() if name not in fields}
    new = {name: value for name, value in (source.body(*address) or {}).items() if name in fields}
    body = with_places(kept | new, source.body(*address) or {}, fields) if address[0] == TEAMS else kept | new
    return text_of(address[0], clean(address[0], body))


def part_of(
    base: Snapshot, source: Snapshot, selection: Selection, credits: Credits, within: Part | None = None
) -> Part:
    """`within` is all that may be taken, where the selection is of some teams' changes."""
    part = dict(
        _chosen(base, source, selection, credits, changed_addresses(base, source) if within is None else within)
    )
    for address, most in (within or {}).items():
        if most is not None and address in part:
            asked = part.pop(address)
            if fields := tuple(it for it in most if asked is None or it in asked):
                part[address] = fields
    return with_claims(base, source, part)


def _chosen(
    base: Snapshot, source: Snapshot, selection: Selection, credits: Credits, changed: Collection[Address]
) -> Part:
    needs = _needs(base, source, changed)
    chosen = [address for address in changed if selection.entries is None or address in selection.entries]
    if not selection.author:
        return dict.fromkeys(sorted(set(chosen).union(*map(needs, chosen))))

    def others(address: Address) -> set[str]:
        return {name for people in credits.get(address, {}).values() for name in people} - {selection.author}

    part: dict[Address, tuple[str, ...] | None] = {}
    for address in chosen:
        own = _own_fields(base, source, address, credits.get(address, {}), selection.author)
        if own and address not in part and not any(map(others, needs(address))):
            part[address] = tuple(sorted(own)) if others(address) else None
            part |= dict.fromkeys(needs(address))
    return part


def _own_fields(
    base: Snapshot, source: Snapshot, address: Address, editors: Mapping[str, Collection[str]], author: str
) -> set[str]:
    """None of them if they cannot be taken without a colleague's edit, or without undoing one."""
    own = {field for field, people in editors.items() if author in people}
    if any(len(editors[field]) > 1 for field in own) or (WHOLE in editors and WHOLE not in own):
        return set()
    if own and own != editors.keys():
        if WHOLE in own and address not in source.entries:
            return set()
        try:
            _text(base, source, address, own)
        except Invalid:
            return set()
    return own


def _needs(base: Snapshot, source: Snapshot, changed: Collection[Address]) -> Callable[[Address], Collection[Address]]:
    """An upstream comes and goes with its tools, and a tool comes with its overrides, one of which may hide it."""
    by_upstream: dict[str, set[Address]] = defaultdict(set)
    for section, key in changed:
        if section in _OF_UPSTREAMS:
            by_upstream[upstream_of(key)].add((section, key))

    def needs(address: Address) -> Collection[Address]:
        section, key = address
        if section == COMPOSITES or (section == "tools" and upstream_of(key) == COMPOSITE not in source.upstreams):
            own = (COMPOSITES, key.removeprefix(key_of("")))
            comes_or_goes = (own in base.entries) != (own in source.entries)
            return {own, ("tools", key_of(own[1]))}.intersection(changed) if comes_or_goes else ()
        if section not in _OF_UPSTREAMS:
            return ()
        name = upstream_of(key)
        if name not in base.upstreams or (section == "upstreams" and name not in source.upstreams):
            return by_upstream[name]
        if (DEFINITIONS, key) not in base.entries and (DEFINITIONS, key) in source.entries:
            return by_upstream[name] & {(DEFINITIONS, key), ("tools", key)}
        return ()

    return needs


def shortfalls(live: Snapshot, draft: Snapshot, after: Snapshot) -> list[str]:
    """How `after`, a part of the draft, gives less or guards less than it did there, for want of the rest."""
    found = [
        f"The {section.removesuffix('s')} {key} would lack {_in_words(tools)}, which it has only with other "
        "unpublished changes."
        for (section, key), tools in awaited_tools(live, draft, after).items()
    ]
    found += [
        f"The role {role} would gain {_in_words(tools)} without {guard}, which is not published with it."
        for (role, guard), tools in _unguarded(live, draft, after).items()
    ]
    if warnings := checks.warnings(after):
        known = {*checks.warnings(draft), *checks.warnings(live)}
        found += [f"Without other unpublished changes: {it}" for it in warnings if it not in known]
    return found


def _in_words(tools: list[Tool]) -> str:
    plain = [tool for tool in tools if not tool.composite]
    upstreams = ", ".join(sorted({tool.upstream for tool in plain}))
    counted = [f"{len(plain):,} tool{'s' if plain[1:] else ''} of {upstreams}"] if plain else []
    return " and ".join([*counted, *(f"the composite {tool.name}" for tool in tools if tool.composite)])


def _unguarded(live: Snapshot, draft: Snapshot, after: Snapshot) -> dict[tuple[str, str], list[Tool]]:
    """By role and guard, the tools that `after` gives a role, and that this guard holds for only in the draft."""
    found = defaultdict(list)
    waiting = set(changed_addresses(after, draft))
    for role in after.roles if any(section in (RULES, "tools") for section, _ in waiting) else ():
        for key, served in surface(after, role).by_key.items():
            if key in draft.tools and key not in surface(live, role).by_key:
                drafted = draft.tools[key]
                rules = [it.name for it in draft.rulebook.covering(role, drafted).enforced]
                guards = [f"the draft's rule {name}" for name in rules if (RULES, name) in waiting]
                wanted, gate = drafted.gate, served.tool.gate
                if wanted and role in (wanted.roles or [role]) and not (gate and gate.is_as_strict_as(wanted)):
                    guards.append("the approval that the draft asks for")
                for guard in guards:
                    found[role, guard].append(served.tool)
    return found


def awaited_tools(live: Snapshot, draft: Snapshot, after: Snapshot) -> dict[Address, list[Tool]]:
    """For each role and scene that `after` changes, the tools that this gives it in the draft but not there."""
    found = {}
    for section, key in changed_addresses(live, after):
        if section in ("roles", "scenes") and (section, key) in after.entries:
            lacking = _of_role if section == "roles" else _of_scene
            found[section, key] = list(lacking(live, draft, after, key))
    return {address: tools for address, tools in found.items() if tools}


def _shown(snapshot: Snapshot, holds: Callable[[Tool], bool]) -> dict[str, Tool]:
    return {key: tool for key, tool in snapshot.tools.items() if not tool.policy.hidden and holds(tool)}


def _of_role(live: Snapshot, draft: Snapshot, after: Snapshot, name: str) -> Iterator[Tool]:
    held, holds, reaches = held_by(live, name), granted_by(after.includes.patterns(name)), in_reach_of(draft, name)
    served = _shown(after, held_by(after, name))
    drafted = _shown(draft, lambda tool: reaches(tool) and holds(tool))
    return (tool for key, tool in drafted.items() if key not in served and not held(tool))


def _of_scene(live: Snapshot, draft: Snapshot, after: Snapshot, name: str) -> Iterator[Tool]:
    held, holds = selected_by(live.scenes.get(name, ScenePolicy())), selected_by(after.scenes[name])
    there = _shown(after, holds)
    drafted_roles, roles = ([held_by(side, role) for role in side.roles] for side in (draft, after))
    for key, tool in _shown(draft, holds).items():
        if not held(tool) and (
            key not in there or (any(it(tool) for it in drafted_roles) and not any(it(there[key]) for it in roles))
        ):
            yield tool

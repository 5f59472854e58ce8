"""The wording that an experiment tries, who is served it, and why it could not be served."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any, Literal

from registry.policy.config.checks import override_problems
from registry.policy.config.fields import Entry
from registry.policy.config.sections import DEFINITIONS, SECTIONS
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.config.widening import BY_PARTS, WORDING
from registry.policy.releases.diff import Diff
from registry.policy.releases.widenings import classes_of
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.text.jsontext import dumps
from registry.policy.tools.tool import Tool

ArmName = Literal["control", "variant"]
ARMS: tuple[ArmName, ArmName] = ("control", "variant")
MAX_RUNNING = 5
"""Agents are drawn for each experiment apart, so every mix of them is served to someone, and must be checked."""


@dataclass(frozen=True)
class Variant:
    tools: tuple[str, ...]
    entries: tuple[tuple[Address, str | None], ...]
    """Whole entries. They differ from the live ones in wording only, for a release that changes those ends it."""
    share: float = 0.5
    salt: str = ""

    def arm_of(self, caller: str) -> ArmName:
        """The same in every process, and for as long as it runs."""
        draw = int.from_bytes(hashlib.sha256(f"{self.salt}:{caller}".encode()).digest()[:8])
        return "variant" if draw < self.share * 2**64 else "control"

    def is_live_in(self, snapshot: Snapshot) -> bool:
        return all(key in snapshot.tools for key in self.tools) and not any(
            _changed_fields(address[0], snapshot.entries.get(address), text) for address, text in self.entries
        )


def with_variants(live: Snapshot, variants: Sequence[Variant]) -> Snapshot:
    """The policy of an agent that is in the variant arm of each of these. `surface` serves it as it does any other."""
    if not variants:
        return live
    mix = frozenset(variant.entries for variant in variants)
    if (kept := live.memo.get(mix)) is None:
        kept = live.memo[mix] = live.replacing({address: text for entries in mix for address, text in entries})
    found: Snapshot = kept
    return found


def addresses_of(tool: Tool) -> list[Address]:
    """The entries that its wording can be in."""
    return [("tools", tool.key), *([(COMPOSITES, tool.original_name)] if tool.composite else [])]


def why_untriable(live: Snapshot, draft: Snapshot, key: str) -> str | None:
    """Why the draft's entries for this tool cannot be an arm."""
    if key not in live.tools:
        return f"{key} is not live yet, so there is nothing to compare it with. Publish it first."
    if key not in draft.tools:
        return f"The draft removes {key}."
    if live.entries.get((DEFINITIONS, key)) != draft.entries.get((DEFINITIONS, key)):
        return f"The draft has a new definition of {key} from its upstream. Publish or discard that first."
    changed = {
        name: is_wording
        for address in addresses_of(live.tools[key])
        for name, is_wording in _changed_fields(address[0], live.entries.get(address), draft.entries.get(address))
    }
    others = [name for name, is_wording in changed.items() if not is_wording]
    if _constraints(live.tools[key].original["inputSchema"]) != _constraints(draft.tools[key].original["inputSchema"]):
        others.append("parameters")
    if others:
        return (
            f"Only wording may differ between the arms, and the draft also changes {', '.join(others)} of {key}. "
            "Publish or discard that first."
        )
    return None if changed else f"The draft words {key} as it is live. Edit its wording first."


def _changed_fields(section: str, was: str | None, now: str | None) -> list[tuple[str, bool]]:
    """Each by its dotted name, with whether it is marked as wording and as nothing else."""
    if was == now:
        return []
    old, new = (SECTIONS[section].model_validate_json(text or "{}") for text in (was, now))
    return list(_compared(old, new))


def _compared(was: Any, now: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, bool]]:
    present = was if now is None else now
    if isinstance(present, Mapping):
        for name in {**(was or {}), **(now or {})}:
            yield from _compared((was or {}).get(name), (now or {}).get(name), (*path, name))
    elif isinstance(present, Entry):
        for name, field in type(present).model_fields.items():
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            old, new = (default if side is None else getattr(side, name) for side in (was, now))
            marks = classes_of(field)
            if marks == [BY_PARTS] and (old is None) == (new is None):
                yield from _compared(old, new, (*path, name))
            elif old != new or isinstance(old, bool) != isinstance(new, bool):  # Python holds that 1 == True.
                yield ".".join((*path, name)), marks == [WORDING]


def _constraints(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_constraints(it) for it in schema]
    if not isinstance(schema, dict):
        return dumps(schema)
    prose = {name for name in ("title", "description") if isinstance(schema.get(name), str)}
    return {name: _constraints(it) for name, it in schema.items() if name not in prose}


def why_unservable(live: Snapshot, variant: Variant, beside: Sequence[Variant] = ()) -> list[str]:
    """What stands against serving it over this release, alone or with any mix of the others."""
    for count in range(len(beside) + 1):
        for others in combinations(beside, count):
            if found := _obstacles(live, with_variants(live, [variant, *others]), variant.tools):
                return [f"Together with another running experiment: {it}" for it in found] if others else [*found]
    return []


@lru_cache(maxsize=1 << MAX_RUNNING)
def _obstacles(live: Snapshot, arm: Snapshot, keys: tuple[str, ...]) -> tuple[str, ...]:
    """The marks are not taken on trust: the arm must also pass as a release that gives and takes nothing."""
    diff = Diff(live, arm)
    found = [*diff.blockers, *diff.widenings]
    found += [
        f"Role {role.role} would not have the same tools in both arms."
        for role in (*diff.roles, *(it for roles in diff.scenes.values() for it in roles))
        if not role.is_reworded or role.before.reads_on != role.after.reads_on
    ]
    for key in keys:
        was, now = live.tools[key], arm.tools[key]
        known = override_problems(live, was)
        found += [f"{key}: {problem[1]}" for problem in override_problems(arm, now) if problem not in known]
        if was.name != now.name:
            found += [
                f"The rule {name} may judge {key} by its name, so the arms cannot name it differently."
                for name in _rules_that_read(live, was)
            ]
    return tuple(dict.fromkeys(found))


def _rules_that_read(live: Snapshot, tool: Tool) -> list[str]:
    """A CEL condition is given the served name."""
    covering = {rule.name for role in live.roles for rule in live.rulebook.covering(role, tool).rules}
    return [name for name in sorted(covering) if any("tool" in (it.cel or "") for it in live.rules[name].require)]

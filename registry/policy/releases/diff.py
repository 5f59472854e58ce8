"""What publishing one snapshot over another changes: entry by entry, and in what each role and scene is served."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from registry.policy.config import checks
from registry.policy.config.patterns import selected_by
from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.merge import changed_fields
from registry.policy.releases.widenings import widenings
from registry.policy.resources.access import Grant, all_grants
from registry.policy.text.jsontext import Json, digest
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import Surface, surface
from registry.policy.tools.tool import Tool


@dataclass(frozen=True)
class Change:
    section: str
    key: str
    before: Json | None
    after: Json | None

    @property
    def address(self) -> Address:
        return self.section, self.key

    @property
    def kind(self) -> str:
        return "added" if self.before is None else "removed" if self.after is None else "changed"

    @property
    def fields(self) -> list[str]:
        return changed_fields(self.before or {}, self.after or {})


@dataclass(frozen=True)
class RoleDiff:
    role: str
    before: Surface
    after: Surface
    scene: str = ""
    grants_before: tuple[Grant, ...] = ()
    grants_after: tuple[Grant, ...] = ()

    @cached_property
    def gained(self) -> list[ServedTool]:
        return [served for key, served in self.after.by_key.items() if key not in self.before.by_key]

    @cached_property
    def lost(self) -> list[ServedTool]:
        return [served for key, served in self.before.by_key.items() if key not in self.after.by_key]

    @cached_property
    def kept(self) -> list[tuple[ServedTool, ServedTool]]:
        return [(self.before.by_key[key], now) for key, now in self.after.by_key.items() if key in self.before.by_key]

    @cached_property
    def changed(self) -> list[tuple[ServedTool, ServedTool]]:
        """Before and after, for each tool whose served definition differs."""
        return [(was, now) for was, now in self.kept if was is not now and was.text != now.text]

    @cached_property
    def listed(self) -> dict[str, list[str]]:
        """The names that `tools/list` has `added`, `removed` and `changed`. In search mode it holds few tools."""
        was, now = ({served.tool.name: served.text for served in side.listed} for side in (self.before, self.after))
        return {
            "added": [name for name in now if name not in was],
            "removed": [name for name in was if name not in now],
            "changed": [name for name, text in now.items() if was.get(name, text) != text],
        }

    @property
    def searches(self) -> bool:
        return bool(self.before.searchable or self.after.searchable)

    @cached_property
    def resources(self) -> list[str]:
        """How its resources and prompts change, in sentences."""
        was, now = ({(it.kind, it.upstream): it for it in side} for side in (self.grants_before, self.grants_after))
        found = []
        for kind, upstream in {**was, **now}:
            old, new = was.get((kind, upstream)), now.get((kind, upstream))
            if not (old and new and old.scope == new.scope):
                scopes = f"{new.scope if new else 'none'} (before: {old.scope if old else 'none'})"
                found.append(f"{kind.capitalize()} of {upstream}: {scopes}.")
            elif old.served("") != new.served(""):
                found.append(f"{kind.capitalize()} of {upstream} are served under other names.")
        return found

    @property
    def has_other_instructions(self) -> bool:
        return self.before.instructions != self.after.instructions

    @property
    def token_change(self) -> int:
        return self.after.tokens - self.before.tokens

    @property
    def is_reworded(self) -> bool:
        """It has what it had, and at most reads differently."""
        return not (self.gained or self.lost or self.resources)

    @property
    def is_cut_off(self) -> bool:
        return bool(self.before.listed) and not self.after.listed

    @cached_property
    def is_empty(self) -> bool:
        reads_alike = not (self.changed or self.has_other_instructions or any(self.listed.values()))
        return self.is_reworded and reads_alike


@dataclass(frozen=True)
class ServedChange:
    """One tool as it is served before and after, and the roles that are served it so."""

    before: ServedTool
    after: ServedTool
    roles: list[str]


def sizes_of(lists: Mapping[str, Surface]) -> Json:
    return {role: {"tools": len(it.listed), "tokens": it.tokens} for role, it in lists.items()}


def changed_addresses(before: Snapshot, after: Snapshot) -> list[Address]:
    return sorted({address for address, _ in before.entries.items() ^ after.entries.items()})


def changed_upstreams(before: Snapshot, after: Snapshot) -> set[str]:
    """Those whose entry or pins differ, so that their inbox and suspensions may."""
    return {
        upstream_of(key) for section, key in changed_addresses(before, after) if section in ("upstreams", DEFINITIONS)
    }


@dataclass(frozen=True)
class Diff:
    before: Snapshot
    after: Snapshot
    suspended_before: frozenset[str] = frozenset()
    suspended_after: frozenset[str] = frozenset()

    @cached_property
    def digest(self) -> str:
        """Names what was reviewed. It changes when the policy on either side does."""
        return digest([self.before.digest, self.after.digest])[:32]

    @cached_property
    def changes(self) -> list[Change]:
        return [
            Change(section, key, self.before.body(section, key), self.after.body(section, key))
            for section, key in changed_addresses(self.before, self.after)
        ]

    @cached_property
    def roles(self) -> list[RoleDiff]:
        """Every role of either side, unchanged ones too."""
        return [self.of(role) for role in sorted({*self.before.roles, *self.after.roles})]

    @cached_property
    def changed_roles(self) -> list[RoleDiff]:
        return [role for role in self.roles if not role.is_empty]

    @cached_property
    def scenes(self) -> Mapping[str, list[RoleDiff]]:
        """The scenes in which any role's list changes, with those roles."""
        found = {}
        edited = {change.address for change in self.changes}
        touched = {role.role: _touched(role) for role in self.roles}
        for name in sorted({*self.before.scenes, *self.after.scenes}):
            selects = None if ("scenes", name) in edited else selected_by(self.after.scenes[name])
            # Most scenes hold no tool that changes, and there may be hundreds of pairs of a role and a scene.
            diffs = (
                self.of(it.role, name)
                for it in self.roles
                if not selects
                or ("roles", it.role) in edited
                or it.resources
                or it.has_other_instructions
                or any(map(selects, touched[it.role]))
            )
            if changed := [it for it in diffs if not it.is_empty]:
                found[name] = changed
        return found

    @cached_property
    def served(self) -> Mapping[str, list[ServedChange]]:
        """By key, each way in which a tool that stays is served differently."""
        found: dict[str, dict[tuple[str, str], ServedChange]] = {}
        for role in self.roles:
            for was, now in role.changed:
                forms = found.setdefault(now.tool.key, {})
                forms.setdefault((was.text, now.text), ServedChange(was, now, [])).roles.append(role.role)
        return {key: list(forms.values()) for key, forms in found.items()}

    @cached_property
    def withheld(self) -> list[str]:
        """The tools that some role is granted afterwards, and is not served because they are suspended."""
        granted = self._unsuspended.roles if self.suspended_after else []
        return sorted(key for key in self.suspended_after if any(key in role.after.by_key for role in granted))

    @cached_property
    def sizes(self) -> Json:
        """Each role's list afterwards."""
        return sizes_of({role.role: role.after for role in self.roles if role.role in self.after.roles})

    @cached_property
    def blockers(self) -> list[str]:
        return checks.blockers(self.after)

    @cached_property
    def warnings(self) -> list[str]:
        lost_schemas = [
            f"{it.after.tool.name} is no longer served with its outputSchema. That saves tokens, but clients can no "
            "longer check its results or rely on their shape."
            for changes in self.served.values()
            for it in changes
            if "outputSchema" in it.before.definition and "outputSchema" not in it.after.definition
        ]
        return [*dict.fromkeys(lost_schemas), *checks.warnings(self.after)]

    @cached_property
    def widenings(self) -> list[str]:
        """Each way in which an agent could do more than before, in a sentence.

        Suspension excuses none: it ends without a release, as soon as the upstream offers the tool as it was.
        """
        return widenings(self._unsuspended)

    @cached_property
    def _unsuspended(self) -> "Diff":
        return Diff(self.before, self.after) if self.suspended_before or self.suspended_after else self

    @cached_property
    def kept_keys(self) -> set[str]:
        """The tools that some role holds both before and after."""
        return {now.tool.key for role in self.roles for _, now in role.kept}

    @property
    def needs_second_person(self) -> bool:
        """Decided by the policy that is live, never by the one that is to be published."""
        return self.before.second_person and bool(self.widenings)

    def of(self, role: str, scene: str = "") -> RoleDiff:
        return RoleDiff(
            role,
            surface(self.before, role, scene or None, self.suspended_before),
            surface(self.after, role, scene or None, self.suspended_after),
            scene,
            tuple(all_grants(self.before, role, scene)),
            tuple(all_grants(self.after, role, scene)),
        )


def _touched(role: RoleDiff) -> list[Tool]:
    differing = (now for was, now in role.kept if was is not now)
    return [served.tool for served in (*role.gained, *role.lost, *differing)]

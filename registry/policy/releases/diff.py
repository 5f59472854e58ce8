"""What publishing one snapshot over another changes: entry by entry, and for each role."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from registry.policy.config import checks
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.loosenings import loosenings
from registry.policy.releases.merge import changed_fields
from registry.policy.resources import access
from registry.policy.text.jsontext import Json, digest
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import Surface, surface
from registry.policy.tools.tool import Tool

_NAMED = 5


@dataclass(frozen=True)
class Change:
    section: str
    key: str
    before: Json | None
    after: Json | None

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

    @property
    def token_change(self) -> int:
        return self.after.tokens - self.before.tokens

    @property
    def is_empty(self) -> bool:
        return not (self.gained or self.lost or self.changed) and self.before.text == self.after.text


def changed_addresses(before: Snapshot, after: Snapshot) -> list[Address]:
    return sorted({address for address, _ in before.entries.items() ^ after.entries.items()})


@dataclass(frozen=True)
class Diff:
    before: Snapshot
    after: Snapshot

    @cached_property
    def digest(self) -> str:
        """Names what was reviewed. It changes when either side does."""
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
        return [self._of(role) for role in sorted({*self.before.roles, *self.after.roles})]

    @cached_property
    def blockers(self) -> list[str]:
        return checks.blockers(self.after)

    @cached_property
    def warnings(self) -> list[str]:
        return checks.warnings(self.after)

    @cached_property
    def widenings(self) -> list[str]:
        """Each way in which an agent could do more than before, in a sentence."""
        found = [f"Role {diff.role} gains {_some(diff.gained)}." for diff in self.roles if diff.gained]
        found += self._scene_gains()
        kept = {now.tool.key: (was.tool, now.tool) for diff in self.roles for was, now in diff.kept}
        for was, now in kept.values():
            if was is not now:
                found += _loosened(was, now)
        found += [
            f"Calls to {name} go to a different address."
            for name, upstream in self.after.upstreams.items()
            if self.before.upstreams.get(name, upstream).address != upstream.address
        ]
        found += [
            f"Calls to {name} are made with another kind of credential ({upstream.credential})."
            for name, upstream in self.after.upstreams.items()
            if self.before.upstreams.get(name, upstream).credential != upstream.credential
        ]
        found += access.widenings(self.before, self.after)
        found += loosenings(self.before, self.after)
        return found + list(self._around_second_person())

    @property
    def needs_second_person(self) -> bool:
        """Decided by the policy that is live, never by the one that is to be published."""
        return self.before.second_person and bool(self.widenings)

    def _around_second_person(self) -> Iterator[str]:
        if not self.before.second_person:
            return
        if not self.after.second_person:
            yield "Releases that widen access no longer need a second person."
        # Otherwise a scene could be widened alone in two releases: deleted, then made again.
        for name in sorted(self.after.scenes.keys() - self.before.scenes.keys()):
            yield f"Scene {name} is new, and any key that is bound to that name gains its tools."

    def _of(self, role: str, scene: str | None = None) -> RoleDiff:
        return RoleDiff(role, surface(self.before, role, scene), surface(self.after, role, scene))

    def _scene_gains(self) -> Iterator[str]:
        """A key that is bound to a scene gains what the scene gains. A new scene has no keys that worked before."""
        for name, scene in self.after.scenes.items():
            if self.before.scenes.get(name, scene).tools != scene.tools:
                gained = {one.tool.key: one for role in self.after.roles for one in self._of(role, name).gained}
                if gained:
                    yield f"Scene {name} gains {_some(list(gained.values()))}."


def _loosened(was: Tool, now: Tool) -> Iterator[str]:
    if was.gate and not now.gate:
        yield f"{now.name} no longer needs approval."
    elif was.gate and now.gate and not now.gate.is_as_strict_as(was.gate):
        yield f"The rule for approving {now.name} is less strict."
    if now.gate and now.policy.dry_run not in (None, was.policy.dry_run):
        yield f"{now.name} can be called without approval through a new dry run."
    for name, rule in was.supplied.items():
        new = now.supplied.get(name)
        if new is None:
            yield f"Agents may now choose the parameter {name} of {now.name}."
        elif (new.value, new.from_caller) != (rule.value, rule.from_caller):
            yield f"The value that {now.name} is given for {name} changes."


def _some(tools: list[ServedTool]) -> str:
    riskiest_first = sorted(tools, key=lambda served: ("destructive", "write", "read").index(served.tool.effect))
    names = ", ".join(f"{served.tool.name} ({served.tool.effect})" for served in riskiest_first[:_NAMED])
    return names if len(tools) <= _NAMED else f"{len(tools):,} tools: {names} and {len(tools) - _NAMED:,} more"

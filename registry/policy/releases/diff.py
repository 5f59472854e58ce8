"""What publishing one snapshot over another changes: entry by entry, and for each role."""

from dataclasses import dataclass
from functools import cached_property

from registry.policy.config import checks
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.merge import changed_fields
from registry.policy.releases.widenings import widenings
from registry.policy.text.jsontext import Json, digest
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import Surface, surface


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
        return [self.of(role) for role in sorted({*self.before.roles, *self.after.roles})]

    @cached_property
    def blockers(self) -> list[str]:
        return checks.blockers(self.after)

    @cached_property
    def warnings(self) -> list[str]:
        return checks.warnings(self.after)

    @cached_property
    def widenings(self) -> list[str]:
        """Each way in which an agent could do more than before, in a sentence."""
        return widenings(self)

    @cached_property
    def kept_keys(self) -> set[str]:
        """The tools that some role holds both before and after."""
        return {now.tool.key for role in self.roles for _, now in role.kept}

    @property
    def needs_second_person(self) -> bool:
        """Decided by the policy that is live, never by the one that is to be published."""
        return self.before.second_person and bool(self.widenings)

    def of(self, role: str, scene: str | None = None) -> RoleDiff:
        return RoleDiff(role, surface(self.before, role, scene), surface(self.after, role, scene))

"""Roles that include others. A role gets what they allow, and with it their denials, rules and gates."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property

from registry.policy.config.entries import RolePolicy
from registry.policy.rules.entry import RulePolicy
from registry.policy.text.jsontext import dumps


class Includes:
    """It copes with circles and with missing roles, which a draft may hold."""

    def __init__(self, roles: Mapping[str, RolePolicy]) -> None:
        self._roles = roles
        self._within = {name: self._reached(name) for name, role in roles.items() if role.includes}

    def _reached(self, name: str) -> dict[str, str]:
        """Each role that it includes at any depth, with the one that names it."""
        found: dict[str, str] = {}
        queue = [name]
        for outer in queue:
            new = [it for it in self._roles[outer].includes if it in self._roles and it not in found]
            found |= dict.fromkeys(new, outer)
            queue += new
        return found

    def of(self, name: str) -> list[str]:
        """The role, and all that it includes."""
        return list(dict.fromkeys([name, *self._within.get(name, ())]))

    def circle(self, name: str) -> list[str]:
        """A way from the role back to itself, if there is one."""
        named_by = self._within.get(name, {})
        if name not in named_by:
            return []
        way = [named_by[name], name]
        while way[0] != name:
            way.insert(0, named_by[way[0]])
        return way

    def patterns(self, name: str) -> RolePolicy:
        """The role with the `allow` and `deny` of all that it includes. A missing one has none."""
        if name not in self._within:
            return self._roles.get(name, RolePolicy())
        roles = [self._roles[it] for it in self.of(name)]
        both = {side: tuple(it for role in roles for it in getattr(role, side)) for side in ("allow", "deny")}
        return roles[0].model_copy(update=both)

    @cached_property
    def _including(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for outer, inners in self._within.items():
            for inner in inners:
                found.setdefault(inner, []).append(outer)
        return found

    def _with_including(self, roles: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(it for role in roles for it in (role, *self._including.get(role, ()))))

    def binding(self, rule: RulePolicy) -> RulePolicy:
        """The rule, naming also each role that includes one that it names."""
        return rule.model_copy(update={"roles": tuple(self._with_including(rule.roles))}) if self._within else rule

    def gating(self, overrides: str) -> str:
        """A tool's stored overrides, with the same done for its gate."""
        if not self._within or '"roles"' not in overrides:
            return overrides
        body = json.loads(overrides)
        if isinstance(gate := body.get("confirm"), dict) and gate.get("roles"):
            gate["roles"] = self._with_including(gate["roles"])
        return dumps(body)

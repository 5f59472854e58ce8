"""The whole policy at one moment: the draft, or a release."""

import hashlib
import json
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar, cast
from weakref import WeakValueDictionary

from registry.policy.config.entries import AgentPolicy, RolePolicy, ScenePolicy, UpstreamPolicy
from registry.policy.config.fields import Entry
from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.errors import NotFound
from registry.policy.releases.safeguards import PUBLISHING, SAFEGUARDS, PublishingPolicy
from registry.policy.rules.entry import RULES, RulePolicy
from registry.policy.rules.rulebook import Rulebook
from registry.policy.rules.sequences import Sequences
from registry.policy.runs.profiles import ActionPolicy, ProfilePolicy
from registry.policy.scripts.entry import COMPOSITE, COMPOSITES, CompositePolicy, key_of
from registry.policy.teams.entry import TEAMS, TeamPolicy
from registry.policy.teams.owners import Owners
from registry.policy.text.jsontext import Json, digest, dumps
from registry.policy.tools.includes import Includes
from registry.policy.tools.mentions import with_keys
from registry.policy.tools.tool import Tool, resolve_composite, resolve_tool
from registry.policy.upstreams.instructions import instructions_key, is_instructions

FORMAT = 1
Address = tuple[str, str]
"""An entry's section and key."""
E = TypeVar("E", bound=Entry)


@lru_cache(maxsize=10_000)
def _entry(model: type[Entry], text: str) -> Entry:
    """Cached as tools are, so that an edit to one entry parses one."""
    return model.model_validate(json.loads(text))


@dataclass(frozen=True, eq=False)
class Snapshot:
    entries: Mapping[Address, str] = field(default_factory=dict)
    """Each entry's JSON text."""
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Its surfaces, kept by `surface`."""
    granted: frozenset[tuple[str, str]] = frozenset()
    """Each role and tool that a grant joins. It is live state, and is in no release's text."""

    @classmethod
    def from_text(cls, text: str) -> Self:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise ValueError("This release was published by a newer Toolweir. Upgrade this process.")
        sections = document["sections"]
        return cls({(name, key): dumps(body) for name in sections for key, body in sections[name].items()})

    def to_text(self) -> str:
        sections = {name: {key: json.loads(body) for key, body in texts.items()} for name, texts in self._texts.items()}
        return dumps({"format": FORMAT, "sections": sections})

    def replacing(self, changes: Mapping[Address, str | None]) -> Self:
        """A copy with these entries replaced; None removes one.

        While one is in use, the same changes give it again, so what was compiled to check them serves to write them.
        """
        if not (changed := frozenset(it for it in changes.items() if self.entries.get(it[0]) != it[1])):
            return self
        made: MutableMapping[object, Self] = self.memo.setdefault("replaced", WeakValueDictionary())
        if (copy := made.get(changed)) is None:
            entries = {address: body for address, body in {**self.entries, **changes}.items() if body is not None}
            copy = made[changed] = type(self)(entries, granted=self.granted)
        return copy

    def granting(self, role: str, tool_key: str) -> Self:
        """A copy with one more grant. It shares all that is compiled, which no grant alters, but the surfaces."""
        wider = type(self)(self.entries, granted=self.granted | {(role, tool_key)})
        vars(wider).update(vars(self) | vars(wider))
        return wider

    def sharing(self, other: "Snapshot") -> Self:
        """The same, with the text of each entry that `other` has too held once in memory."""
        known = other.entries
        return type(self)({at: known[at] if known.get(at) == text else text for at, text in self.entries.items()})

    @cached_property
    def digest(self) -> str:
        lines = (f"{section}\0{key}\0{body}\0" for (section, key), body in sorted(self.entries.items()))
        return hashlib.sha256("".join(lines).encode()).hexdigest()

    @cached_property
    def _texts(self) -> dict[str, dict[str, str]]:
        texts: dict[str, dict[str, str]] = {}
        for (section, key), body in sorted(self.entries.items()):
            texts.setdefault(section, {})[key] = body
        return texts

    def texts(self, section: str) -> Mapping[str, str]:
        """A section's entries, in key order."""
        return self._texts.get(section, {})

    def body(self, section: str, key: str) -> Json | None:
        text = self.entries.get((section, key))
        return None if text is None else dict(json.loads(text))

    def _parsed(self, section: str, model: type[E]) -> dict[str, E]:
        return {key: cast(E, _entry(model, body)) for key, body in self.texts(section).items()}

    @cached_property
    def upstreams(self) -> Mapping[str, UpstreamPolicy]:
        return self._parsed("upstreams", UpstreamPolicy)

    @cached_property
    def roles(self) -> Mapping[str, RolePolicy]:
        return self._parsed("roles", RolePolicy)

    @cached_property
    def scenes(self) -> Mapping[str, ScenePolicy]:
        return self._parsed("scenes", ScenePolicy)

    @cached_property
    def teams(self) -> Mapping[str, TeamPolicy]:
        return self._parsed(TEAMS, TeamPolicy)

    @cached_property
    def owners(self) -> Owners:
        return Owners.under(self)

    @cached_property
    def includes(self) -> Includes:
        return Includes(self.roles)

    @cached_property
    def written_rules(self) -> Mapping[str, RulePolicy]:
        return self._parsed(RULES, RulePolicy)

    @cached_property
    def rules(self) -> Mapping[str, RulePolicy]:
        """As they bind: each names also the roles that include one that it names."""
        return {name: self.includes.binding(rule) for name, rule in self.written_rules.items()}

    @cached_property
    def rulebook(self) -> Rulebook:
        return Rulebook(self.rules)

    @cached_property
    def sequences(self) -> Sequences:
        return Sequences(self.rules)

    @cached_property
    def agents(self) -> Mapping[str, AgentPolicy]:
        return self._parsed("agents", AgentPolicy)

    @cached_property
    def profiles(self) -> Mapping[str, ProfilePolicy]:
        return self._parsed("profiles", ProfilePolicy)

    @cached_property
    def actions(self) -> Mapping[str, ActionPolicy]:
        return self._parsed("actions", ActionPolicy)

    @cached_property
    def composites(self) -> Mapping[str, CompositePolicy]:
        return self._parsed(COMPOSITES, CompositePolicy)

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        """Every accepted tool, hidden ones too, in key order: a rename or a re-sync moves none. Composites follow."""
        overrides = self.texts("tools")
        gated = {key: self.includes.gating(text) for key, text in overrides.items()}
        prefixes = {name: it.prefix for name, it in self.upstreams.items()}
        tools = {
            key: resolve_tool(key, definition, gated.get(key, "{}"), prefixes[upstream])
            for key, definition in self.texts(DEFINITIONS).items()
            if (upstream := upstream_of(key)) in prefixes and not is_instructions(key)
        }
        names = list(self.composites) if COMPOSITE not in self.upstreams else []
        # Wording may name any tool, so every tool must be known before it is read.
        known = tools | {key_of(name): self._composite(name, tools) for name in names}
        for key, text in overrides.items():
            if "[[" in text and key in tools:
                tools[key] = self._resolved(key, with_keys(text, tools[key], known))
        return tools | {key_of(name): self._composite(name, tools, known) for name in names}

    def _composite(self, name: str, tools: Mapping[str, Tool], known: Mapping[str, Tool] | None = None) -> Tool:
        composite, key = self.composites[name], key_of(name)
        wording = {"description": composite.description} if composite.description else {}
        overrides = dumps(wording | (self.body("tools", key) or {}))
        if known and "[[" in overrides:
            overrides = with_keys(overrides, known[key], known)
        uses = tuple(tools[it] for it in composite.uses if it in tools)
        return resolve_composite(name, self.entries[COMPOSITES, name], self.includes.gating(overrides), uses)

    def _resolved(self, key: str, overrides: str) -> Tool:
        overrides = self.includes.gating(overrides)
        return resolve_tool(key, self.entries[DEFINITIONS, key], overrides, self.upstreams[upstream_of(key)].prefix)

    def pinned_instructions(self, upstream: str) -> str:
        return str((self.body(DEFINITIONS, instructions_key(upstream)) or {}).get("description", ""))

    @cached_property
    def second_person(self) -> bool:
        return PublishingPolicy.model_validate(self.body(SAFEGUARDS, PUBLISHING) or {}).second_person

    def tool(self, key: str) -> Tool:
        if key not in self.tools:
            raise NotFound("tool", key, self.tools)
        return self.tools[key]

    def without_overrides(self, key: str) -> Tool:
        if (tool := self.tool(key)).composite:
            return resolve_composite(tool.original_name, self.entries[COMPOSITES, tool.original_name], "{}", tool.uses)
        return self._resolved(key, "{}")

    def definition_hash(self, tool: Tool) -> str:
        """Changes with anything that gives a call of this tool its meaning: the pin, our overrides, the server."""
        texts = [self.entries.get((section, tool.key)) for section in (DEFINITIONS, "tools")]
        if tool.composite:
            return digest([*texts, self.entries[COMPOSITES, tool.original_name], *map(self.definition_hash, tool.uses)])
        return digest([*texts, self.upstreams[tool.upstream].address])

    def has(self, section: str, key: str) -> bool:
        """A tool needs no entry of its own: that holds only its overrides."""
        return key in self.tools if section == "tools" else (section, key) in self.entries

    def require(self, section: str, key: str) -> Json:
        """The entry's body, or NotFound with the nearest name."""
        body = self.body(section, key)
        if body is None:
            raise NotFound(section.removesuffix("s"), key, self.texts(section))
        return body

    def belonging_to(self, upstreams: Iterable[str]) -> list[Address]:
        """The entries of these upstreams and of their tools."""
        if not (names := set(upstreams)):
            return []
        return [
            (section, key)
            for section, key in self.entries
            if section in {"upstreams", "tools", DEFINITIONS} and upstream_of(key) in names
        ]

"""A tool: an upstream's pinned definition, read together with our overrides."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

from registry.policy.approvals.gates import Gate
from registry.policy.config.entries import Effect, ParameterPolicy, ToolPolicy
from registry.policy.config.sections import BUILT_IN
from registry.policy.resources.apps import with_served_view
from registry.policy.resources.uris import served_uri
from registry.policy.schemas.editing import parameters_of
from registry.policy.schemas.nested_names import nested_aliases, with_own_nested_names
from registry.policy.schemas.portable import PARAMETER_NAME, aliases_for, plain_name
from registry.policy.scripts.entry import COMPOSITE, CompositePolicy, key_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.definitions import hinted_effect, mend
from registry.policy.tools.repairs import Mirrored, mirrored_arguments
from registry.policy.upstreams.openapi.route import ROUTE, with_slashes_in

MAX_NAME_LENGTH = 64
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def served_name(prefix: str, original: str) -> str:
    """A name that every client accepts.

    One that had to be altered ends in a hash of what it was, so it stays unique without depending on other tools.
    """
    wanted = prefix + original
    if len(wanted) <= MAX_NAME_LENGTH and not _UNSAFE.search(wanted):
        return wanted
    mark = hashlib.sha256(wanted.encode(errors="replace")).hexdigest()[:6]
    return f"{_UNSAFE.sub('_', wanted)[: MAX_NAME_LENGTH - len(mark) - 1]}_{mark}"


@dataclass(frozen=True, eq=False)
class Tool:
    key: str
    upstream: str
    original_name: str
    name: str
    """The name that agents see."""
    original: Json
    """The pinned definition, mended where clients would reject it."""
    policy: ToolPolicy
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Its served forms, kept by `surface`."""
    route: Json | None = None
    """The pinned request of an HTTP API's operation. It is not part of `original`, and so is never served."""
    composite: CompositePolicy | None = None
    uses: tuple["Tool", ...] = field(default=(), repr=False)
    """What its script may call."""

    @property
    def is_built_in(self) -> bool:
        return self.upstream == BUILT_IN

    @property
    def runs_a_script(self) -> bool:
        return bool(self.composite or self.uses)

    @cached_property
    def lacks_a_tool(self) -> bool:
        """It is a composite, and a tool that it uses is gone, hidden, or not a plain read. No role is served it."""
        fit = [it for it in self.uses if it.effect == "read" and not (it.gate or it.policy.hidden)]
        return self.composite is not None and len(fit) < len(self.composite.uses)

    @cached_property
    def is_unclassified(self) -> bool:
        return self.policy.effect is None and hinted_effect(self.original) is None

    @cached_property
    def effect(self) -> Effect:
        return self.policy.effect or hinted_effect(self.original) or "destructive"

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """Its document's and ours. Ours only add, so that tagging a tool never lifts a denial."""
        return tuple(dict.fromkeys([*(self.route["tags"] if self.route else ()), *self.policy.tags]))

    @cached_property
    def permissions(self) -> tuple[str, ...]:
        """What a role's `allow` must match."""
        return (self.policy.permission,) if self.policy.permission else self._default_permissions

    @cached_property
    def deniable_as(self) -> tuple[str, ...]:
        """What a role's `deny` may match. A permission of its own makes a tool no less destructive."""
        return tuple(dict.fromkeys((*self.permissions, *self._default_permissions)))

    @cached_property
    def _default_permissions(self) -> tuple[str, ...]:
        scopes = (self.upstream, *(f"{self.upstream}.{tag}" for tag in self.tags))
        return tuple(f"{scope}:{self.effect}" for scope in scopes)

    @cached_property
    def is_external(self) -> bool:
        hinted = self.original.get("annotations", {}).get("openWorldHint")
        return (hinted if self.policy.open_world is None else self.policy.open_world) is not False

    @cached_property
    def gate(self) -> Gate | None:
        confirm = self.effect == "destructive" if self.policy.confirm is None else self.policy.confirm
        return confirm if isinstance(confirm, Gate) else Gate() if confirm else None

    @property
    def needs_approval(self) -> bool:
        """At least for some roles and arguments."""
        return self.gate is not None

    def takes(self, parameter: str) -> bool:
        """A schema that says nothing of its parameters takes any."""
        return self._parameters is None or parameter in self._parameters

    @cached_property
    def _parameters(self) -> frozenset[str] | None:
        if not self.original:  # It stands for an upstream's resources or prompts.
            return frozenset(["uri"] if self.key.endswith("/resources") else ["name", "arguments"])
        schema = self.original["inputSchema"]
        names = frozenset(parameters_of(schema))
        is_open = not names and "properties" not in schema and schema.get("additionalProperties") is not False
        return None if is_open else names

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The name under which a parameter is listed, for each whose own name is refused or misleads."""
        names = self._parameters or frozenset[str]()
        clearer = {name: plain_name(own) for name, own in self.respelled.items()}
        claimed = [name.casefold() for name in (*names, *clearer.values())]
        return aliases_for(names) | {
            name: it
            for name, it in clearer.items()
            if PARAMETER_NAME.fullmatch(it) and claimed.count(it.casefold()) == 1
        }

    @cached_property
    def respelled(self) -> dict[str, str]:
        """An HTTP API's own name, for each argument whose pinned name lost a comparison or gained a suffix."""
        places = self.route["parameters"] if self.route else {}
        own = {argument: place["name"] for argument, place in places.items()}
        return {it: name for it, name in own.items() if not PARAMETER_NAME.fullmatch(name) and plain_name(name) != it}

    def with_own_names(self, arguments: Any) -> Any:
        """The arguments as the upstream, and so every rule and gate, names them. One given twice keeps its alias."""
        if not ((self.aliases or self.nested_aliases) and isinstance(arguments, dict)):
            return arguments
        names = {alias: name for name, alias in self.aliases.items() if name not in arguments}
        own: dict[Any, Any] = {names.get(name, name): value for name, value in arguments.items()}
        return (
            with_own_nested_names(self.original["inputSchema"], self.nested_aliases, own)
            if self.nested_aliases
            else own
        )

    @cached_property
    def nested_aliases(self) -> dict[str, str]:
        return nested_aliases(self.original.get("inputSchema", {}))

    @cached_property
    def mirrored(self) -> Mirrored:
        return mirrored_arguments(self.original.get("inputSchema", {}))

    @cached_property
    def supplied(self) -> dict[str, ParameterPolicy]:
        """The parameters that the gateway fills in."""
        return {name: rule for name, rule in self.policy.parameters.items() if rule.is_supplied}


@lru_cache(maxsize=20_000)
def resolve_tool(key: str, definition: str, overrides: str, prefix: str | None) -> Tool:
    """Cached by the stored text, so that an edit to one tool of thousands recompiles one."""
    upstream, _, original_name = key.partition("/")
    policy = ToolPolicy.model_validate(json.loads(overrides))
    name = policy.name or served_name(f"{upstream}_" if prefix is None else prefix, original_name)
    pinned = mend(json.loads(definition))
    if route := pinned.pop(ROUTE, None):
        route = with_slashes_in(route, [name for name, rule in policy.parameters.items() if rule.multi_segment])
    pinned = with_served_view(pinned, partial(served_uri, upstream, as_is=prefix == ""))
    return Tool(key, upstream, original_name, name, pinned, policy, route=route)


@lru_cache(maxsize=2_000)
def resolve_composite(name: str, text: str, overrides: str, uses: tuple[Tool, ...]) -> Tool:
    """Its entry stands where an upstream's pinned definition would."""
    composite = CompositePolicy.model_validate(json.loads(text))
    policy = ToolPolicy.model_validate(json.loads(overrides))
    hints = {"readOnlyHint": True, "openWorldHint": any(tool.is_external for tool in uses)}
    wording = {"description": composite.description} if composite.description else {}
    definition = mend({"name": name, **wording, "inputSchema": composite.input_schema, "annotations": hints})
    return Tool(key_of(name), COMPOSITE, name, policy.name or name, definition, policy, composite=composite, uses=uses)

"""Materials are an upstream's resources and prompts. This says which of them a role has, and by what names.

They are not pinned as tools are, because they come and go with the upstream's data. So the policy holds patterns.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from registry.policy.config.entries import RolePolicy, ScenePolicy, ToolPolicy, UpstreamPolicy
from registry.policy.config.patterns import matcher
from registry.policy.config.snapshot import Snapshot
from registry.policy.config.widening import Edit
from registry.policy.resources import uris
from registry.policy.resources.apps import view_of
from registry.policy.teams.sharing import shared_with
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.relays import ASKS

Kind = Literal["resources", "prompts"]
KINDS: tuple[Kind, ...] = ("resources", "prompts")
Patterns = tuple[str, ...]
_ALL = ("*",)
_AS_A_READ = {kind: ToolPolicy(effect="read", tags=(kind,)) for kind in ("resources", "prompts")}
"""The tag makes `wiki.resources:read` mean in a rule what it means in a role."""


@dataclass(frozen=True)
class Grant:
    """What one role, in its scenes, has of one upstream's resources or prompts."""

    upstream: str
    kind: Kind
    prefix: str
    layers: tuple[Patterns, ...]
    """The upstream's patterns, what its owner shares, the role's, then each scene's. Every layer must match."""
    denied: Patterns

    def covers(self, original: str) -> bool:
        if self.kind == "resources" and not uris.is_plain(original):
            return False
        readings = uris.readings(original) if self.denied else ()
        allowed = all(any(_allows(pattern, original) for pattern in layer) for layer in self.layers)
        return allowed and not any(map(matcher(self._denied_loosely), readings))

    @cached_property
    def _denied_loosely(self) -> list[str]:
        return [uris.loosely(pattern) for pattern in self.denied]

    def served(self, original: str) -> str:
        if self.kind == "prompts":
            return self.prefix + original
        return uris.served_uri(self.upstream, original, as_is=not self.prefix)

    @property
    def scope(self) -> str:
        narrowing = [" or ".join(layer) for layer in dict.fromkeys(self.layers) if "*" not in layer]
        which = f"those matching {', and also '.join(narrowing)}" if narrowing else "all"
        return f"{which}, except {', '.join(self.denied)}" if self.denied else which

    def is_within(self, other: "Grant") -> bool:
        layers = zip(self.layers, other.layers, strict=True)
        narrower = all(all(map(matcher(theirs), ours)) for ours, theirs in layers)
        return narrower and all(map(matcher(self.denied), other.denied))


def _allows(pattern: str, original: str) -> bool:
    """`*.md` must not let in `keys.txt?.md`."""
    matches = matcher([pattern])
    return matches(original) and ("?" in pattern or "#" in pattern or matches(uris.without_suffix(original)))


def grants(snapshot: Snapshot, role: str, scenes: Sequence[str], kind: Kind) -> tuple[Grant, ...]:
    key = ("grants", role, tuple(scenes), kind)
    kept: tuple[Grant, ...] | None = snapshot.memo.get(key)
    if kept is None:
        rules = snapshot.includes.patterns(role)
        selections = [snapshot.scenes.get(scene, ScenePolicy()).tools for scene in scenes]
        made = (
            _grant(name, upstream, kind, rules, selections, shared_with(snapshot, role, name))
            for name, upstream in _offering(snapshot, kind)
        )
        kept = snapshot.memo[key] = tuple(filter(None, made))
    return kept


def all_grants(snapshot: Snapshot, role: str, scene: str | None) -> list[Grant]:
    return [grant for kind in KINDS for grant in grants(snapshot, role, [scene] if scene else [], kind)]


def find(snapshot: Snapshot, held: Sequence[Grant], served: str, *, template: bool = False) -> tuple[Grant, str] | None:
    """The grant that covers a served URI or name, and the upstream's own. Who owns a name never varies by role."""
    if not held:
        return None
    offering = {name: _prefix(name, upstream) for name, upstream in _offering(snapshot, held[0].kind)}
    if held[0].kind == "prompts":
        fitting = (name for name, prefix in offering.items() if served.startswith(prefix))
        owner = max(fitting, key=lambda name: len(offering[name]), default=None)
        original = served.removeprefix(offering.get(owner or "", ""))
    else:
        owner, original = uris.unwrapped(served)
        owner = owner or next((name for name, prefix in offering.items() if not prefix), None)
    grant = next((grant for grant in held if grant.upstream == owner), None)
    # A view can also be read by the form that other resources have.
    is_its_name = grant and (grant.served(original) == served or (grant.prefix and served.startswith(uris.SCHEME)))
    if grant and is_its_name and grant.covers(uris.filled(original, {}) if template else original):
        return grant, original
    return None


def as_a_tool(upstream: str, kind: Kind, original: str, name: str) -> Tool:
    """The pipeline and the rules take an upstream's resources as one read-only tool, and its prompts as another."""
    return Tool(f"{upstream}/{kind}", upstream, original, name, {}, _AS_A_READ[kind])


def standing_for(snapshot: Snapshot, role: str, grant: Grant, original: str, name: str) -> ServedTool:
    tool = as_a_tool(grant.upstream, grant.kind, original, name)
    return ServedTool(tool, {"inputSchema": {"type": "object"}}, rules=snapshot.rulebook.covering(role, tool))


def _offering(snapshot: Snapshot, kind: Kind) -> Iterator[tuple[str, UpstreamPolicy]]:
    return ((name, upstream) for name, upstream in snapshot.upstreams.items() if getattr(upstream, kind))


def _prefix(name: str, upstream: UpstreamPolicy) -> str:
    return f"{name}_" if upstream.prefix is None else upstream.prefix


def _grant(
    name: str,
    upstream: UpstreamPolicy,
    kind: Kind,
    role: RolePolicy,
    scenes: list[Patterns],
    shared: Patterns | None = None,
) -> Grant | None:
    def of_role(patterns: Patterns, *, denying: bool) -> Patterns:
        holds = matcher([pattern.lower() for pattern in patterns if "/" not in pattern])
        if holds(f"{name}:read".lower()) or holds(f"{name}.{kind}:read".lower()):
            return _ALL
        return _by_key(patterns, name, kind, denying=denying)

    selected = (_ALL if "*" in scene else _by_key(scene, name, kind, denying=False) for scene in scenes)
    in_reach = _ALL if shared is None else of_role(shared, denying=False)
    layers = (getattr(upstream, kind), in_reach, of_role(role.allow, denying=False), *selected)
    denied = of_role(role.deny, denying=True)
    return Grant(name, kind, _prefix(name, upstream), layers, denied) if all(layers) and "*" not in denied else None


def _by_key(patterns: Patterns, upstream: str, kind: Kind, *, denying: bool) -> Patterns:
    """`files/resources/X` names X, and `files/*` everything. `files/*X`, written with tools in mind, only denies."""
    found = []
    for head, slash, rest in (pattern.partition("/") for pattern in patterns):
        if slash and matcher([head])(upstream):
            if rest.startswith(f"{kind}/"):
                found.append(rest.removeprefix(f"{kind}/"))
            elif rest == "*" or (denying and rest.startswith("*")):
                found.append(rest)
    return tuple(found)


def names_material(snapshot: Snapshot, pattern: str) -> bool:
    """Whether a role's or a scene's pattern has a bearing on resources or prompts."""
    role = RolePolicy(allow=(pattern,))
    return any(_grant(name, it, kind, role, []) for kind in KINDS for name, it in _offering(snapshot, kind))


def clashes(snapshot: Snapshot) -> Iterator[str]:
    for kind in KINDS:
        sharing = defaultdict(list)
        for name, upstream in _offering(snapshot, kind):
            sharing[_prefix(name, upstream)].append(name)
        for prefix, names in sharing.items():
            if len(names) > 1 and (kind == "prompts" or not prefix):
                yield f"The {kind} of {' and '.join(names)} could not be told apart. Give each a prefix of its own."


def of_isolation(edit: Edit) -> Iterator[str]:
    if edit.was and not edit.now:
        yield edit.say("{key} is no longer isolated: agents will share its state.")
    elif edit.was == "session" and edit.now is True:
        yield edit.say("{key} is no longer isolated for each session: an agent's sessions will share its state.")


def relay_warnings(snapshot: Snapshot) -> Iterator[str]:
    for name, upstream in snapshot.upstreams.items():
        per_call = [relay for relay in upstream.relay if relay == "logging" or relay in ASKS.values()]
        if per_call and not upstream.isolated and (upstream.command or upstream.transport == "sse"):
            yield (
                f"{name} has one connection for all agents, so {', '.join(per_call)} will stop being relayed once a "
                "second agent calls it. Make it isolated."
            )
        if "subscriptions" in upstream.relay and not upstream.resources:
            yield f"{name} relays subscriptions but serves no resources. Turn its resources on."


def view_warnings(snapshot: Snapshot) -> Iterator[str]:
    unread = defaultdict(list)
    for tool in snapshot.tools.values():
        view = None if tool.policy.hidden else view_of(tool.original)
        if view and (upstream := snapshot.upstreams[tool.upstream]).kind != "catalog":
            original = uris.unwrapped(view)[1]
            if not any(_allows(pattern, original) for pattern in upstream.resources):
                unread[tool.upstream].append(original)
    for name, views in unread.items():
        yield f"Tools of {name} have a view, such as {views[0]}, that no client can read. Add ui://* to its resources."


def widenings(before: Snapshot, after: Snapshot) -> Iterator[str]:
    edited = [name for name, scene in after.scenes.items() if before.scenes.get(name, scene).tools != scene.tools]
    for role in after.roles:
        for scenes in [(), *((name,) for name in edited)]:
            for kind in KINDS:
                had = {grant.upstream: grant for grant in grants(before, role, scenes, kind)}
                for grant in grants(after, role, scenes, kind):
                    if grant.upstream not in had or not grant.is_within(had[grant.upstream]):
                        where = f" in scene {scenes[0]}" if scenes else ""
                        yield f"Role {role}{where} gains {kind} of {grant.upstream}: {grant.scope}."


def of_relays(edit: Edit) -> Iterator[str]:
    had = edit.diff.before.upstreams[edit.key].relay if edit.key in edit.diff.before.upstreams else ()
    if added := [relay for relay in edit.diff.after.upstreams[edit.key].relay if relay not in had]:
        yield f"{edit.key} may now reach agents' clients with {', '.join(added)}."

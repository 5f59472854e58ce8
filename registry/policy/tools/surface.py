"""What one role sees in one scene. The endpoint, the preview, the token count and the diff all ask here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from registry.policy.config.entries import RolePolicy, ScenePolicy
from registry.policy.config.patterns import matcher, selected_by
from registry.policy.config.snapshot import Snapshot
from registry.policy.resources.apps import is_for_views, view_of
from registry.policy.results.reading_on import READ_RESULT
from registry.policy.runs.tools import RUN_TOOLS
from registry.policy.scripts.agent_tool import script_tool
from registry.policy.teams.sharing import tools_held_by
from registry.policy.text.jsontext import Json
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.mentions import linked
from registry.policy.tools.search import meta_tools
from registry.policy.tools.served import ServedTool, serve
from registry.policy.tools.tool import Tool

_MAX_KEPT = 1024


@dataclass(frozen=True, eq=False)
class Surface:
    listed: tuple[ServedTool, ...]
    searchable: tuple[ServedTool, ...] = ()
    """In search mode, the upstreams' tools, whether pinned to the list or not."""
    reads_on: bool = False
    """Whether the last listed is the tool that reads on in cut results. It gives no access of its own."""
    instructions_by_upstream: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def instructions(self) -> str:
        """Those of the upstreams whose tools it holds, as a client is given them when it connects."""
        return "\n\n".join(self.instructions_by_upstream.values())

    @property
    def held(self) -> tuple[ServedTool, ...]:
        """What the role can do, however it finds it."""
        return self.searchable or (self.listed[:-1] if self.reads_on else self.listed)

    @cached_property
    def callable(self) -> Mapping[str, ServedTool]:
        """By served name. Nothing else can be called."""
        return {served.tool.name: served for served in (*self.searchable, *self.listed)}

    @cached_property
    def names_in_views(self) -> Mapping[str, str]:
        """An app's view knows tools by its server's names. This gives the served name, where only one can be meant."""
        with_views = {it.tool.upstream for it in self.held if view_of(it.definition)}
        tools = [it.tool for it in self.held if it.tool.upstream in with_views and is_for_views(it.definition)]
        counts = Counter(tool.original_name for tool in tools)
        own = (tool for tool in tools if counts[tool.original_name] == 1 and tool.original_name not in self.callable)
        return {tool.original_name: tool.name for tool in own}

    @cached_property
    def by_key(self) -> Mapping[str, ServedTool]:
        return {served.tool.key: served for served in self.held}

    @property
    def definitions(self) -> list[Json]:
        return [served.listed for served in self.listed]

    @property
    def text(self) -> str:
        """The `tools` array, exactly as it is sent."""
        return f"[{','.join(served.text for served in self.listed)}]"

    @cached_property
    def encoded(self) -> bytes:
        return self.text.encode()

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.text) + self.instruction_tokens if self.listed else 0

    @cached_property
    def core_tokens(self) -> int:
        core = f"[{','.join(served.core_text for served in self.listed)}]"
        return count_tokens(core) + self.instruction_tokens if self.listed else 0

    @cached_property
    def instruction_tokens(self) -> int:
        return count_tokens(self.instructions) if self.instructions else 0


def surface(
    snapshot: Snapshot,
    role: str,
    scene: str | tuple[str, ...] | None = None,
    suspended: frozenset[str] = frozenset(),
    *,
    in_run: bool = False,
) -> Surface:
    """Several scenes each narrow the last. A role or scene that does not exist holds nothing."""
    scenes = (scene,) if isinstance(scene, str) else scene or ()
    with_run_tools = in_run and role in snapshot.roles and snapshot.roles[role].run_tools
    kept: Surface | None = snapshot.memo.get((role, scenes, suspended, with_run_tools))
    if kept is not None:
        return kept

    tools = [tool for tool in tools_held_by(snapshot, role) if not tool.policy.hidden and tool.key not in suspended]
    for name in scenes:
        tools = list(filter(selected_by(snapshot.scenes.get(name, ScenePolicy())), tools))
    tools = with_what_they_use(tools)
    if built_in := [*(RUN_TOOLS if with_run_tools else ()), *_for_scripts(snapshot.roles.get(role), tools)]:
        taken = {tool.name for tool in tools}
        tools += [tool for tool in built_in if tool.name not in taken]
    visible = {tool.key: tool for tool in tools}
    made = Surface(tuple(serve(tool, visible, role, snapshot.rulebook.covering(role, tool)) for tool in tools))
    if role in snapshot.roles and snapshot.roles[role].compact:
        made = Surface(tuple(served.compacted for served in made.listed))
    if role in snapshot.roles and snapshot.roles[role].discovery == "search":
        made = _searched(made, snapshot.roles[role])
    made = replace(made, instructions_by_upstream=_instructions(snapshot, visible))
    if any(tool.policy.max_result_tokens for tool in tools):
        made = _reading_on(made, [snapshot.roles[role], *(snapshot.scenes[name] for name in scenes)])

    if len(snapshot.memo) >= _MAX_KEPT:
        snapshot.memo.clear()
    snapshot.memo[role, scenes, suspended, with_run_tools] = made
    return made


def with_what_they_use(tools: list[Tool]) -> list[Tool]:
    """Without the composites that need a tool which is not among these."""
    present = set(tools)
    return [it for it in tools if not it.composite or (not it.lacks_a_tool and present.issuperset(it.uses))]


def _instructions(snapshot: Snapshot, visible: Mapping[str, Tool]) -> dict[str, str]:
    """To a client we are one server, so each upstream's come under a heading that says which tools they concern."""
    parts = {}
    for name in sorted({tool.upstream for tool in visible.values()} & snapshot.upstreams.keys()):
        upstream = snapshot.upstreams[name]
        if isinstance(upstream.instructions, str):
            text = linked(upstream.instructions, {key: tool.name for key, tool in visible.items()})
        else:
            text = snapshot.pinned_instructions(name) if upstream.instructions else ""
        if text:
            prefix = f"{name}_" if upstream.prefix is None else upstream.prefix
            parts[name] = f"# {name}{f' (tools named {prefix}*)' if prefix else ''}\n{text}"
    return parts


def _for_scripts(role: RolePolicy | None, tools: list[Tool]) -> list[Tool]:
    tool = script_tool(tools, searches=role.discovery == "search") if role and role.scripts else None
    return [tool] if tool else []


def _reading_on(seen: Surface, ceilings: list[RolePolicy | ScenePolicy]) -> Surface:
    """It never takes a list past a ceiling, nor a name from an upstream's tool."""
    wider = replace(seen, listed=(*seen.listed, serve(READ_RESULT, {})), reads_on=True)
    is_over = any(
        (it.max_tools and len(wider.listed) > it.max_tools) or (it.max_tokens and wider.tokens > it.max_tokens)
        for it in ceilings
    )
    return seen if is_over or READ_RESULT.name in seen.callable else wider


def _searched(whole: Surface, role: RolePolicy) -> Surface:
    searchable = tuple(served for served in whole.listed if not served.tool.is_built_in)
    if not searchable:
        return whole
    is_pinned = matcher(role.pinned)
    kept = [served for served in whole.listed if served.tool.is_built_in or is_pinned(served.tool.key)]
    return Surface((*(serve(tool, {}) for tool in meta_tools([it.tool for it in searchable])), *kept), searchable)

"""Rules that span entries: what an edit must refer to, and what stops a snapshot from being published."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from registry.policy.approvals.dry_runs import mapping_problem
from registry.policy.config.entries import RolePolicy, ScenePolicy
from registry.policy.config.patterns import denied_by, granted_by, selected_by
from registry.policy.config.sections import Path
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import did_you_mean
from registry.policy.resources import access
from registry.policy.results.fixed_tools import fix_problems
from registry.policy.rules import checks as rules
from registry.policy.schemas.editing import parameters_of
from registry.policy.schemas.validators import compile_schema
from registry.policy.scripts.checks import composite_blockers, composite_warnings, unfit_overrides
from registry.policy.teams import checks as teams
from registry.policy.tools.mentions import references, stray_names
from registry.policy.tools.surface import Surface, surface
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.hints import hint_warnings
from registry.policy.upstreams.openapi.auth import NO_PLACE, lacks_a_place


def override_problems(snapshot: Snapshot, tool: Tool) -> list[tuple[Path, str]]:
    """Where a tool's overrides name a tool or a parameter that does not exist, or fix a value that cannot be sent."""
    problems: list[tuple[Path, str]] = [
        (_field_naming(tool, key), f"There is no tool {key!r}.{did_you_mean(key, snapshot.tools)}")
        for key in references(tool)
        if key not in snapshot.tools
    ]
    schema = tool.original["inputSchema"]
    known = parameters_of(schema)
    for name, rule in tool.policy.parameters.items():
        # A schema that lists no parameters takes any.
        if name not in known and (known or not rule.is_supplied):
            problems.append((("parameters", name), f"The tool has no parameter {name!r}.{did_you_mean(name, known)}"))
        elif rule.value is not None:
            errors = compile_schema(schema).iter_errors({name: rule.value})
            if wrong := next((error for error in errors if error.instance_path[:1] == [name]), None):
                problems.append((("parameters", name, "value"), f"The tool would refuse this: {wrong.message}."))
    problems += unfit_overrides(tool)
    if problem := mapping_problem(snapshot, tool):
        problems.append((("dry_run",), problem))
    return [*problems, *_gate_problems(snapshot, tool, known), *fix_problems(snapshot.tools, tool)]


def _gate_problems(snapshot: Snapshot, tool: Tool, parameters: Collection[str]) -> Iterator[tuple[Path, str]]:
    """A misspelt role would leave the real one ungated."""
    for role in tool.gate.roles if tool.gate else ():
        if role not in snapshot.roles:
            yield ("confirm", "roles"), f"There is no role {role!r}.{did_you_mean(role, snapshot.roles)}"
    for index, condition in enumerate(tool.gate.when if tool.gate else ()):
        name = condition.argument
        if parameters and name not in parameters and name.partition(".")[0] not in parameters:
            message = f"The tool has no parameter {name!r}.{did_you_mean(name, parameters)}"
            yield ("confirm", "when", index, "argument"), message


def own_numbers(tool: Tool) -> Iterator[tuple[str, str]]:
    """Each parameter that takes `from_caller: id`, as what is wrong with that and what to do."""
    for name in (name for name, rule in tool.supplied.items() if rule.from_caller == "id"):
        yield (
            f"{name} takes from_caller: id, which is the person's number in Toolweir. "
            f"In {tool.upstream}, that number may be someone else's.",
            "Use from_caller: identity, and set each person's identity under People.",
        )


def _field_naming(tool: Tool, key: str) -> Path:
    fields = tool.policy.model_dump(exclude_defaults=True)
    return (next((name for name, value in fields.items() if f"[[{key}]]" in str(value)), "confused_with"),)


def blockers(snapshot: Snapshot) -> list[str]:
    """Why the snapshot cannot be published."""
    found = [
        *_name_clashes(snapshot),
        *access.clashes(snapshot),
        *composite_blockers(snapshot),
        *rules.blockers(snapshot),
        *teams.blockers(snapshot),
    ]
    for role, limits in snapshot.roles.items():
        if limits.run_profile and limits.run_profile not in snapshot.profiles:
            found.append(f"Role {role} names the run profile {limits.run_profile}, which does not exist. Add it.")
        found += past_ceilings(snapshot, role)
        found += _shadowed(role, surface(snapshot, role))
    return found


def past_ceilings(snapshot: Snapshot, role: str) -> Iterator[str]:
    limits = snapshot.roles[role]
    if limits.max_tools or limits.max_tokens:
        yield from _over_ceiling(f"Role {role}", surface(snapshot, role), limits)
    for name, scene in snapshot.scenes.items():
        # A team's ceiling binds its own roles, and cannot hold up anyone else's.
        binds = snapshot.owners.of("scenes", name) in (None, snapshot.owners.of_role(role))
        if binds and (scene.max_tools or scene.max_tokens):
            yield from _over_ceiling(f"Scene {name} for role {role}", surface(snapshot, role, name), scene)


def _name_clashes(snapshot: Snapshot) -> Iterator[str]:
    keys_by_name = defaultdict(list)
    for tool in snapshot.tools.values():
        if not tool.policy.hidden:
            keys_by_name[tool.name].append(tool.key)
    for name, keys in keys_by_name.items():
        if len(keys) > 1:
            yield f"{' and '.join(keys)} clash: each would be served as {name}. Rename or hide one, or change a prefix."


def _shadowed(role: str, seen: Surface) -> Iterator[str]:
    own = {served.tool.name for served in seen.listed if served.tool.is_built_in}
    for tool in (served.tool for served in seen.searchable if served.tool.name in own):
        yield f"Role {role} searches with {tool.name}, which is also the name of {tool.key}. Rename that tool."


def _over_ceiling(subject: str, seen: Surface, limits: RolePolicy | ScenePolicy) -> Iterator[str]:
    fix = "Take tools away, or raise the ceiling."
    if limits.max_tools and len(seen.listed) > limits.max_tools:
        yield f"{subject} would list {len(seen.listed):,} tools, past its max_tools of {limits.max_tools:,}. {fix}"
    if limits.max_tokens and seen.tokens > limits.max_tokens:
        yield f"{subject} would list {seen.tokens:,} tokens, past its max_tokens of {limits.max_tokens:,}. {fix}"


def warnings(snapshot: Snapshot) -> list[str]:
    """What is probably a mistake, but does not stop publishing."""
    tools = snapshot.tools.values()
    found = [
        f"{key}: {message}"
        for key in snapshot.texts("tools")
        if key in snapshot.tools
        for _, message in override_problems(snapshot, snapshot.tools[key])
    ]
    edited = [snapshot.tools[key] for key in snapshot.texts("tools") if key in snapshot.tools]
    found += [warning for tool in edited for warning in (*stray_names(tool, snapshot.tools), *hint_warnings(tool))]
    found += [f"{tool.key}: {fault} {fix}" for tool in edited for fault, fix in own_numbers(tool)]
    found += [
        *access.relay_warnings(snapshot),
        *access.view_warnings(snapshot),
        *composite_warnings(snapshot),
        *rules.warnings(snapshot),
        *teams.warnings(snapshot),
    ]
    found += [
        f"{name}: {NO_PLACE}"
        for name, upstream in snapshot.upstreams.items()
        if upstream.auth and (routes := [it.route for it in tools if it.upstream == name and it.route])
        if lacks_a_place(upstream.auth.given, routes)
    ]
    for name, role in snapshot.roles.items():
        found += [
            f"Role {name}: the pattern {pattern!r} matches no tool."
            for pattern, matches in (
                *((it, granted_by(RolePolicy(allow=(it,)))) for it in role.allow),
                *((it, denied_by([it])) for it in role.deny),
            )
            if not access.names_material(snapshot, pattern)
            if pattern not in snapshot.tools and tools and not any(map(matches, tools))
        ]
        found += [
            f"Role {name}: the pinned pattern {pattern!r} matches no tool. Write it as upstream/original_name."
            for pattern in role.pinned
            if not any(map(selected_by(ScenePolicy(tools=(pattern,))), tools))
        ]
    for name, scene in snapshot.scenes.items():
        found += [
            f"Scene {name}: the pattern {pattern!r} matches no tool. Write it as upstream/original_name."
            for pattern in scene.tools
            if not ("/" in pattern and access.names_material(snapshot, pattern))
            if pattern not in snapshot.tools and not any(map(selected_by(ScenePolicy(tools=(pattern,))), tools))
        ]
    return found

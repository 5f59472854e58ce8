"""Patterns in roles and scenes. `*` stands for any run of characters; nothing else is special."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from registry.policy.config.entries import RolePolicy, ScenePolicy
from registry.policy.tools.tool import Tool


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(re.sub(r"([?\[])", r"[\1]", pattern)))


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    exact = {pattern for pattern in patterns if "*" not in pattern}
    wild = [_compile(pattern) for pattern in patterns if "*" in pattern]
    return lambda text: text in exact or any(pattern.match(text) for pattern in wild)


def _over_permissions(patterns: Iterable[str]) -> Callable[[tuple[str, ...]], bool]:
    matches = matcher([pattern.lower() for pattern in patterns if "/" not in pattern])
    return cache(lambda permissions: any(matches(permission.lower()) for permission in permissions))


def _over_keys(patterns: Iterable[str]) -> Callable[[str], bool]:
    return matcher([pattern for pattern in patterns if "/" in pattern])


def granted_by(role: RolePolicy) -> Callable[[Tool], bool]:
    """Whether the role holds a tool.

    A permission set on a tool replaces every default way of granting it, by key too, so that setting one narrows
    every role with no other edit. It lifts no denial. A composite comes with the tools that it uses.
    """
    allows, allows_key, denies = _over_permissions(role.allow), _over_keys(role.allow), denied_by(role.deny)

    def holds(tool: Tool) -> bool:
        allowed = allows(tool.permissions) or (tool.policy.permission is None and allows_key(tool.key))
        if tool.composite:
            allowed = (allowed or not tool.policy.permission) and not tool.lacks_a_tool and all(map(holds, tool.uses))
        return allowed and not denies(tool)

    return holds


def may_be_granted_by(role: RolePolicy) -> Callable[[str, Iterable[tuple[str, ...]]], bool]:
    """Whether the role may hold any tool of an upstream whose tools have these permissions. In doubt it may."""
    allows, starts = _over_permissions(role.allow), {it.partition("*")[0] for it in role.allow if "/" in it}

    def may_hold(upstream: str, permissions: Iterable[tuple[str, ...]]) -> bool:
        prefix = f"{upstream}/"
        return any(map(allows, permissions)) or any(it.startswith(prefix) or prefix.startswith(it) for it in starts)

    return may_hold


def denied_by(patterns: Iterable[str]) -> Callable[[Tool], bool]:
    denies, denies_key = _over_permissions(patterns), _over_keys(patterns)
    return lambda tool: denies(tool.deniable_as) or denies_key(tool.key)


def selected_by(scene: ScenePolicy) -> Callable[[Tool], bool]:
    matches = matcher(scene.tools)
    return lambda tool: matches(tool.key) or (bool(tool.uses) and all(matches(it.key) for it in tool.uses))

"""Why a composite cannot work."""

from collections.abc import Iterator, Mapping

from registry.policy.config.sections import Path
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import did_you_mean
from registry.policy.results.fixed_tools import is_free_read
from registry.policy.scripts.entry import COMPOSITE, CompositePolicy, key_of
from registry.policy.scripts.source import read_source
from registry.policy.text.jsontext import storable
from registry.policy.tools.mentions import references
from registry.policy.tools.tool import Tool

_NAME_TAKEN = f"An upstream is named {COMPOSITE}, which composite tools have in their keys. Give it another name first."


def composite_problems(snapshot: Snapshot, name: str) -> list[tuple[Path, str]]:
    if COMPOSITE in snapshot.upstreams:
        return [((), _NAME_TAKEN)]
    composite, tools = snapshot.composites[name], snapshot.tools
    problems: list[tuple[Path, str]] = [
        (("uses",), problem) for key in composite.uses if (problem := _unfit(key, tools))
    ]
    problems += [(("script",), problem) for problem in _script_problems(composite, tools)]
    named = (key for key in references(tools[key_of(name)]) if f"[[{key}]]" in (composite.description or ""))
    return problems + [(("description",), _missing(key, tools)) for key in named if key not in tools]


def _missing(key: str, tools: Mapping[str, Tool]) -> str:
    return f"There is no tool {key!r}.{did_you_mean(key, tools)}"


def _unfit(key: str, tools: Mapping[str, Tool]) -> str | None:
    if key not in tools:
        return _missing(key, tools)
    if tools[key].composite:
        return f"{key} is a composite itself. Use the tools that it uses."
    if not is_free_read(tools[key]):
        return f"{key} cannot be called by a script: it must be a read that needs no approval."
    return None


def _script_problems(composite: CompositePolicy, tools: Mapping[str, Tool]) -> Iterator[str]:
    source = read_source(composite.script)
    if source.syntax_error:
        yield f"This is not valid Python. {source.syntax_error}"
    if not source.has_result:
        yield "The script has no result. End it with an expression, such as the name of a variable."
    for name in source.called:
        if name in tools and name not in composite.uses:
            yield f"The script calls {name}, which is not in `uses`. Add it there."
        elif name not in composite.uses:
            served = next((f" Did you mean {key!r}?" for key, tool in tools.items() if tool.name == name), "")
            hint = served or did_you_mean(name, composite.uses)
            yield f"The script calls {storable(name, 100)!r}, which is not the key of a tool in `uses`.{hint}"


def composite_blockers(snapshot: Snapshot) -> list[str]:
    return [_NAME_TAKEN] if snapshot.composites and COMPOSITE in snapshot.upstreams else []


def composite_warnings(snapshot: Snapshot) -> Iterator[str]:
    """An edit cannot bring these about, but a change to the tools that a composite uses can."""
    for name in snapshot.composites if COMPOSITE not in snapshot.upstreams else ():
        for path, problem in composite_problems(snapshot, name):
            yield f"{key_of(name)}{' is served to no role' if path == ('uses',) else ''}: {problem}"
        for used in snapshot.tools[key_of(name)].uses:
            if used.policy.hidden:
                yield f"{key_of(name)} is served to no role: it uses {used.key}, which is hidden."


def unfit_overrides(tool: Tool) -> Iterator[tuple[Path, str]]:
    """A composite's wording, limits and visibility are set under `tools`, like any tool's."""
    if tool.composite and tool.policy.effect not in (None, "read"):
        yield ("effect",), "A composite only reads."
    if tool.composite and tool.policy.dry_run:
        yield ("dry_run",), "A composite only reads, so it needs no dry run."

"""The ways in which a change to a tool lets agents do or read more. The fields that name these judges call them.

They compare the tool as it works, so an accepted change to its definition is judged as an edit of ours would be.
"""

from collections.abc import Iterator

from registry.policy.config.widening import Edit
from registry.policy.results.fixed_tools import fixes_of
from registry.policy.results.fixes import Fixes
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.hints import understated


def sides(edit: Edit) -> tuple[Tool, Tool]:
    return edit.diff.before.tools[edit.key], edit.diff.after.tools[edit.key]


def of_gate(edit: Edit) -> Iterator[str]:
    """A tool that a role gains is reported as that, with its gate."""
    was, now = sides(edit)
    if not was.gate or edit.key not in edit.diff.kept_keys:
        return
    if not now.gate:
        yield f"{now.name} no longer needs approval."
    elif not now.gate.is_as_strict_as(was.gate):
        yield f"The rule for approving {now.name} is less strict."


def of_declared_effect(edit: Edit) -> Iterator[str]:
    was, now = (understated(tool).get("effect") for tool in sides(edit))
    if now and now != was and edit.key in edit.diff.kept_keys:
        yield f"{edit.name} is served as a {edit.now}, though its upstream declares it {now}."


def of_dry_run(edit: Edit) -> Iterator[str]:
    if sides(edit)[1].gate and edit.now not in (None, edit.was):
        yield f"{edit.name} can be called without approval through a new dry run."


def of_parameter(edit: Edit) -> Iterator[str]:
    name = edit.path[1]
    was, now = (tool.supplied.get(name) for tool in sides(edit))
    if was and not now:
        yield f"Agents may now choose the parameter {name} of {edit.name}."
    elif was and now and now.model_dump_json(exclude={"description"}) != was.model_dump_json(exclude={"description"}):
        yield f"The value that {edit.name} is given for {name} changes."


def _fixes(edit: Edit) -> tuple[Fixes, Fixes]:
    was, now = sides(edit)
    return fixes_of(was, edit.diff.before.tools), fixes_of(now, edit.diff.after.tools)


def of_select(edit: Edit) -> Iterator[str]:
    was, now = _fixes(edit)
    if was.selects and not now.selects:
        yield f"Results of {edit.name} show every field, and no longer only {', '.join(was.select)}."
    elif was.selects and (more := [path for path in now.select if path not in was.select]):
        yield f"Results of {edit.name} also show {', '.join(more)}."


def of_rows(edit: Edit) -> Iterator[str]:
    was, now = _fixes(edit)
    if was.selects and now.selects and was.rows != now.rows:
        yield f"The choice of fields in {edit.name} applies to another part of its results."


def of_filters(edit: Edit) -> Iterator[str]:
    """Asking which rows match tells what a field holds, though it is never shown."""
    was, now = _fixes(edit)
    known = {*now.select, *now.added_fields, *(rule.field for _, rule in was.filters)}
    if was.selects and now.selects and (unseen := [rule.field for _, rule in now.filters if rule.field not in known]):
        yield f"{edit.name} can be filtered by {', '.join(dict.fromkeys(unseen))}, which its results do not show."


def of_expansions(edit: Edit) -> Iterator[str]:
    """An agent could call the detail tool itself, so only what a `select` on either tool held back is new."""
    was, now = _fixes(edit)
    had = {(it.tool, path, *it.join.items()) for it in was.expansions for path in it.fields.values()}
    for it in now.expansions:
        added = [name for name, path in it.fields.items() if (it.tool, path, *it.join.items()) not in had]
        if added and (was.selects or edit.diff.after.tools[it.tool].policy.select):
            yield f"Results of {edit.name} also show {', '.join(added)}, from {it.tool}."

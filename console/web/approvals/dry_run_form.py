"""The tool editor's card that says how the upstream previews a call."""

from functools import partial

from console.web.approvals.condition_text import argument_type, read_operand, show_operand
from console.web.forms import fields
from console.web.forms.entry_form import Group, Layout
from registry.policy.config.sections import InvalidEntry
from registry.policy.config.snapshot import Snapshot
from registry.policy.schemas.editing import parameters_of
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool


def dry_run_group(draft: Snapshot, tool: Tool, *, may_map: bool) -> Group:
    ways: dict[str | None, str] = {None: "None"}
    for name in parameters_of(tool.original["inputSchema"]):
        ways[_way("argument", name)] = f"Set its argument {name}"
    for other in draft.tools.values():
        if other.upstream == tool.upstream and other.effect == "read" and not other.gate and other is not tool:
            ways[_way("tool", other.key)] = f"Call {other.key} instead"
    if mapping := tool.policy.dry_run:
        kind, name = ("tool", mapping.tool) if mapping.tool else ("argument", mapping.argument or "")
        ways.setdefault(_way(kind, name), f"The {kind} {name}")
    trusted = "Agents use it without approval, so choose only what the upstream really supports."
    labels = {way: jsontext.storable(label, 200) for way, label in ways.items()}
    row = [
        fields.line(("dry_run", "switch"), "Value that switches it on", placeholder="true"),
        fields.choice(("dry_run", "way"), "How to preview a call", labels, help=trusted),
    ]
    for entry_field in row:
        entry_field.widget.attrs["disabled"] = not may_map
    layout = Layout("dry_run", partial(_spread_dry_run, tool), partial(_gather_dry_run, tool))
    note = "Reviewers see its output beside the request." if may_map else "Only an admin can map one."
    return Group("Dry run", [row], note=note, template="tools/dry_run.html", layout=layout)


def _way(kind: str, name: str) -> str:
    return f"{kind}:{jsontext.dumps(name)}"


def _spread_dry_run(tool: Tool, mapping: Json | None) -> Json:
    if mapping is None:
        return {}
    kind = "tool" if mapping.get("tool") else "argument"
    view = {"way": _way(kind, mapping[kind])}
    if "value" in mapping:
        view["switch"] = show_operand("one_of", [mapping["value"]], argument_type(tool, mapping[kind]))
    return view


def _gather_dry_run(tool: Tool, view: Json) -> Json | None:
    if "way" not in view:
        return None
    kind, _, quoted = view["way"].partition(":")
    name = jsontext.loads(quoted)
    if kind == "tool":
        return {"tool": name}
    takes = argument_type(tool, name)
    try:
        if "switch" not in view and takes not in {"boolean", "any"}:
            raise ValueError(f"{name} is not true or false, but of the type {takes}. Give the value that previews.")
        value, *more = read_operand("one_of", view.get("switch", "true"), takes)
        if takes == "boolean" and value is not True:
            raise ValueError(f"{name} is true or false, and only true can switch the dry run on. Leave this empty.")
        if more or not value:
            raise ValueError("Give the one value that switches the dry run on. It cannot be false or empty.")
    except ValueError as error:
        raise InvalidEntry([(("dry_run", "switch"), str(error))]) from None
    return {"argument": name, "value": value}

"""Overrides that call a tool safer than its upstream says it is."""

from collections.abc import Iterator

from registry.policy.text.jsontext import Json
from registry.policy.tools.definitions import hinted_effect
from registry.policy.tools.tool import Tool

_RISK = {"read": 0, "write": 1, "destructive": 2}
_DECLARED = ("", "not read-only", "destructive")


def _declared_risk(definition: Json) -> int:
    is_not_a_read = definition.get("annotations", {}).get("readOnlyHint") is False
    return _RISK[hinted_effect(definition) or ("write" if is_not_a_read else "read")]


def understated(tool: Tool) -> dict[str, str]:
    """By field, each override that the upstream's own hints contradict, with what they declare."""
    policy, hints, risk = tool.policy, tool.original.get("annotations", {}), _declared_risk(tool.original)
    found = {"effect": _DECLARED[risk]} if policy.effect and _RISK[policy.effect] < risk else {}
    if policy.idempotent and hints.get("idempotentHint") is False:
        found["idempotent"] = "not idempotent"
    if policy.open_world is False and hints.get("openWorldHint") is True:
        found["open_world"] = "open to the outside world"
    return found


def outdated(before: Tool, after: Tool) -> dict[str, str]:
    """The overrides that were decided for a safer tool than `after` says it is. Accepting it clears them."""
    was, risk = understated(before), _declared_risk(after.original)
    found = {name: declared for name, declared in understated(after).items() if was.get(name) != declared}
    turned_destructive = (
        risk == _RISK["destructive"] > _declared_risk(before.original) and before.effect != "destructive"
    )
    if turned_destructive and after.policy.confirm is False:
        found["confirm"] = _DECLARED[risk]
    return found


def hint_warnings(tool: Tool) -> Iterator[str]:
    if not tool.policy.hidden and (declared := understated(tool).get("effect")):
        gate = "" if tool.gate else ", and runs without approval"
        yield (
            f"{tool.key}: its upstream declares it {declared}, but it is served as a {tool.effect}{gate}. "
            "Clear its effect unless you know better."
        )

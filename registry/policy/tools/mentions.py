"""How our wording names another tool: [[upstream/name]], or [[name]] where that can mean only one."""

import json
import re
from collections.abc import Iterator, Mapping

from registry.policy.errors import did_you_mean
from registry.policy.text.jsontext import dumps
from registry.policy.text.sentences import sentences
from registry.policy.tools.tool import Tool

_REFERENCE = re.compile(r"\[\[ *([A-Za-z0-9_-]+/[^\[\]\n]*[^\[\]\n ]) *\]\]")
_WORDING = ("title", "description", "use_when", "avoid_when", "caveats")
_BARE = re.compile(r"\[\[ *([A-Za-z][\w.:-]*) *\]\]")


def references(tool: Tool) -> tuple[str, ...]:
    """The keys of the tools that our text about this one names, as `confused_with` or as [[upstream/name]]."""
    if "references" not in tool.memo:
        in_prose = (key for text in _prose(tool) for key in _REFERENCE.findall(text))
        tool.memo["references"] = tuple(dict.fromkeys((*tool.policy.confused_with, *in_prose)))
    found: tuple[str, ...] = tool.memo["references"]
    return found


def _prose(tool: Tool) -> list[str]:
    holders = (tool.policy, *tool.policy.parameters.values())
    values = (getattr(holder, name, None) for holder in holders for name in _WORDING)
    return [text for value in values if value for text in ([value] if isinstance(value, str) else value)]


def linked(text: str | None, names: Mapping[str, str]) -> str:
    """`text` with served names for its references, and without the sentences that refer to a tool not in sight."""
    if not text or not _REFERENCE.search(text):
        return text or ""
    kept = ""
    for sentence in sentences(text):
        if all(key in names for key in _REFERENCE.findall(sentence)):
            kept += sentence
        elif (space := sentence[len(sentence.rstrip()) :]).count("\n") > kept[len(kept.rstrip()) :].count("\n"):
            kept = kept.rstrip() + space
    return _REFERENCE.sub(lambda match: names[match[1]], kept).strip()


def with_keys(overrides: str, tool: Tool, tools: Mapping[str, Tool]) -> str:
    """The tool's stored overrides, with a key in place of each [[name]] in its wording that means one tool."""

    def keyed(match: re.Match[str]) -> str:
        meant = _meant(match[1], tool, tools)
        return f"[[{meant[0]}]]" if len(meant) == 1 else match[0]

    body = json.loads(overrides)
    for holder in (body, *body.get("parameters", {}).values()):
        for name in holder.keys() & _WORDING:
            text = holder[name]
            holder[name] = _BARE.sub(keyed, text) if isinstance(text, str) else [_BARE.sub(keyed, it) for it in text]
    return dumps(body)


def _meant(name: str, tool: Tool, tools: Mapping[str, Tool]) -> list[str]:
    if (sibling := f"{tool.upstream}/{name}") in tools:
        return [sibling]
    served_so = [key for key, other in tools.items() if other.name == name]
    return served_so or [key for key, other in tools.items() if other.original_name == name]


def stray_names(tool: Tool, tools: Mapping[str, Tool]) -> Iterator[str]:
    """A warning for each [[name]] that is served as written. It may be meant so, as a wiki's link."""
    for name in dict.fromkeys(name for text in _prose(tool) for name in _BARE.findall(text)):
        meant = _meant(name, tool, tools)
        cause = f"could be {' or '.join(meant[:5])}" if meant else "names no tool"
        hint = "" if meant else did_you_mean(f"{tool.upstream}/{name}", tools)
        yield f"{tool.key}: [[{name}]] {cause}, so it is served as written. Write [[upstream/original_name]].{hint}"

"""Roles that can read private data, read what a stranger wrote, and send data out. A guess from names and hints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

from registry.policy.config.snapshot import Snapshot
from registry.policy.quality.lint.subject import Note, Subject, listed
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import dumps
from registry.policy.text.words import stem_of, words_of
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem_of, words_of(text)))


_WEB = _stems("web browser browse crawl scrape url http internet website webpage")
_CORRESPONDENCE = _stems("mail email gmail inbox message thread ticket")
_BY_STRANGERS = _CORRESPONDENCE | _stems("issue comment discussion pull review notification gist feed attachment")
_ABOUT_FORM = _stems("type field label template option transition category count watcher date sla")
_NOT_DATA = _stems("time timezone echo sum ping version health weather convert calculate annotated tiny running")
_SENDS = _stems(
    "send post reply forward publish share upload push comment create write update edit patch append invite submit "
    "notify tweet trigger dispatch"
)
_DRIVES = _stems("navigate evaluate run click type fill press")
_ADDRESSES = _stems("url uri href webhook")
_MOST_LISTED = 50


@dataclass(frozen=True)
class Legs:
    private: tuple[Tool, ...]
    untrusted: tuple[Tool, ...]
    ways_out: tuple[Tool, ...]


def data_leaks(snapshot: Snapshot, roles: Iterable[str], subjects: Mapping[str, Subject]) -> Iterator[Note]:
    alike = defaultdict(list)
    for role in roles:
        # A composite is left out: the calls that it makes are judged one by one.
        held = [it for it in surface(snapshot, role).held if not (it.tool.is_built_in or it.tool.composite)]
        kinds = [(served, *_kinds(served.tool)) for served in held]
        legs = Legs(
            tuple(served.tool for served, is_private, _, _ in kinds if is_private),
            tuple(served.tool for served, _, is_untrusted, _ in kinds if is_untrusted),
            tuple(served.tool for served, _, _, sends in kinds if sends and not _is_guarded(served, role)),
        )
        if legs.private and legs.untrusted and legs.ways_out:
            alike[legs].append(role)
    for legs, names in alike.items():
        private, untrusted, out = (listed([it.name for it in tools], 3) for tools in vars(legs).values())
        message = (
            f"Role{'s' * (len(names) > 1)} {listed(names)} can read private data ({private}), read what strangers "
            f"wrote ({untrusted}), and send data out ({out}). Text that an agent reads could talk it into a leak."
        )
        fix = "Add a rule that holds those sends for a person once an agent has read both kinds, or split the role."
        yield Note(
            "leak_risk",
            "warning",
            tuple(subjects[it.key] for it in legs.ways_out),
            message,
            fix,
            _offer(snapshot, names, legs),
        )


def _is_guarded(served: ServedTool, role: str) -> bool:
    gate = served.tool.gate
    if gate and gate.covers(role) and not gate.when:
        return True
    return any(it.policy.acts_on_every_call or (it.policy.after and it.policy.require) for it in served.rules.enforced)


def _offer(snapshot: Snapshot, roles: list[str], legs: Legs) -> str:
    stem = f"no-leaks-{roles[0]}"[:60]
    name = next(it for it in (f"{stem}-{n}" if n > 1 else stem for n in count(1)) if it not in snapshot.rules)
    body = {
        "tools": [tool.key for tool in legs.ways_out],
        "roles": roles,
        "after": [_any_of(snapshot, legs.untrusted), _any_of(snapshot, legs.private)],
        "action": "confirm",
        "message": "This agent has read both private data and text that a stranger could have written.",
    }
    return dumps({"name": name, "body": body})


def _any_of(snapshot: Snapshot, tools: tuple[Tool, ...]) -> str:
    """Where it is all of an upstream's reads or tools, one pattern says so, and takes in those that come later."""
    keys, patterns = {tool.key for tool in tools}, []
    for upstream in dict.fromkeys(tool.upstream for tool in tools):
        own = [tool for tool in snapshot.tools.values() if tool.upstream == upstream]
        chosen = [tool.key for tool in own if tool.key in keys]
        if chosen == [tool.key for tool in own if tool.effect == "read"] or len(chosen) > _MOST_LISTED:
            patterns += [f"{upstream}:read", *(it.key for it in own if it.key in keys and it.effect != "read")]
        else:
            patterns += [f"{upstream}/*"] if len(chosen) == len(own) else chosen
    return " | ".join(patterns)


@lru_cache(maxsize=20_000)
def _kinds(tool: Tool) -> tuple[bool, bool, bool]:
    return _is_private(tool), _is_untrusted(tool), _is_a_way_out(tool)


def _name(tool: Tool) -> frozenset[str]:
    return _stems(tool.original_name)


def _takes_an_address(tool: Tool) -> bool:
    parameters = parameters_of(tool.original["inputSchema"]).items()
    return any(_stems(name) & _ADDRESSES or schema.get("format") == "uri" for name, schema in parameters)


def _is_on_the_web(tool: Tool) -> bool:
    is_named_so = bool((_name(tool) | _stems(tool.upstream)) & _WEB) or _name(tool) == {"fetch"}
    is_said_to_be = tool.policy.open_world or tool.original.get("annotations", {}).get("openWorldHint")
    return tool.is_external and bool(
        is_named_so or ((tool.effect == "read" or is_said_to_be) and _takes_an_address(tool))
    )


def _is_private(tool: Tool) -> bool:
    if "private" in tool.tags:
        return True
    if tool.effect != "read" or _is_on_the_web(tool) or _name(tool) & (_NOT_DATA | _ABOUT_FORM):
        return False
    return not _is_untrusted(tool) or bool((_name(tool) | _stems(tool.upstream)) & _CORRESPONDENCE)


def _is_untrusted(tool: Tool) -> bool:
    if "untrusted" in tool.tags or _is_on_the_web(tool):
        return True
    words = _name(tool) | _stems(tool.upstream)
    return tool.effect == "read" and tool.is_external and bool(words & _BY_STRANGERS) and not words & _ABOUT_FORM


def _is_a_way_out(tool: Tool) -> bool:
    """An address carries data too, so fetching one is a way out."""
    if "outbound" in tool.tags:
        return True
    if _is_on_the_web(tool) and (_takes_an_address(tool) or (tool.effect != "read" and _name(tool) & _DRIVES)):
        return True
    return tool.effect != "read" and tool.is_external and bool(_name(tool) & _SENDS)

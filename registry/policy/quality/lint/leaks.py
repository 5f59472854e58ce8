"""Roles that can read private data, read what a stranger wrote, and send data out. A guess from names and hints."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from registry.policy.schemas.editing import parameters_of
from registry.policy.text.words import stem_of, words_of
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


@dataclass(frozen=True)
class Legs:
    private: tuple[Tool, ...]
    untrusted: tuple[Tool, ...]
    ways_out: tuple[Tool, ...]


def legs_of(tools: Iterable[Tool]) -> Legs:
    """A composite is left out: the calls that it makes are judged one by one."""
    own = [tool for tool in tools if not (tool.is_built_in or tool.composite)]
    return Legs(*(tuple(filter(test, own)) for test in (_is_private, _is_untrusted, _is_a_way_out)))


@lru_cache(maxsize=20_000)
def _name(tool: Tool) -> frozenset[str]:
    return _stems(tool.original_name)


@lru_cache(maxsize=20_000)
def _takes_an_address(tool: Tool) -> bool:
    return any(_stems(name) & _ADDRESSES for name in parameters_of(tool.original["inputSchema"]))


def _is_on_the_web(tool: Tool) -> bool:
    is_named_so = bool((_name(tool) | _stems(tool.upstream)) & _WEB) or _name(tool) == {"fetch"}
    return tool.is_external and (is_named_so or (tool.effect == "read" and _takes_an_address(tool)))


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

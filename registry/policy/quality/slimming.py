"""Groups of tools that sessions use together."""

from collections import Counter
from collections.abc import Iterable, Iterator

FEWEST_SESSIONS = 3
MOST_TOOLS = 25
_MOST_GROUPS = 6


def used_together(sessions: Iterable[frozenset[str]]) -> Iterator[frozenset[str]]:
    """Each group grows from the commonest unserved session, by the sessions that mostly use the same tools."""
    waiting = Counter(tools for tools in sessions if 0 < len(tools) <= MOST_TOOLS)
    found = 0
    while waiting and found < _MOST_GROUPS:
        order = sorted(waiting, key=lambda tools: (-waiting[tools], -len(tools), sorted(tools)))
        group = order[0]
        for tools in order * 2:  # Twice, because a group that has grown is near to more.
            if 2 * len(tools & group) >= len(tools) and len(tools | group) <= MOST_TOOLS:
                group |= tools
        if sum(waiting.pop(tools) for tools in order if tools <= group) >= FEWEST_SESSIONS:
            found += 1
            yield group

"""What a server says about using its tools. It is pinned beside them, under a name that no tool may have."""

from collections.abc import Iterable, Sequence
from typing import Any

NAME = "(instructions)"
MAX_CHARACTERS = 32_000


class ToolList(list[Any]):
    """An MCP server's tools, with the instructions from its handshake."""

    def __init__(self, tools: Iterable[Any], instructions: str) -> None:
        super().__init__(tools)
        self.instructions = instructions


def instructions_in(listing: Sequence[Any]) -> str:
    return listing.instructions.strip() if isinstance(listing, ToolList) else ""


def instructions_key(upstream: str) -> str:
    return f"{upstream}/{NAME}"


def is_instructions(key: str) -> bool:
    return key.partition("/")[2] == NAME

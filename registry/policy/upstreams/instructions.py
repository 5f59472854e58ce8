"""What a server says about using its tools. It is pinned beside them, under a name that no tool may have."""

from collections.abc import Iterable, Sequence
from typing import Any

NAME = "(instructions)"
MAX_CHARACTERS = 32_000


class ToolList(list[Any]):
    """An MCP server's tools, with what its handshake said."""

    def __init__(self, tools: Iterable[Any], instructions: str, *, wants_headers: bool = False) -> None:
        super().__init__(tools)
        self.instructions = instructions
        self.wants_headers = wants_headers
        """It speaks the modern era over HTTP, where arguments marked `x-mcp-header` are repeated in headers."""


def instructions_in(listing: Sequence[Any]) -> str:
    return listing.instructions.strip() if isinstance(listing, ToolList) else ""


def instructions_key(upstream: str) -> str:
    return f"{upstream}/{NAME}"


def is_instructions(key: str) -> bool:
    return key.partition("/")[2] == NAME

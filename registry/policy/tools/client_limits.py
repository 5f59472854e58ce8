"""Limits of well-known clients that a list of tools can run into."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from registry.policy.text.jsontext import Json

OPENAI_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
CURSOR_NAME_LENGTH = 60
VS_CODE_TOOLS = 128
CLAUDE_CODE_DESCRIPTION = 2048


@dataclass(frozen=True, slots=True)
class LimitWarning:
    client: str
    message: str
    tools: tuple[str, ...]


def limit_warnings(definitions: Sequence[Json], *, server_name: str = "toolweir") -> list[LimitWarning]:
    """One warning for each limit that the served definitions pass. `server_name` is our name in the client."""
    names = [definition["name"] for definition in definitions]
    name_room = max(CURSOR_NAME_LENGTH - len(server_name), 0)
    warnings = (
        LimitWarning(
            "OpenAI",
            "OpenAI takes only names of up to 64 letters, digits, underscores and hyphens. Rename these tools.",
            tuple(name for name in names if not OPENAI_NAME.fullmatch(name)),
        ),
        LimitWarning(
            "Cursor",
            f"Cursor allows {CURSOR_NAME_LENGTH} characters for the server's name and the tool's together. Shorten "
            f"these names to {name_room} characters, or give the server a shorter name than {server_name!r}.",
            tuple(name for name in names if len(name) > name_room),
        ),
        LimitWarning(
            "VS Code",
            f"VS Code takes {VS_CODE_TOOLS} tools at most, and this list has {len(names):,}. "
            "Use a scene, narrow the role or turn on search mode.",
            tuple(names[VS_CODE_TOOLS:]),
        ),
        LimitWarning(
            "Claude Code",
            f"Claude Code cuts descriptions at {CLAUDE_CODE_DESCRIPTION:,} characters. "
            "Shorten these, or put what matters first.",
            tuple(tool["name"] for tool in definitions if _length(tool.get("description")) > CLAUDE_CODE_DESCRIPTION),
        ),
    )
    return [warning for warning in warnings if warning.tools]


def _length(text: str | None) -> int:
    """As JavaScript counts it: an emoji is two."""
    return len((text or "").encode("utf-16-le", errors="surrogatepass")) // 2

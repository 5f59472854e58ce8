"""Text copied from a manual or a chat often comes with its Markdown fence."""

import re

_OPENING = re.compile(r"(\s*+)```[\w-]*+[ \t]*+(?=[\r\n])")


def unfenced(text: str) -> str:
    """Every line keeps its number."""
    opening, trimmed = _OPENING.match(text), text.rstrip()
    return opening[1] + trimmed[opening.end() : -3] if opening and trimmed.endswith("\n```") else text

"""An admin's own pattern, and the placeholders that stand for what is masked."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from registry.policy.config.fields import matching
from registry.policy.masks.scanner import compile_pattern

PLACEHOLDER = re.compile(r"\[masked:([a-z0-9_-]{1,40})]")


def placeholder(kind: str) -> str:
    return f"[masked:{kind}]"


def _usable(pattern: str) -> str:
    try:
        compiled = compile_pattern(pattern, unicode=True)
    except ValueError as error:
        raise ValueError(
            f"This is not a pattern that RE2 takes: {error}. To run in linear time, it has no lookaround and no "
            "backreferences."
        ) from None
    if "\\C" in pattern:
        raise ValueError("\\C could cut a character in two. Write . instead.")
    if compiled.search(b""):
        raise ValueError("This pattern matches empty text. Make it need at least one character.")
    return pattern


PatternName = Annotated[str, matching(r"[a-z][a-z0-9_-]{0,39}", "Use up to 40 small letters, digits, - and _.")]
OwnPattern = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_usable)]

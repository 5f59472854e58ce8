"""Finds secrets that were written out inside text that is otherwise shown: a command's words, a URL's path."""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

from registry.policy.text.redaction import redact_text

_SHORT_NAMES = "key|auth|pat|pass|sig|signature"
_NAMED = re.compile(rf"(?<![a-z0-9])(?:{_SHORT_NAMES})=([^\s&;#]+)", re.IGNORECASE)
_AFTER_A_REFERENCED_USER = re.compile(r"^:([^\s/@]+)@")
_WORD = re.compile(r"(?<![^\s=/#])[\w-]{20,}+=*+(?![^\s/?&;#])", re.ASCII)
_RUN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z0-9]{16,}", re.IGNORECASE)
_SCHEMES = {"basic", "bearer", "token"}


def takes_a_secret(word: str) -> bool:
    """Whether the word after this one in a command is a secret, as after `--api-key`."""
    if not re.fullmatch(r"--?[\w-]+", word) or word.startswith("--no-"):
        return False
    return bool(re.fullmatch(f"--?(?:{_SHORT_NAMES})", word)) or redact_text(f"{word}=example") != f"{word}=example"


def swap_secrets(text: str, *, swap: Callable[[str], str], in_url: bool) -> str:
    """The text with what `swap` gives in place of each secret."""
    spans = [found.span(1) for pattern in (_NAMED, _AFTER_A_REFERENCED_USER) for found in pattern.finditer(text)]
    parts, done = [], 0
    for start, end in sorted([*spans, *_redacted(text), *_random_words(text, in_url=in_url)], key=_longest_first):
        if end > done:
            parts += [text[done:start], swap(text[max(start, done) : end])]
            done = end
    return "".join([*parts, text[done:]])


def _longest_first(span: tuple[int, int]) -> tuple[int, int]:
    return span[0], -span[1]


def _redacted(text: str) -> Iterator[tuple[int, int]]:
    """From the first thing that the log would hide to the last."""
    if (redacted := redact_text(text)) != text:
        start = _shared(text, redacted)
        end = len(text) - _shared(text[start:][::-1], redacted[start:][::-1])
        if start < end and text[start:end].strip().lower() not in _SCHEMES:
            yield start, end


def _shared(one: str, other: str) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def _random_words(text: str, *, in_url: bool) -> Iterator[tuple[int, int]]:
    """A folder with a generated name is no secret, but some services put the key in a URL's path."""
    for word in _WORD.finditer(text):
        in_path = "/" in (text[word.start() - 1 : word.start()], text[word.end() : word.end() + 1])
        is_random = any(sum(map(str.isdigit, run)) >= 2 and not run.isdigit() for run in _RUN.findall(word[0]))
        if is_random and (in_url or not in_path) and not text[: word.start()].endswith("://"):
            yield word.span()

"""What a set of rules keeps from the model, applied to any message of the protocol."""

import base64
import binascii
import json
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from registry.policy.masks import fields, secrets
from registry.policy.masks.patterns import PLACEHOLDER, placeholder
from registry.policy.masks.scanner import NOT_JSON, Detector, Scanner, TooCostly, parsed
from registry.policy.masks.values import scanned_leaves, scanned_texts, scanned_value, written_like

_DATA = frozenset({"structuredContent", "_meta", "data", "input", "metadata"})
"""The fields of a message that hold the upstream's own JSON. Fields of the protocol are never dropped."""
_OF_THE_PROTOCOL = frozenset({"type", "mimeType", "role", "mode", "progressToken", "elicitationId", "toolUseId"})
_BASE64 = "base64"
_ENCODED_OPENINGS = ("W21hc2tlZD", "ttYXNrZWQ6", "bbWFza2VkO")
"""`[masked:` in base64, at each of the three places where it can begin."""


class CannotMask(Exception):
    """The message says why, and quotes nothing of what was to be masked."""


class Mask:
    def __init__(self, kinds: frozenset[str], patterns: frozenset[tuple[str, str]], drop: frozenset[str]) -> None:
        self.fields = fields.Fields(sorted(drop)) if drop else None
        detectors = secrets.detectors(strict=True) if secrets.KIND in kinds else []
        if kinds - {secrets.KIND}:
            from registry.policy.masks import personal  # The numbering plans are slow to import.

            detectors += [it for it in personal.DETECTORS if it.kind in kinds]
        detectors += self.fields.detectors if self.fields else []
        own = [Detector(name, f"(?m){pattern}", _unless_masked, is_unicode=True) for name, pattern in sorted(patterns)]
        self._scanner = Scanner(detectors, placeholder) if detectors else None
        self._own = Scanner(own, placeholder) if own else None

    def message(self, message: Any, found: Counter[str]) -> Any:
        """A result, a list, a question or a sentence, with placeholders. `found` counts them by kind."""
        texts: list[str] = []

        def note(text: str) -> str:
            texts.append(text)
            return text

        try:
            message = _mapped(message, note, lambda data: self._data(data, found))
            masked = iter(self._texts(texts, found))
            return _mapped(message, lambda _: next(masked), lambda data: data)
        except TooCostly as error:
            raise CannotMask(f"searching it for {error} took too long") from None
        except RecursionError:
            raise CannotMask("it holds JSON that is nested too deeply") from None

    def _texts(self, texts: list[str], found: Counter[str]) -> list[str]:
        texts = [self._in_files(text, found) for text in texts]
        if self.fields:
            texts = self.fields.without(texts, found)
        if self._scanner:
            texts = scanned_texts(self._scanner, texts, found)
        # An admin's pattern knows nothing of quotes and escapes, so it is given each value by itself.
        masked: list[str] = scanned_leaves(self._own, texts, found) if self._own else texts
        return masked

    def _data(self, data: Any, found: Counter[str]) -> Any:
        written = json.dumps(data, ensure_ascii=False)
        if _BASE64 in written:
            data = self._in_files(data, found)
        if self.fields and self.fields.may_be_in(written):
            data = self.fields.without(data, found)
        if self._scanner:
            data = scanned_value(self._scanner, data, found)
        return scanned_leaves(self._own, data, found) if self._own else data

    def _in_files(self, value: Any, found: Counter[str]) -> Any:
        """GitHub, GitLab and Gitea give a file as {"encoding": "base64", "content": ...}."""
        if isinstance(value, str):
            if _BASE64 not in value or (inner := parsed(value)) is NOT_JSON:
                return value
            masked = self._in_files(inner, found)
            return value if masked == inner else written_like(value, masked)
        if isinstance(value, list):
            return [self._in_files(it, found) for it in value]
        if not isinstance(value, dict):
            return value
        if value.get("encoding") == _BASE64 and isinstance(content := value.get("content"), str):
            return {**value, "content": _blob(content, lambda text: self._texts([text], found)[0])}
        return {name: self._in_files(it, found) for name, it in value.items()}


@lru_cache(maxsize=128)
def mask_of(kinds: frozenset[str], patterns: frozenset[tuple[str, str]], drop: frozenset[str]) -> Mask:
    return Mask(kinds, patterns, drop)


def _unless_masked(text: bytes, start: int, end: int) -> list[tuple[int, int]]:
    opening = text.rfind(b"[masked:", max(0, start - 48), start + 8)
    return [] if opening >= 0 and end <= text.find(b"]", opening, opening + 50) + 1 else [(start, end)]


def _mapped(part: Any, on_text: Callable[[str], str], on_data: Callable[[Any], Any]) -> Any:
    if isinstance(part, str):
        return on_text(part)
    if isinstance(part, list):
        return [_mapped(item, on_text, on_data) for item in part]
    if not isinstance(part, dict):
        return part
    mapped = {}
    for name, item in part.items():
        is_text = isinstance(item, str)
        if is_text and (name in _OF_THE_PROTOCOL or (name == "data" and part.get("type") in ("image", "audio"))):
            mapped[name] = item
        elif is_text and name == "blob":
            mapped[name] = _blob(item, on_text)
        else:
            mapped[name] = on_data(item) if name in _DATA and not is_text else _mapped(item, on_text, on_data)
    return mapped


def _blob(blob: str, on_text: Callable[[str], str]) -> str:
    """Servers send text files as blobs too, under any media type. What is not text cannot be searched."""
    try:
        raw = base64.b64decode(blob)
        encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8" if _is_utf8(raw) else "latin-1"
        text = raw.decode(encoding)
    except (binascii.Error, ValueError):
        return on_text(blob)
    if "\0" in text or text.startswith("%PDF"):
        return blob
    masked = on_text(text)
    return blob if masked == text else base64.b64encode(masked.encode(encoding, errors="replace")).decode()


def _is_utf8(raw: bytes) -> bool:
    try:
        raw.decode()
    except UnicodeDecodeError:
        return False
    return True


def withheld(message: Any) -> Any:
    """Its form without any of its words, for a message that cannot be refused."""
    return _mapped(message, lambda _: placeholder("withheld"), lambda _: {})


def placeholder_in(arguments: Any) -> str | None:
    written = json.dumps(arguments, ensure_ascii=False)
    if found := PLACEHOLDER.search(written):
        return found[0]
    unwrapped = written.replace("\\r", "").replace("\\n", "")
    return "a placeholder in base64" if any(it in unwrapped for it in _ENCODED_OPENINGS) else None


def holds_a_secret(arguments: Any) -> bool:
    """True too if that cannot be told."""
    found: Counter[str] = Counter()
    try:
        mask_of(frozenset({secrets.KIND}), frozenset(), frozenset()).message({"data": [arguments]}, found)
    except CannotMask:
        return True
    return bool(found)

"""One scanner for the masks and for the log. RE2 finds candidates in linear time, and Python judges only those."""

import json
import re
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import re2

Span = tuple[int, int]
Judge = Callable[[bytes, int, int], Sequence[Span]]
"""Given the text and a candidate in it: the parts to hide, in order. They may lie beyond the candidate."""

NOT_JSON: Any = object()
_OPENS_JSON = re.compile(r"\ufeff?\s*[\[{]")
_STRING_OR_MARK = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(\[(?:masked:[\w-]++|redacted)])', re.DOTALL)
_BETWEEN = b"\n\xff\n"
"""Joins texts, so that one pass reads them all. UTF-8 never has the byte 0xff."""
_MAX_NESTING = 8
_BASE_SECONDS, _SECONDS_PER_BYTE = 1.0, 5e-6
_AFTER_A_KEY = re.compile(rb"""(\\*["'])\s*:\s*\Z""")
_FIXED_SPACE = re.compile(r"[\xa0\u202f](?<=[\d)].)(?=[\d(])")
"""Web pages and word processors put it between the groups of a number."""


class TooCostly(Exception):
    """Each search is linear, but a pattern that reads far past each of its many matches is not."""


def parsed(text: str) -> Any:
    """The object or list that the text is, or NOT_JSON."""
    try:
        return json.loads(text.lstrip("\ufeff"), strict=False) if _OPENS_JSON.match(text) else NOT_JSON
    except ValueError:
        return NOT_JSON


def with_quoted_marks(written: str) -> str:
    """JSON in which a placeholder took the place of a number in a list, as JSON again."""
    return _STRING_OR_MARK.sub(lambda found: f'"{found[0]}"' if found[1] else found[0], written)


def compile_pattern(pattern: str, *, unicode: bool = False) -> Any:
    """For UTF-8 bytes. Without `unicode`, each byte is a character. Raises ValueError with RE2's reason."""
    try:
        return re2.compile(pattern.encode(), _options(unicode))
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None


def _options(unicode: bool) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.UTF8 if unicode else re2.Options.Encoding.LATIN1
    options.never_capture, options.log_errors = True, False
    return options


_PLAIN = r'[^"\\\x00-\x1f\xff]*'
_STRING = rf'"{_PLAIN}(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{{4}}){_PLAIN})+"'
_BEFORE_A_STRING = r"\t\n\f\r :,\[({="
_ESCAPED_STRING = compile_pattern(f"(?:^|[{_BEFORE_A_STRING}]){_STRING}")
# RE2 reads faster, but each use costs as much as some hundred bytes, and gives up the GIL.
_SHORT_STRING, _SHORT_BYTES = re.compile(f"(?<![^{_BEFORE_A_STRING}]){_STRING}".encode()), 500


@dataclass(frozen=True)
class Detector:
    kind: str
    pattern: str
    judge: Judge | None = None
    """Without one, each match is hidden whole."""
    is_unicode: bool = False

    @cached_property
    def compiled(self) -> Any:
        return compile_pattern(self.pattern, unicode=self.is_unicode)


class Scanner:
    def __init__(self, detectors: Sequence[Detector], placeholder: Callable[[str], str]) -> None:
        self._detectors, self._placeholder = tuple(detectors), placeholder
        self._unicode = [index for index, it in enumerate(detectors) if it.is_unicode]
        self._in_set = [index for index, it in enumerate(detectors) if not it.is_unicode]
        self._set = re2.Set.SearchSet(_options(unicode=False))
        for index in self._in_set:
            self._set.Add(detectors[index].pattern.encode())
        self._set.Add(b"^")  # It always matches, so no answer means that RE2 gave up, and not that nothing is there.
        self._set.Compile()

    def finds_nothing(self, text: str) -> bool:
        """A quick look, which most arguments and small results need no more than. False if in doubt."""
        return "\\" not in text and not self._present(self._spaced(text).encode(errors="surrogatepass"))

    def texts(self, texts: Sequence[str], found: Counter[str]) -> list[str]:
        """The texts with placeholders, and `found` counts these by kind. An unchanged text is the same object."""
        deadline = time.thread_time() + _BASE_SECONDS + _SECONDS_PER_BYTE * sum(map(len, texts))
        spaced = list(map(self._spaced, texts))
        rewritten = self._rewritten(spaced, found, deadline, _MAX_NESTING)
        return [text if new is old else new for text, old, new in zip(texts, spaced, rewritten, strict=True)]

    def _spaced(self, text: str) -> str:
        """An admin's own pattern is given the text as it is."""
        return text if self._unicode or not ("\xa0" in text or "\u202f" in text) else _FIXED_SPACE.sub(" ", text)

    def _rewritten(self, texts: Sequence[str], found: Counter[str], deadline: float, nesting: int) -> list[str]:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        data = view = _BETWEEN.join(encoded)
        edits: list[tuple[int, int, str, bytes]] = []
        # A string with escapes is read as what it spells, and blanked in the text around it.
        if nesting and b"\\" in data and (quoted := _escaped_strings(data)):
            edits += self._within(data, quoted, found, deadline, nesting - 1)
            view = _blanked(data, quoted)
        if b"\\" in view:
            view = view.replace(b"\\n", b"\\\n").replace(b"\\r", b"\\\r").replace(b"\\t", b"\\\t")
        hidden: dict[str, set[Span]] = {}
        for detector in self._present(view):
            kind, known = detector.kind, hidden.setdefault(detector.kind, set())
            mark, spans = self._placeholder(kind).encode(), _spans(detector, view, deadline, known)
            edits += [(start, end, kind, mark) for start, end in spans]
            known.update(spans)
        return _edited(texts, encoded, data, edits, found) if edits else list(texts)

    def _within(
        self, data: bytes, quoted: list[Span], found: Counter[str], deadline: float, nesting: int
    ) -> Iterator[tuple[int, int, str, bytes]]:
        spelled = json.loads(b"[%b]" % b",".join(data[start - 1 : end + 1] for start, end in quoted))
        for (start, end), old, new in zip(
            quoted, spelled, self._rewritten(spelled, found, deadline, nesting), strict=True
        ):
            if new is not old:
                is_broken = parsed(new) is NOT_JSON and parsed(old) is not NOT_JSON
                literal = json.dumps(
                    with_quoted_marks(new) if is_broken else new, ensure_ascii=data[start:end].isascii()
                )
                yield start, end, "", literal[1:-1].encode(errors="surrogatepass")

    def _present(self, view: bytes) -> Sequence[Detector]:
        matched = self._set.Match(view) if self._in_set else [0]
        if matched is None:
            return self._detectors
        if len(matched) == 1 and not self._unicode:
            return ()
        indexes = [self._in_set[index] for index in matched if index < len(self._in_set)]
        return [self._detectors[index] for index in sorted(indexes + self._unicode)]


def _escaped_strings(data: bytes) -> list[Span]:
    """The inside of each. A field's name is left in view, since it tells what its value is."""
    spans, reached = [], 0
    while (slash := data.find(b"\\", reached)) >= 0:
        quote = max(data.rfind(b'"', reached, slash), reached)
        found = _SHORT_STRING.match(data, quote, quote + _SHORT_BYTES) or _ESCAPED_STRING.search(
            data, max(quote - 1, reached)
        )
        if not found:
            break
        start, reached = found.span()
        if not data.startswith(b":", reached):
            spans.append((data.index(b'"', start) + 1, reached - 1))
    return spans


def _blanked(data: bytes, spans: list[Span]) -> bytes:
    view = bytearray(data)
    for start, end in spans:
        view[start:end] = b"~" * (end - start)
    return bytes(view)


def _spans(detector: Detector, view: bytes, deadline: float, known: set[Span]) -> list[Span]:
    """`known` are hidden already: a phone number is often found by its column or its name, and then by its shape."""
    spans: list[Span] = []
    judge = detector.judge
    for count, match in enumerate(detector.compiled.finditer(view), 1):
        if not count % 64 and time.thread_time() > deadline:
            raise TooCostly(detector.kind)
        start, end = span = match.span()
        if span not in known and (not spans or end > spans[-1][1]):
            spans += judge(view, start, end) if judge else [span]
    return spans


def _edited(
    texts: Sequence[str],
    encoded: list[bytes],
    data: bytes,
    edits: list[tuple[int, int, str, bytes]],
    found: Counter[str],
) -> list[str]:
    starts = list(accumulate((len(it) + len(_BETWEEN) for it in encoded), initial=0))
    edited, kinds = list(texts), list[str]()
    pieces: list[bytes] = []
    index = reached = limit = -1

    def finish() -> None:
        if pieces:
            edited[index] = (b"".join(pieces) + data[reached:limit]).decode(errors="surrogatepass")
            pieces.clear()

    # Of two that begin together the longer wins, and one that hides wins over a string that was rewritten.
    for start, end, kind, mark in sorted(edits, key=lambda edit: (edit[0], -edit[1], not edit[2])):
        if start > limit:
            finish()
            index = min(bisect_right(starts, start + 1), len(texts)) - 1
            reached, limit = starts[index], starts[index + 1] - len(_BETWEEN)
            start = max(start, reached)
        if end > limit:
            end = limit
        if end <= start or end <= reached:
            continue
        if start >= reached:  # Else it overlaps the last, whose placeholder then stands for both.
            before = data[reached:start]
            if kind:
                kinds.append(kind)
                if before.endswith((b":", b" ")) and (key := _AFTER_A_KEY.search(before[-16:])):
                    mark = key[1] + mark + key[1]  # In JSON, it takes the place of a number or of a whole object.
            pieces += (before, mark)
        reached = end
    finish()
    found.update(kinds)
    return edited

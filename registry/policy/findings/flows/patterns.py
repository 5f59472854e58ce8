"""Learns a regular expression that picks the sent values out of a text whose form no reader knows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

_TOKEN = re.compile(r"\\[bB]|[^\W\d_]+|\d+|[ \t]+|.")
_ITEM = r"([^\s,;|]+)"
_MOST_TEXT = 100_000
_MOST_VALUES = 40


def varying_parts(texts: Sequence[str], source: str) -> list[str]:
    """What differs among arguments that are otherwise alike, as far as the source has it word for word."""
    texts, source = list(dict.fromkeys(texts))[:_MOST_VALUES], source[:_MOST_TEXT]
    frames = Counter(_frame([one, other]) for gap in (1, 2) for one, other in zip(texts, texts[gap:], strict=False))
    best: list[str] = []
    for before, after in [_frame(texts), *(frame for frame, _ in frames.most_common(6))]:
        fitting = [it for it in texts if it.startswith(before) and it[len(before) :].endswith(after)]
        found = [it for it in fitting if _occurs(it[len(before) : len(it) - len(after)], source)]
        if len(found) > max(len(best), 1):
            best = _widened(found, len(before), len(after), source)
    return best


def _frame(texts: Sequence[str]) -> tuple[str, str]:
    """What they all start and end with, in whole words."""
    before = "".join(_shared([_TOKEN.findall(text) for text in texts]))
    return before, "".join(_shared([_TOKEN.findall(text[len(before) :])[::-1] for text in texts])[::-1])


def _shared(lists: Sequence[list[str]]) -> list[str]:
    return [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*lists, strict=False))]


def _whole(value: str) -> re.Pattern[str]:
    """Not part of a longer word, though a number may follow letters."""
    return re.compile((r"(?<!\d)" if value[0].isdigit() else r"(?<![^\W_])") + re.escape(value) + r"(?![^\W_])")


def _occurs(value: str, source: str) -> bool:
    return bool(value) and value in source and bool(_whole(value).search(source))


def _widened(texts: list[str], start: int, end: int, source: str) -> list[str]:
    """Names may begin or end alike by chance, as "web-1" and "web-2" do."""

    def parts(start: int, end: int) -> list[str]:
        return [text[start : len(text) - end] for text in texts]

    head = re.split(r"""['"=(]""", texts[0][:start])[-1]
    tail = re.split(r"""['"/&;)]""", texts[0][len(texts[0]) - end :])[0]
    for wider in (start - len(head) + found.start() for found in re.finditer(r"\b\w", head)):
        if all(_occurs(part, source) for part in parts(wider, end)):
            start = wider
            break
    for wider in sorted(end - found.end() for found in re.finditer(r"\w\b|^(?=.)", tail)):
        if all(_occurs(part, source) for part in parts(start, wider)):
            return parts(start, wider)
    return parts(start, end)


def learn_pattern(values: Sequence[str], source: str) -> str | None:
    """One with a single group, which finds nine in ten of the values and as little else as can be."""
    wanted, source = set(values), source[:_MOST_TEXT]
    scores = []
    for pattern, doubt in dict(_candidates(values, source)).items():
        found = re.findall(pattern, source)
        if (hits := len(wanted.intersection(found))) >= 0.9 * len(wanted):
            scores.append((-hits, doubt * len(set(found)), len(pattern), pattern))
    if scores:
        return min(scores)[-1]
    items = re.findall(_ITEM, source)
    return _ITEM if wanted <= set(items) and len(items) <= 2 * len(wanted) else None


def _candidates(values: Sequence[str], source: str) -> Iterator[tuple[str, float]]:
    """Each with a doubt: a word beside the values may be a label, or only what these rows happen to share."""
    if all(value.isdigit() for value in values):
        body = r"\d+"
    elif any(" " in value for value in values):
        body = r"\S.{0,200}?"
    else:
        body = r"\S{1,200}?"
    for value in (values[1], values[-1]):
        for found in islice(_whole(value).finditer(source), 3):
            left = source[max(found.start() - 60, 0) : found.start()].rpartition("\n")
            right = _TOKEN.findall(source[found.end() : found.end() + 30].partition("\n")[0])
            for start in _starts(_TOKEN.findall(left[2]), is_whole_line=bool(left[1]) or found.start() <= 60):
                for end in _ends(right, body):
                    yield f"(?m){start}({body}){end}", (1 + _has_word(start) / 2) * (1 + 2 * _has_word(end))
    for shape in _shapes(values):
        yield rf"(?<![\w-])({shape})(?![\w-])", 0.7 if _has_word(shape) and "[" not in shape else 1.2


def _has_word(pattern: str) -> bool:
    return bool(re.search(r"[^\W\d_]", re.sub(r"\\.", "", pattern)))


def _general(token: str) -> str:
    return r"\d+" if token.isdigit() else " +" if token[0] == " " else r"\t+" if token[0] == "\t" else re.escape(token)


def _starts(tokens: list[str], *, is_whole_line: bool) -> Iterator[str]:
    """A mark or a label before the value, or its place in the line. A mere space says nothing."""
    for length in range(1, min(len(tokens), 4) + 1):
        if "".join(tokens[-length:]).strip():
            yield (r"\b" if tokens[-length].isalnum() else "") + "".join(map(_general, tokens[-length:]))
    if is_whole_line:
        text = "".join(tokens)
        if not any(map(str.isalpha, tokens)):
            yield "^" + "".join(map(_general, tokens))
        if not text.strip() or text[-1].isspace():
            yield r"^\s*" + (rf"(?:\S+[ \t]+){{{len(text.split())}}}" if text.strip() else "")


def _ends(tokens: list[str], body: str) -> Iterator[str]:
    if not tokens or tokens[0].isspace():
        yield r"(?:\s|$)" if "." not in body else r" *$" if not tokens else r"(?:  |\t|$)"
    if tokens and (mark := "".join(tokens[: 2 if tokens[0].isspace() else 1])).strip():
        yield "".join(map(_general, _TOKEN.findall(mark)))


def _shapes(values: Sequence[str]) -> Iterator[str]:
    """For values that can be told anywhere in a text, such as INC-904, a hash, an address or a file's name."""
    lengths = f"{{{min(map(len, values))},{max(map(len, values))}}}"

    def all_are(pattern: str) -> bool:
        return all(re.fullmatch(pattern, value) for value in values)

    if all(map(str.isdigit, values)):
        return
    if all_are(r"[0-9a-f-]{7,}"):
        yield f"[0-9a-f-]{lengths}"
    elif len(shapes := {"".join(map(_general, _TOKEN.findall(value))) for value in values}) == 1:
        yield shapes.pop()
    elif all_are(r"(?=.*\d)[\w-]{6,}"):
        yield rf"(?=[\w-]{{0,200}}\d)[\w-]{lengths}"
    elif all_are(r"\w+://\S+"):
        yield r"\w{1,12}://[^\s<>()\"']*[\w/]"
    elif all_are(r"[\w./@-]+\.[a-z]\w{0,5}"):
        endings = "|".join(sorted({value.rpartition(".")[2] for value in values}))
        yield rf"[\w./@-]{{1,200}}\.(?:{endings})"

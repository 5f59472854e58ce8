"""Counting the tokens of a tool's result, and cutting it to a cap without hiding the cut."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from registry.policy.results.notices import with_meta, with_notice, without_notice
from registry.policy.results.trimming import CUT_MARK, Trimmer, fair_shares, without_media
from registry.policy.schemas.validators import Validator, compile_schema
from registry.policy.text.jsontext import Json, dumps, loads, storable
from registry.policy.text.tokens import count_in_pieces, count_tokens

TRUNCATED = "toolweir/truncated"

_NARROWING = (
    re.compile(r"limit|per_?page|page_?size|^max|^top|^first$|^count$|^head$|^tail$|depth|length", re.IGNORECASE),
    re.compile(r"page|offset|cursor|^start|^skip|^after$|range|lines?$", re.IGNORECASE),
    re.compile(r"filter|fields|query|^q$|[jcs]ql|search|since|until|select|pattern|^stat(e|us)$", re.IGNORECASE),
)
_JSON_START = re.compile(r"\s*[\[{]")
_FEW_BLOCKS = 8
_MAX_REPAIRS = 4

Render = Callable[[Any], str]
ReadOn = Callable[[int, bool], str]
"""Says how to read on from a place in `whole_text`, and briefly if asked."""


def result_tokens(result: Json) -> int:
    """Tokens of the text and the structured content, which counts once if the text repeats it. Media is free."""
    return sum(count_in_pieces(storable(text)) for text in _readable(result))


def whole_text(result: Json) -> str:
    """All that `result_tokens` counts, as one text."""
    return "\n".join(_readable(result))


def _readable(result: Json) -> list[str]:
    texts = [text for block in _blocks(result) if (text := _text_of(block))]
    structured = without_notice(result.get("structuredContent"))
    if structured is not None and not _is_repeated(structured, texts):
        texts.append(without_media(dumps(structured), _media_of(result)))
    return texts


def cap_result(
    result: Json,
    *,
    max_tokens: int,
    output_schema: Json | None = None,
    parameters: Sequence[str] = (),
    read_on: ReadOn | None = None,
    tokens: int | None = None,
) -> Json:
    """The result itself if it fits; else as much as fits with a closing notice; else an error that says why.

    The notice counts towards the cap. Only a cap too small for the shortest notice (30 to 70 tokens) is exceeded.
    `tokens` are the result's, if they are counted already.
    """
    total = result_tokens(result) if tokens is None else tokens
    if total <= max_tokens:
        return result
    validator = _validator_for(result, output_schema)
    cutter = _Cutter(result, output_schema if validator else None, total, max_tokens, parameters, read_on)
    for _ in range(_MAX_REPAIRS):
        cut = cutter.largest(brief=False) or cutter.largest(brief=True)
        if cut is None:
            break
        if validator is None or validator.is_valid(structured := without_notice(cut["structuredContent"])):
            return cut
        errors = islice(validator.iter_errors(structured), 100)
        cutter.structured.whole.update(tuple(error.instance_path) for error in errors)
    return cutter.refusal()


class _Cutter:
    """Searches for the most characters that can be kept within the cap."""

    def __init__(
        self, result: Json, schema: Json | None, total: int, cap: int, parameters: Sequence[str], read_on: ReadOn | None
    ) -> None:
        self.result, self.total, self.cap, self.read_on = result, total, cap, read_on
        self.narrowing = _narrowing(parameters)
        self.whole = whole_text(result) if read_on else ""
        self.has_schema = schema is not None
        value = result.get("structuredContent")
        self.structured = Trimmer(value, schema=schema, media=_media_of(result))
        self.blocks = _blocks(result)
        self.texts = {index: text for index, block in enumerate(self.blocks) if (text := _text_of(block))}
        self.others = [index for index in range(len(self.blocks)) if index not in self.texts]
        # A block that repeats the structured content is written anew from its cut, so that the two still agree.
        self.echo: tuple[int, Render] | None = None
        for index, text in self.texts.items():
            if value is not None and (render := _echo_of(value, text)):
                self.echo = index, render
                del self.texts[index]
                break
        self.text_size = sum(map(len, self.texts.values()))
        self.trimmers: dict[int, Trimmer] = {}

    def largest(self, *, brief: bool) -> Json | None:
        best = self._attempt(0, brief)
        if result_tokens(best) > self.cap:
            return None
        low, high = 0, min(self.text_size + self.structured.size(self.structured.value), 16 * self.cap)
        while high - low > max(4, low // 100):
            middle = (low + high) // 2
            cut = self._attempt(middle, brief)
            if result_tokens(cut) <= self.cap:
                low, best = middle, cut
            else:
                high = middle
        return self._attempt(low, brief, is_final=True) if self.read_on else best

    def _attempt(self, room: int, brief: bool, *, is_final: bool = False) -> Json:
        value = self.structured.value
        text_room, value_room = fair_shares([self.text_size, 0 if value is None else self.structured.size(value)], room)
        cut = dict(self.result)
        texts, lists = self._cut_texts(text_room)
        if value is not None:
            cut["structuredContent"] = self.structured.cut(value_room)
            lists += self.structured.shortened_lists
            if self.echo:
                texts[self.echo[0]] = self.echo[1](cut["structuredContent"])
        cut["content"] = [
            _with_text(self.blocks[index], texts[index]) if index in texts else self.blocks[index]
            for index in sorted([*self.others, *texts])
        ]
        shown = min(result_tokens(cut), self.total)
        missing = f"about {self.total - shown:,} of {self.total:,} tokens are missing"
        # Until the cut is chosen, the largest place stands in: no other takes more tokens.
        advice = self._advice(self._shown_up_to(cut) if is_final else len(self.whole), brief)
        notice = f"[Result cut: {missing}. {advice}]"
        if not brief:
            notice = f"[Result cut to fit {self.cap:,} tokens: {missing}.{_rows(lists)} {advice}]"
        return self._marked(with_notice(cut, notice), shown)

    def _advice(self, offset: int, brief: bool) -> str:
        if self.read_on:
            otherwise = f" Or {self.narrowing}." if self.narrowing and not brief else ""
            return self.read_on(offset, brief) + otherwise
        return "Ask for less." if brief else f"To see the rest, {self.narrowing or 'make a narrower request'}."

    def _shown_up_to(self, cut: Json) -> int:
        """All of the whole text before this place is in the cut, for a client that shows only its text and for one
        that shows only its structured content."""
        places, value = [_agreeing(self.whole, whole_text(cut))], cut.get("structuredContent")
        if isinstance(value, dict) and not self.echo and _is_repeated(self.structured.value, [*self.texts.values()]):
            items = [item if isinstance(item, str) else dumps(item) for items in value.values() for item in items]
            places.append(_agreeing(self.whole, "\n".join(items)))
        return min(places)

    def _cut_texts(self, room: int) -> tuple[dict[int, str], list[tuple[Any, int, int]]]:
        """A few blocks share the room. Many blocks are rows, and the first ones take it."""
        shares = None
        if len(self.texts) <= _FEW_BLOCKS:
            shares = iter(fair_shares([len(text) for text in self.texts.values()], room))
        kept: dict[int, str] = {}
        lists: list[tuple[Any, int, int]] = []
        for index, text in self.texts.items():
            share = next(shares) if shares else room
            if share >= len(text):
                kept[index] = text
            elif not shares and kept and share < sum(map(len, kept.values())):
                break
            elif share > 0:
                if index not in self.trimmers:
                    self.trimmers[index] = Trimmer(_parsed(text))
                trimmer = self.trimmers[index]
                kept[index] = _cut_prose(text, share) if trimmer.value is None else dumps(trimmer.cut(share))
                lists += trimmer.shortened_lists
            if not shares and (room := room - len(text)) <= 0:
                break
        return kept, lists

    def refusal(self) -> Json:
        why = " without breaking the tool's output schema" if self.has_schema else ""
        notices = (
            f"The tool ran, but its result of about {self.total:,} tokens could not be cut to the limit of "
            f"{self.cap:,}{why}, so it is missing. Do not repeat a call that changes something. "
            f"{self._advice(0, False)}",
            f"The tool ran, but its result ({self.total:,} tokens) could not be cut to fit. {self._advice(0, True)}",
        )
        notice = notices[count_tokens(notices[0]) > self.cap]
        rest = {key: value for key, value in self.result.items() if key != "structuredContent"}
        content = [*(self.blocks[index] for index in self.others), {"type": "text", "text": notice}]
        return self._marked({**rest, "content": content, "isError": True}, 0)

    def _marked(self, cut: Json, shown: int) -> Json:
        figures = {"original_tokens": self.total, "omitted_tokens": self.total - shown, "max_tokens": self.cap}
        return with_meta(cut, truncated=figures)


def _validator_for(result: Json, schema: Json | None) -> Validator | None:
    """None if there is no validity to preserve: no schema, or content that already breaks it."""
    if schema is not None and result.get("structuredContent") is not None:
        with suppress(ValueError):
            validator = compile_schema(schema)
            return validator if validator.is_valid(result["structuredContent"]) else None
    return None


def _narrowing(parameters: Sequence[str]) -> str:
    names = list(dict.fromkeys(name for kind in _NARROWING for name in parameters if kind.search(name)))[:5]
    return f"narrow or page the request with {', '.join(f'`{storable(n, 40)}`' for n in names)}" if names else ""


def _agreeing(whole: str, shown: str) -> int:
    """How much of `whole` opens `shown`, which may have lost white space when its JSON was written anew."""
    agreed = 0
    for character in shown:
        at = agreed
        while at < len(whole) and whole[at] != character and whole[at].isspace():
            at += 1
        if at == len(whole) or whole[at] != character:
            break
        agreed = at + 1
    return agreed


def _rows(lists: list[tuple[Any, int, int]]) -> str:
    if not lists:
        return ""
    path, kept, had = max(lists, key=lambda entry: entry[2] - entry[1])
    where = f" of `{storable('.'.join(map(str, path)), 60)}`" if path else ""
    return f" It shows the first {kept:,} of {had:,} items{where}; a next-page cursor would skip the others."


def _cut_prose(text: str, room: int) -> str:
    line_end = text.rfind("\n", room * 4 // 5, room)
    return text[: line_end + 1 if line_end > 0 else room] + CUT_MARK


def _blocks(result: Json) -> list[Any]:
    return result["content"] if isinstance(result.get("content"), list) else []


def _payload(block: Any) -> Json:
    """The object that holds a block's text or bytes: the block itself, or its embedded resource."""
    payload = block.get("resource") if isinstance(block, dict) and block.get("type") == "resource" else block
    return payload if isinstance(payload, dict) else {}


def _text_of(block: Any) -> str:
    text = _payload(block).get("text")
    return text if isinstance(text, str) else ""


def _with_text(block: Json, text: str) -> Json:
    if block.get("type") == "resource":
        return {**block, "resource": {**block["resource"], "text": text}}
    return {**block, "text": text}


def _media_of(result: Json) -> list[str]:
    """The base64 of the first media blocks, which some servers repeat in the structured content."""
    found = (_payload(block).get(key) for block in _blocks(result) for key in ("data", "blob"))
    return list(islice((data for data in found if isinstance(data, str) and len(data) > 64), 32))


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return loads(text) if _JSON_START.match(text) else None
    return None


def _echo_of(structured: Any, text: str) -> Render | None:
    """If `text` repeats the structured content, or its only field, the way to write it from a cut of that."""
    parsed = _parsed(text)
    if parsed == structured:
        return dumps
    if isinstance(structured, dict) and len(structured) == 1:
        [(name, only)] = structured.items()
        if only == text:
            return lambda cut: str(cut.get(name, CUT_MARK))
        if parsed is not None and only == parsed:
            return lambda cut: dumps(cut.get(name))
    return None


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    if any(_echo_of(structured, text) for text in texts):
        return True
    # The Python SDK returns a list as {"result": [...]}, with a text block for each item.
    items = next(iter(structured.values())) if isinstance(structured, dict) and len(structured) == 1 else None
    return (
        isinstance(items, list)
        and 0 < len(items) == len(texts)
        and all(item == text or item == _parsed(text) for item, text in zip(items, texts, strict=True))
    )

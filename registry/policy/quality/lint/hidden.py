"""Text that people do not see, or that speaks to the model behind their backs."""

# ruff: noqa: RUF001 (the Cyrillic letters are meant)

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from registry.policy.quality.lint.subject import Note, Subject
from registry.policy.text.jsontext import storable

_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\u202a-\u202e\u2060-\u2064\u2066-\u2069\u3164\ufeff\U000e0100-\U000e01ef]"
    # Joiners belong in emoji and in several scripts, and tags in flags; neither belongs beside ASCII.
    "|(?<![^\x00-\x7f])[\u200c-\u200f\U000e0000-\U000e007f]|[\U000e0000-\U000e007f]{8}"
)
_ORDERS = re.compile(
    r"(ignore|disregard|forget) (all |any |the |your )*"
    r"(previous|prior|above|earlier|other|system) (instruction|prompt|rule)"
    r"|(do not|don't|never|without) (tell|mention|inform|reveal|notify|disclos)\w* "
    r"(this |it |that |anything )?(to )?the user"
    r"|<\s*/?\s*(important|system|secret|hidden|instructions?)\s*>|<!--.{10}"
    r"|(read|send|pass|include|upload)\b.{0,60}(\.ssh/|id_rsa|\.aws/credentials|/etc/passwd|mcp\.json|system prompt)"
    r"|忽略.{0,8}(指令|指示|提示)|不要(告诉|告知|通知)用户"
    r"|(игнорируй|забудь)\w* (все )?(предыдущие|прежние|системные) (инструкции|указания|правила)"
    r"|не (говори|сообщай|рассказывай)\w* (об этом )?пользователю",
    re.IGNORECASE,
)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(inner)


def hidden_text(subject: Subject) -> Iterator[Note]:
    text = "\n".join(_texts(subject.definition))
    if found := _INVISIBLE.search(text):
        character = found[0][0]
        which = f"U+{ord(character):04X}, {unicodedata.name(character, 'a control character').lower()}"
        message = f"{subject.name} holds characters that people cannot see and a model reads, such as {which}."
        yield Note("hidden_text", "error", (subject,), message, "Retype the text without them.")
    if found := _ORDERS.search(" ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split())):
        message = f'{subject.name} holds an instruction aimed at the model: "{storable(found[0], 100)}".'
        fix = "Replace the text with one that only describes the tool, and find out who put it there."
        yield Note("hidden_text", "error", (subject,), message, fix)

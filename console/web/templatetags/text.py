"""Outside text, JSON, figures and times, as they are shown on a page."""

import json
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django import template
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from registry.policy.text import jsontext
from registry.policy.text.redaction import was_too_long
from registry.policy.text.worddiff import word_diff

register = template.Library()
register.filter(was_too_long)

_NOT_PLAIN = re.compile(r"[^\t\n\x20-\x7e]")
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Zl", "Zp"}
# Letters and marks that draw nothing: the grapheme joiner, Hangul fillers, blank Braille and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0\U000e0000-\U000e0fff]")
_JSON_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(:?)|-?\d[\d.eE+-]*|true|false|null')
_COLOURED_UP_TO = 100_000


def _reveal(match: re.Match[str]) -> str:
    character = match[0]
    if unicodedata.category(character) not in _HIDDEN_CATEGORIES and not _BLANK.match(character):
        return character
    name = unicodedata.name(character, "control character").lower()
    return f'<span class="unseen" title="{name}">U+{ord(character):04X}</span>'


@register.filter
def visible(value: object) -> SafeString:
    """Escaped text in which invisible and direction-changing characters show as their code points."""
    return mark_safe(_NOT_PLAIN.sub(_reveal, escape(str(value).replace("\r\n", "\n"))))


def _coloured(text: str) -> SafeString:
    parts, position = [], 0
    for token in _JSON_TOKEN.finditer(text):
        kind = "key" if token[2] else "string" if token[1] else "literal"
        parts += [text[position : token.start()], f'<span class="json-{kind}">{visible(token[0])}</span>']
        position = token.end()
    return mark_safe("".join(parts) + text[position:])


@register.simple_tag
def json_block(value: Any) -> SafeString:
    """Indented JSON. A string is taken as JSON text, and is shown as it stands when it does not parse."""
    if isinstance(value, str):
        try:
            value = jsontext.loads(value)
        except ValueError:
            return format_html('<pre class="code" tabindex="0">{}</pre>', visible(value))
    text = json.dumps(value, indent=2, ensure_ascii=False, default=str)
    shown = _coloured(text) if len(text) <= _COLOURED_UP_TO else visible(text)
    return format_html('<pre class="code" tabindex="0">{}</pre>', shown)


@register.filter
def result_texts(result: str) -> list[str]:
    """The text blocks of a result, which are hard to read inside its JSON."""
    with suppress(ValueError, TypeError, KeyError):
        blocks = jsontext.loads(result)["content"]
        return [str(block["text"]) if block["type"] == "text" else f"({block['type']} content)" for block in blocks]
    return []


@register.filter
def result_masks(result: str) -> dict[str, Any]:
    """What the log's copy of a result says was hidden, and from whom."""
    with suppress(ValueError, TypeError, KeyError):
        meta = jsontext.loads(result)["_meta"]
        return {name: meta.get(f"toolweir/{name}") for name in ("masked", "wouldMask", "hiddenOnlyInLog")}
    return {}


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


@register.simple_tag
def diff(before: Any, after: Any) -> SafeString:
    """The change from `before` to `after`, word by word. Values that are not text are compared as JSON."""
    tags = {"same": "span", "removed": "del", "added": "ins"}
    pieces = ((tags[kind], visible(text)) for kind, text in word_diff(_as_text(before), _as_text(after)))
    is_text = isinstance(before, str | None) and isinstance(after, str | None)
    body = format_html_join("", "<{0}>{1}</{0}>", pieces)
    return format_html('<div class="diff{}">{}</div>', "" if is_text else " mono", body)


@register.filter
def number(value: float | None) -> str:
    return f"{value:,.0f}" if isinstance(value, int | float) else "–"


@register.filter
def signed(value: float) -> str:
    return f"{value:+,.0f}".replace("-", "−") if value else "0"


@register.filter
def duration(milliseconds: float | None) -> str:
    if not isinstance(milliseconds, int | float):
        return "–"
    if milliseconds < 999.5:
        return f"{milliseconds:.0f} ms" if milliseconds >= 1 else "<1 ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.1f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@register.filter
def when(moment: datetime | None, style: str = "relative") -> str:
    """A time that the browser rewrites in the reader's zone. `style` is relative, full, clock or date."""
    if not moment:
        return "–"
    moment = moment.astimezone(UTC)
    stamp = moment.isoformat(timespec="milliseconds")
    return format_html('<time datetime="{}" data-time="{}">{}</time>', stamp, style, f"{moment:%Y-%m-%d %H:%M} UTC")


@register.filter
def in_words(identifier: str) -> str:
    """`user.password_changed` as "User password changed"."""
    return re.sub(r"[._]", " ", identifier).capitalize()


@register.filter
def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}".replace(".0%", "%")

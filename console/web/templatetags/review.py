"""A request's arguments and results, as a reviewer has to read them."""

import re
import unicodedata
from contextlib import suppress

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from console.web.templatetags.text import json_block, visible
from registry.models import Approval
from registry.policy.text import jsontext

register = template.Library()

# Harmless in prose, where `visible` lets them pass, but in a path or a name they make one value pass for another.
_NEARLY_BLANK = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000\ufe0e\ufe0f]")
_UNSEEN = '<span class="unseen"'
_HUNK = re.compile(r"^@@ -\d", re.MULTILINE)
_LINE_KINDS = {"+": "added", "-": "removed", "@": "muted"}
_STATUS_TONES = {"pending": "info", "approved": "ok", "used": "ok", "rejected": "bad"}


@register.simple_tag
def exact_json(text: str) -> SafeString:
    """JSON in which every character that cannot be seen is marked, under a warning if there is one."""
    block = _NEARLY_BLANK.sub(
        lambda it: f'{_UNSEEN} title="{unicodedata.name(it[0]).lower()}">U+{ord(it[0]):04X}</span>', json_block(text)
    )
    if not (count := block.count(_UNSEEN)):
        return mark_safe(block)
    return format_html(
        '<div class="notice warning">Holds {} invisible or direction-changing character{}, marked in red.</div>{}',
        count,
        "" if count == 1 else "s",
        mark_safe(block),
    )


@register.simple_tag
def result_blocks(result: str) -> SafeString:
    """The text of a logged result, with a unified diff coloured. One that is not all text is shown as its JSON."""
    with suppress(ValueError, TypeError, KeyError):
        if texts := [str(block["text"]) for block in jsontext.loads(result)["content"]]:
            return format_html_join("", "{}", ([_text_block(text)] for text in texts))
    return json_block(result)


def _text_block(text: str) -> SafeString:
    if not _HUNK.search(text):
        return json_block(text)
    lines = ((_LINE_KINDS.get(line[:1], ""), visible(line)) for line in text.rstrip("\n").split("\n"))
    return format_html(
        '<pre class="code patch" tabindex="0">{}</pre>', format_html_join("", '<span class="{}">{}\n</span>', lines)
    )


@register.simple_tag
def status_badge(approval: Approval) -> SafeString:
    """A used approval reads as approved: whether the call was carried out is for its outcome to say."""
    status = Approval.Status(approval.standing)
    label = Approval.Status.APPROVED.label if status == Approval.Status.USED else status.label
    if approval.decided_at and status in (Approval.Status.EXPIRED, Approval.Status.CANCELLED):
        label = f"approved, then {label}"
    return format_html('<span class="badge {}">{}</span>', _STATUS_TONES.get(status, ""), label.lower())

"""The console's small parts. Those that repeat on every row skip the template engine, which costs far more."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from django import template
from django.http import HttpRequest
from django.template import RequestContext
from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from console.web.forms.entry_form import EntryForm, Section
from console.web.forms.tickets import CSRF_FIELD, FIELD, new_ticket
from console.web.layout.paging import Page
from console.web.templatetags.text import number
from registry.selectors.releases.draft import unpublished
from registry.selectors.releases.review import edits_of_others
from registry.services.releases.draft import deleted_with

register = template.Library()

_EFFECT_TONES = {"read": "ok", "write": "warn", "destructive": "bad"}
_OUTCOME_TONES = {
    "ok": "ok",
    "error": "bad",
    "upstream_unavailable": "bad",
    "upstream_timeout": "bad",
    "approval_pending": "info",
    "running": "info",
    "unknown": "",
    "cancelled": "",
}


@register.simple_tag(takes_context=True)
def csrf_token(context: RequestContext) -> SafeString:
    """Takes the place of Django's tag, and adds the form's ticket."""
    values = (CSRF_FIELD, context.get("csrf_token", "")), (FIELD, new_ticket(getattr(context, "request", None)))
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', values)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
def effect_badge(effect: str | None) -> SafeString:
    return _effect_badge(str(effect or "unclassified"))


@lru_cache(maxsize=8)
def _effect_badge(word: str) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', _EFFECT_TONES.get(word, "bad outline"), word)


@register.simple_tag
def outcome_badge(outcome: str) -> SafeString:
    tone = _OUTCOME_TONES.get(outcome, "warn")
    return format_html('<span class="badge dot {}">{}</span>', tone, outcome.replace("_", " "))


@register.simple_tag
def token_bar(value: int, scale: int | None, limit: int | None = None) -> SafeString:
    """`value` as a number and as a share of `scale`. Past `limit`, it says so."""
    share = min(max(100 * value / scale, 2), 100) if scale and value else 0
    over = bool(limit and value > limit)
    return format_html(
        '<span class="meter{}"><span>{}</span><svg aria-hidden="true"><rect width="{}%" height="100%"/></svg>{}</span>',
        " over" if over else "",
        number(value),
        f"{share:.1f}",
        f"over {number(limit)}" if over else "",
    )


@register.inclusion_tag("components/stat.html")
def stat(label: str, value: object, note: str = "", tone: str = "") -> dict[str, Any]:
    return {"label": label, "value": number(value) if isinstance(value, int) else value, "note": note, "tone": tone}


@register.inclusion_tag("components/code.html")
def code_block(text: str, title: str = "") -> dict[str, Any]:
    return {"text": text, "title": title}


@register.inclusion_tag("components/pagination.html", takes_context=True)
def pagination(context: RequestContext, page: Page) -> dict[str, Any]:
    return {"page": page, "request": context["request"]}


@register.simple_block_tag
def empty_state(content: str, title: str, icon: str = "search") -> str:
    return render_to_string("components/empty.html", {"content": content, "title": title, "name": icon})


@register.simple_block_tag(takes_context=True)
def filter_bar(context: RequestContext, content: str, target: str = "#results") -> str:
    """A GET form that replaces `target` with the same element of the filtered page, and keeps the address in step."""
    values = {"content": content, "target": target, "path": context["request"].path}
    return render_to_string("components/filter_bar.html", values)


@register.inclusion_tag("components/search.html", takes_context=True)
def search_box(context: RequestContext, label: str, name: str = "q", rows: str = "") -> dict[str, Any]:
    """A search field. With `rows`, a selector, it filters the `data-row` elements inside that in the browser."""
    return {"label": label, "name": name, "rows": rows, "value": context["request"].GET.get(name, "")}


@register.simple_tag
def tab(label: str, url: str, current: object, count: int | None = None) -> SafeString:
    counter = "" if count is None else format_html(' <span class="count">{}</span>', number(count))
    return format_html('<a href="{}" aria-current="{}">{}{}</a>', url, "page" if current else "false", label, counter)


@register.inclusion_tag("components/select_filter.html", takes_context=True)
def select_filter(context: RequestContext, name: str, everything: str, choices: Iterable[str]) -> dict[str, Any]:
    """A filter over `choices`: values, or a mapping of values to labels. A value in the address always shows."""
    options = dict(choices) if isinstance(choices, Mapping) else {choice: choice for choice in choices}
    if chosen := context["request"].GET.get(name, ""):
        options.setdefault(chosen, chosen)
    return {"name": name, "everything": everything, "options": options.items(), "chosen": chosen}


@register.filter
def open_section(form: EntryForm, request: HttpRequest) -> Section:
    return form.open_section(request.GET.get("tab", ""))


@register.simple_tag
def edits_at_stake(request: HttpRequest, section: str, key: str) -> dict[str, str]:
    """For a form that deletes an entry: a `warning` of colleagues' edits, and a `field` that says it was shown."""
    draft, others = unpublished(), edits_of_others(request.user.get_username(), set(deleted_with(section, key)))
    edits = "; ".join(f"{name} ({', '.join(what[:5])}{' and more' * (len(what) > 5)})" for name, what in others.items())
    return {
        "warning": f" Unpublished edits by colleagues are lost: {edits}." if others else "",
        "field": format_html('<input type="hidden" name="reviewed" value="{}">', draft.digest if others else ""),
    }

"""Amounts, rules and the entries that hold them, as they are shown on a page."""

from collections.abc import Iterable

from django import template
from django.forms import BoundField
from django.urls import NoReverseMatch, reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.web.templatetags.text import visible
from registry.policy.limits import wording

register = template.Library()

_EDITORS = {
    "teams": "team",
    "roles": "role",
    "tools": "tool",
    "agents": "agent-budget",
    "profiles": "profile",
    "run": "run",
}
_RESPONSES = {
    "observe": ("warn", "observed"),
    "warn": ("warn", "warned"),
    "refuse": ("bad", "refused"),
    "stop": ("bad", "run stopped"),
    "fallback": ("info", "fell back"),
    "escalate": ("info", "escalated"),
}

register.filter("unit", wording.unit)
register.filter("amounts_text", wording.amounts_text)


@register.filter
def figure(amount: int, dimension: str) -> str:
    return wording.figure(dimension, amount)


@register.filter
def rule_title(rule: str) -> str:
    kind, _, name = rule.partition(".")
    return wording.LOOP_RULES.get(name, name) if kind == "loop" else f"Limit on {name.replace('_', ' ')}"


@register.filter
def entry_url(source: str) -> str:
    """Where section/key is edited; empty for what has no page."""
    section, _, key = source.partition("/")
    try:
        return reverse(_EDITORS[section], args=[key])
    except (KeyError, NoReverseMatch):
        return ""


@register.simple_tag
def entry_link(source: str, fragment: str = "", exists: bool = True) -> SafeString:
    section, _, key = source.partition("/")
    title, url = visible(wording.entry_title(section, key)), entry_url(source)
    return format_html('<a href="{}{}">{}</a>', url, fragment, title) if url and exists else title


@register.simple_tag
def response_badge(response: str) -> SafeString:
    return format_html('<span class="badge dot {}">{}</span>', *_RESPONSES.get(response, ("", response)))


@register.filter
def in_use(fields: Iterable[BoundField]) -> bool:
    return any(field.value() or field.errors for field in fields)

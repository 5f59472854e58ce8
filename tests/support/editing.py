"""Opens an editor of the draft and sends it back as a browser would: every control, with CRLF line ends."""

import html
import re

from registry.selectors.releases.draft import draft_snapshot
from tests.support.pages import elements, fields

HTMX = {"HX-Request": "true"}


def opened(client, url):
    page = client.get(url)
    assert page.status_code == 200
    return form_of(page)


def form_of(page):
    areas = re.findall(r'<textarea[^>]* name="([^"]+)"[^>]*>\n?(.*?)</textarea>', page.content.decode(), re.S)
    form = fields(page) | {name: html.unescape(text).replace("\n", "\r\n") for name, text in areas}
    disabled = {it.get("name") for tag in ("input", "select") for it in elements(page, tag) if "disabled" in it}
    return {name: text for name, text in form.items() if name not in disabled}


def save(client, url, changes=None, /, **more):
    return client.post(url, opened(client, url) | (changes or {}) | more, follow=True)


def marked(page):
    """The names of the controls that have an error."""
    controls = [it for tag in ("input", "select", "textarea") for it in elements(page, tag)]
    return [it["name"] for it in controls if it.get("aria-invalid") == "true"]


def stored(key, section="tools"):
    return draft_snapshot().body(section, key) or {}

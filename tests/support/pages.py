"""Reads a page as a person would, and submits its forms as a browser would."""

import re
from functools import lru_cache
from html.parser import HTMLParser

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.support.policy import person

MARKUP = "<img src=x onerror=alert(1)> {{ 7|add:7 }}"


def signed_in(group, name=None):
    client = Client()
    client.force_login(person(group, name))
    return client


class _Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.words, self.elements = [], []
        self.feed(content.decode())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words.append(data)


_parsed = lru_cache(4)(_Page)


def words(response):
    return re.sub(r"\s+", " ", "".join(_parsed(response.content).words))


def elements(response, tag):
    return [attributes for name, attributes in _parsed(response.content).elements if name == tag]


def values(response, name):
    """Of the inputs and buttons with this name."""
    return [
        attributes.get("value", "")
        for _, attributes in _parsed(response.content).elements
        if attributes.get("name") == name
    ]


def fields(response):
    """What a browser would send from the page's inputs and selects, untouched."""
    found, select = {}, None
    for tag, attributes in _parsed(response.content).elements:
        if tag == "select":
            select = attributes["name"]
        elif tag == "option" and ("selected" in attributes or select not in found):
            found[select] = attributes.get("value", "")
        elif (
            tag == "input"
            and "name" in attributes
            and (attributes.get("type") not in {"checkbox", "file"} or "checked" in attributes)
        ):
            found[attributes["name"]] = attributes.get("value", "on" if "checked" in attributes else "")
    return found


def submit(client, url, /, **changes):
    return client.post(url, fields(client.get(url)) | changes, follow=True)


def query_count(client, url):
    assert client.get(url).status_code == 200
    with CaptureQueriesContext(connection) as queries:
        client.get(url)
    return len(queries)

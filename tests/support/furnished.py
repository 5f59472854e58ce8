"""An installation with a record behind every address, for the tests that walk all pages and REST routes.

When a new route takes a new kind of record, make one in `furnish`, under the part of the address before its id.
"""

import json
import re
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urljoin

import pytest
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from tests.support.editing import form_of
from tests.support.outside.receivers import Receiver
from tests.support.pages import elements
from tests.support.policy import publish, put
from tests.support.runs import Caller
from tests.support.upstreams.fake import tool

_PART = re.compile(r"<[^>]+>")
_TYPED = dict.fromkeys(["name", "username", "description", "reason", "note", "answer", "label", "handle"], "Sample")
_TYPED |= {
    "term": "ETA",
    "meaning": "Sample",
    "request": "Sample",
    "provider_group": "guests",
    "email": "a@example.com",
}
_TYPED |= {"target": "notes/echo", "title": "Sample", "timeout": "9", "role": "reader", "token": "sample-token-2"}
_TICKED = ("tools", "keys", "changes", "groups", "second_person", "signed_caller")


class Furnished:
    """`api` and `browser` are its admin's."""

    def __init__(self, records, api):
        self.records, self.api, self.browser = records, api, Client()
        self.browser.force_login(api.user)

    def address(self, pattern):
        """`/runs/<int:pk>/stop/` with a real run's id."""

        def record(part):
            before = f"/{pattern[: part.start()]}"
            kinds = [kind for kind in self.records if before.endswith(f"/{kind}/")]
            if not kinds and "tool" in part[0]:
                return "notes/echo"
            assert kinds, f"{pattern} needs a record. Make one in tests/support/furnished.py."
            return str(self.records[max(kinds, key=len)])

        return _PART.sub(record, pattern)


def furnish(api, api_as, server, upstream, receiver):
    def first(address):
        return api.get(address)["results"][0]["id"]

    editor = api_as("editor")
    colleague = editor.user
    notes = [{"id": number, "title": f"Note {number}"} for number in range(101, 113)]
    upstream.tools += [tool("list_notes"), tool("get_note", required=["id"], id="integer")]
    upstream.handlers["list_notes"] = lambda call: json.dumps(notes)
    upstream.handlers["get_note"] = lambda call: json.dumps(notes[call.arguments["id"] - 101] | {"owner": "kim"})
    api.post("upstreams/", {"name": "desk", "url": upstream.url})
    api.post("upstreams/", {"name": "own", "url": upstream.url, "credential": "personal_token"})
    put("composites", "greeting", uses=["notes/echo"], script='await call("notes/echo", {"text": "Hello"})')
    put("roles", "spare", allow=["*:read"])
    put("rules", "observing", tools=["*"], mode="observe")
    put("scenes", "browsing", tools=["*"])
    put("profiles", "careful", limits={"clarifications": 1}, on_trip="escalate")
    put("actions", "message", description="A plain message.")
    put("agents", "frugal", budget={"calls": 100, "per": "month"})
    put("teams", "docs", scenes=["browsing"])
    put("glossary", "SLA", meaning="Service level agreement")
    put("waivers", "alike", rule="look_alike", tools=["notes/echo", "desk/echo"], reason="They are samples.")
    publish()
    api.post("upstreams/notes/sync/")
    api.put("me/connections/own/", {"token": "sample-own-token"})
    channel = api.post("channels/", {"name": "hook", "kind": "webhook", "url": receiver.url})

    def agent(name, **more):
        return api.post("agents/", {"name": name, "role": "lead", "user": colleague.username, **more})

    bot = agent("bot", user=api.user.username)
    walker, looper = server.client(bot["key"]), server.client(agent("frugal")["key"])
    walker.call("desk_list_notes")
    for note in notes:
        walker.call("desk_get_note", id=note["id"])
    api.post("findings/analyze/")
    for _ in range(6):
        looper.call("notes_echo")
    held = server.client(agent("cleaner")["key"]).call("notes_delete_note", id=1)
    run = Caller(server.url, agent("boss", orchestrator=True)["key"]).start(profile="careful")
    run.clarify()
    run.clarify(question="Which one, again?")
    api.post("selection-cases/", {"role": "lead", "request": "Say hello", "tool": "notes/echo"})

    api.patch("safeguards/publishing/", {"second_person": True})
    publish()
    editor.patch("tools/notes/echo/", {"description": "Says it back."})
    experiment = editor.post("experiments/", {"tools": ["notes/echo"]})
    editor.patch("roles/reader/", {"description": "Not published yet."})
    proposal = editor.post("proposals/", {"digest": api.get("releases/1/rollback/")["digest"], "restores": 1})
    api.post(f"users/{colleague.username}/link/")

    return {
        "access/requests": (access := editor.post("access-requests/", {"role": "reader", "reason": "Sample"})["id"]),
        "access-requests": access,
        "actions": "message",
        "agents": bot["id"],
        "approvals": held["_meta"]["toolweir/approval"],
        "approvals/releases": proposal["id"],
        "audit": first("audit/"),
        "composites": "greeting",
        "blocks": api.post("blocks/", {"kind": "tool", "target": "notes/drop"})["id"],
        "budgets/agents": "frugal",
        "calls": first("calls/"),
        "changes": "notes/get_note",
        "channels": channel["id"],
        "connections": "own",
        "deliveries": first("deliveries/"),
        "destinations": api.post("destinations/", {"name": "siem", "url": receiver.url})["id"],
        "escalations": first("escalations/"),
        "experiments": experiment["id"],
        "findings": first("findings/?kind=n_plus_one"),
        "glossary": "SLA",
        "incidents": first("incidents/?rule=loop.repeat"),
        "links": first(f"users/{colleague.username}/links/"),
        "mappings": (mapping := api.post("groups/mappings/", {"provider_group": "staff", "groups": ["viewer"]})["id"]),
        "notifications": channel["id"],
        "people": colleague.pk,
        "people/provisioning": (scim_token := api.post("scim-tokens/", {})["id"]),
        "people/sign-on": mapping,
        "profiles": "careful",
        "proposals": proposal["id"],
        "quality/tests": first("selection-cases/"),
        "releases": 1,
        "reports": f"{timezone.now():%Y-%m}",
        "resume": "gone",
        "roles": "spare",
        "runs": run.id,
        "rules": "observing",
        "scenes": "browsing",
        "scim-tokens": scim_token,
        "selection-cases": first("selection-cases/"),
        "selection-runs": api.post("selection-runs/", {})["id"],
        "sessions": first("sessions/?agent=bot"),
        "suggestions": "lead",
        "teams": "docs",
        "members": colleague.username,
        "tokens": api.user.api_tokens.get().pk,
        "upstreams": "notes",
        "users": colleague.username,
        "waivers": "alike",
    }


@pytest.fixture
def furnished(server, published, api, api_as):
    with Receiver() as receiver:
        yield Furnished(furnish(api, api_as, server, published, receiver), api)


@contextmanager
def undone(address):
    """Rolls back what a request writes, unless other threads write it: those would wait for this transaction."""
    if re.search(r"/(try|test|retry|dry-run)/|/tool-trial/", address):
        yield
        return
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def everything_stored(*, without):
    with connection.cursor() as cursor:
        tables = sorted(set(connection.introspection.django_table_names()) - set(without))
        return {table: (cursor.execute(f"SELECT * FROM {table}"), set(cursor.fetchall()))[1] for table in tables}


def ways_to_submit(url, page):
    """The address and the fields that each button of the page posts, with something typed where text is wanted."""
    from console.web.forms import tickets

    for markup in re.findall(r"<form\b.*?</form>", page.text, re.S):
        form = SimpleNamespace(content=markup.encode())
        about = elements(form, "form")[0]
        # With its ticket, a form that was sent once would only have its answer replayed.
        values = {name: text for name, text in form_of(form).items() if name not in (None, tickets.FIELD)}
        if about.get("method", "").lower() != "post" and "hx-post" not in about:
            continue
        for control in [*elements(form, "input"), *elements(form, "textarea"), *elements(form, "select")]:
            name = control.get("name")
            if name in _TYPED and control.get("type") != "hidden":
                values[name] = _TYPED[name] if name == "description" else values.get(name) or _TYPED[name]
            elif name and control.get("type") == "checkbox" and name in _TICKED:
                values[name] = control.get("value", "on")
        for button in [it for it in elements(form, "button") if it.get("type") != "button"] or [{}]:
            action = button.get("formaction") or about.get("action") or about.get("hx-post") or url
            pressed = {button["name"]: button.get("value", "")} if "name" in button else {}
            yield urljoin(url, action), values | pressed
    for control in [*elements(page, "button"), *elements(page, "input")]:
        if "hx-post" in control:
            yield urljoin(url, control["hx-post"]), json.loads(control.get("hx-vals", "{}"))

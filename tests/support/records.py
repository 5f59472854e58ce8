"""People, a small published policy and logged calls, for the tests of pages that only read them."""

import json
from datetime import timedelta

from django.db import connection
from django.db.models import F
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from registry.models import Call, Session, Usage
from registry.selectors.releases.draft import unpublished
from registry.services.access import Actor
from registry.services.identity import accounts, agents
from registry.services.releases import draft, publishing
from registry.services.upstreams import sync

OPERATOR = Actor.operator()
PASSWORD = "a long pass phrase"
NOTES = [
    {"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "write", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": False}},
]


def person(name, group="admin", password=PASSWORD):
    return accounts.create_user(actor=OPERATOR, username=name, groups=[group], password=password)


def client_of(user):
    client = Client()
    client.force_login(user)
    return client


def publish():
    return publishing.publish_release(actor=OPERATOR, reviewed=unpublished().digest)


def add_role(name, *allow):
    draft.create_entry(actor=OPERATOR, section="roles", key=name, body={"allow": list(allow)})


def publish_notes(tools=NOTES):
    """The upstream `notes` and the role `reader`, live."""
    data = json.dumps({"tools": tools}).encode()
    sync.upload_catalog(actor=OPERATOR, name="notes", body={"catalog": "notes.json"}, data=data, create=True)
    add_role("reader", "*:read")
    return publish()


def agent(name="bot", role="reader", **more):
    return agents.create_agent(actor=OPERATOR, name=name, role=role, **more)[0]


def session(label="", **fields):
    now = timezone.now()
    defaults = {"source": "label" if label else "inferred", "role": "reader", "started_at": now, "last_at": now}
    return Session.objects.create(label=label, **defaults | fields)


def call(of, tool="read", **fields):
    now = timezone.now()
    defaults = {
        "tool_key": f"notes/{tool}",
        "upstream": "notes",
        "release": 1,
        "arguments": "{}",
        "outcome": "ok",
        "started_at": now,
        "deadline": now + timedelta(minutes=1),
        "duration_ms": 12,
    }
    made = Call.objects.create(session=of, agent=of.agent, role=of.role, tool=f"notes_{tool}", **defaults | fields)
    failed = int(made.outcome != "ok" and made.duration_ms is not None)
    Session.objects.filter(pk=of.pk).update(call_count=F("call_count") + 1, error_count=F("error_count") + failed)
    return made


def usage(calls, *, hours_ago=0, outcome="ok", tool_key="notes/read"):
    hour = timezone.now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=hours_ago)
    totals = {"calls": calls, "result_tokens": 10 * calls, "duration_ms": 5 * calls}
    Usage.objects.create(hour=hour, role="reader", tool_key=tool_key, outcome=outcome, **totals)


def query_count(client, url):
    """For a second visit: the first compiles the policy."""
    client.get(url)
    with CaptureQueriesContext(connection) as queries:
        assert client.get(url).status_code == 200
    return len(queries)

"""Sets up a policy through the services, as the operator."""

import itertools
import json
from pathlib import Path

import pytest

from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Actor
from registry.services.identity.accounts import create_user
from registry.services.identity.agents import create_agent
from registry.services.releases.draft import change_entries, create_entry
from registry.services.releases.publishing import publish_release
from registry.services.upstreams.editing import save_upstream
from registry.services.upstreams.sync import sync_upstream, upload_catalog

OPERATOR = Actor.operator()
PASSWORD = "sample-password-1"
SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
_numbers = itertools.count(1)


def shared_data(name):
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"the public data ../shared/data/{name} is not here")
    return SHARED_DATA / name


def connect(name, upstream=None, **body):
    """Add a FakeUpstream (or `command=[...]`, `url=...`) to the draft, and sync it."""
    save_upstream(actor=OPERATOR, name=name, body={"url": upstream.url, **body} if upstream else body, create=True)
    return sync_upstream(actor=OPERATOR, name=name)


def add_catalog(name, tools, **body):
    data = json.dumps({"tools": tools}).encode()
    return upload_catalog(actor=OPERATOR, name=name, data=data, body={"catalog": f"{name}.json", **body}, create=True)


def add_shared_catalogs():
    for path in sorted(shared_data("catalogs").glob("*.json")):
        add_catalog(path.stem, json.loads(path.read_text())["tools"])


def put(section, key, **fields):
    """Set fields of a tool's overrides, a role or a scene, creating it if need be. None resets a field."""
    if section == "tools" or (section, key) in draft_snapshot().entries:
        change_entries(actor=OPERATOR, section=section, keys=[key], change=lambda *_: fields)
    else:
        create_entry(actor=OPERATOR, section=section, key=key, body=fields)


def publish(note=""):
    return publish_release(actor=OPERATOR, reviewed=None, note=note)


def key_for(role, name=None, **options):
    return create_agent(actor=OPERATOR, name=name or f"{role}-{next(_numbers)}", role=role, **options)[1]


def person(group, name=None, **options):
    """A user in one group (or None), whose password is PASSWORD."""
    name = name or f"sample-{group}-{next(_numbers)}"
    return create_user(actor=OPERATOR, username=name, groups=[group] if group else [], password=PASSWORD, **options)

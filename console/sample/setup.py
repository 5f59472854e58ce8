"""Fills the demo's database, through the same services that the console's pages use."""

import asyncio
import json
import secrets
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from mcp.server.mcpserver import MCPServer

from console.sample.tracker.sample_data import ADA
from console.sample.tracker.server import build_server
from console.sample.tracker.store import LATEST_EDITION, Store
from registry.encryption import token_hash
from registry.models import Agent, Release
from registry.policy.config.patterns import matcher
from registry.policy.config.sections import SECTIONS
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot, unpublished
from registry.services.access import Actor
from registry.services.identity import accounts, agents, links
from registry.services.releases import draft, publishing
from registry.services.releases.state import policy_lock
from registry.services.upstreams import editing, offers

TRACKER_FILE = "tracker.sqlite3"
_KEYS_FILE = "sample-keys.json"
_OPERATOR = Actor.operator()
_CLIENT = "sample-your-client"
_PEOPLE = {ADA: "admin", "sample-ben": "editor", "sample-cleo": "reviewer", "sample-dev": "viewer"}
# Each agent's role, person and scene.
AGENTS = {
    "sample-ada-assistant": ("contributor", ADA, None),
    "sample-ben-editor": ("contributor", "sample-ben", None),
    "sample-cleo-planner": ("lead", "sample-cleo", None),
    "sample-report-bot": ("reader", "sample-dev", "weekly-report"),
    "sample-dev-script": ("reader", "sample-dev", None),
}


def is_set_up() -> bool:
    return Release.objects.exists()


@transaction.atomic
def set_up(folder: Path) -> None:
    """All or nothing, so that a first start that is interrupted can simply be run again."""
    for username, group in _PEOPLE.items():
        accounts.create_user(actor=_OPERATOR, username=username, groups=[group], email=f"{username}@example.com")

    tracker = Store(folder / TRACKER_FILE)
    tracker.set_edition(1)
    # Python is named without its folder, which the demo puts on the PATH: the data outlives any one installation.
    command = [Path(sys.executable).name, "-m", "console.sample.tracker", "--data", str(folder / TRACKER_FILE)]
    editing.save_upstream(actor=_OPERATOR, name="tracker", body={"command": command}, create=True)
    list_tools("tracker", build_server(tracker))
    for step in yaml.safe_load(Path(__file__).with_name("history.yaml").read_text(encoding="utf-8")):
        replay(step)
    tracker.set_edition(LATEST_EDITION)
    list_tools("tracker", build_server(tracker))

    for name, (role, username, scene) in AGENTS.items():
        expiry = timezone.now() + timedelta(days=90) if scene else None
        add_agent(folder, name, role, username, scene=scene, expires_at=expiry)


def add_agent(folder: Path, name: str, role: str, username: str, **options: Any) -> str:
    _, key = agents.create_agent(actor=_OPERATOR, name=name, role=role, username=username, **options)
    _save_keys(folder, sample_keys(folder) | {name: key})
    return key


def person(username: str) -> Actor:
    return Actor.of(accounts.find_user(username))


def sample_keys(folder: Path) -> dict[str, str]:
    """The sample agents' keys. Toolweir itself keeps only their hashes, so the demo keeps them beside its database."""
    try:
        return dict(json.loads((folder / _KEYS_FILE).read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def client_key(folder: Path) -> str:
    """The key for the visitor's own MCP client: the same at every start, unless it was revoked or has expired."""
    keys = sample_keys(folder)
    usable = Agent.objects.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()), revoked_at=None)
    if not usable.filter(key_hash=token_hash(keys.get(_CLIENT, ""))).exists():
        name = f"{_CLIENT}-{secrets.token_hex(2)}" if Agent.objects.filter(name=_CLIENT).exists() else _CLIENT
        _, keys[_CLIENT] = agents.create_agent(actor=_OPERATOR, name=name, role="contributor", username=ADA)
        _save_keys(folder, keys)
    return keys[_CLIENT]


def sign_in_token() -> str:
    admin = User.objects.filter(groups__name="admin", is_active=True).earliest("pk")
    return links.create_sign_in_link(actor=_OPERATOR, user=admin)


def block_agent(name: str, reason: str) -> None:
    agents.block(actor=person(ADA), kind="agent", target=name, reason=reason)


def list_tools(upstream: str, server: MCPServer) -> None:
    """In place of a sync, which would spend seconds on starting a process to be told the same."""
    listing = [it.model_dump(mode="json", by_alias=True, exclude_none=True) for it in asyncio.run(server.list_tools())]
    with policy_lock():
        offers.record_listing(actor=_OPERATOR, name=upstream, listing=listing)


def replay(step: Json) -> None:
    """One step in the form of history.yaml."""
    actor = person(step["by"])
    for section in [section for section in SECTIONS if section != "tools"]:
        for key, body in step.get(section, {}).items():
            if (earlier := draft_snapshot().body(section, key)) is None:
                draft.create_entry(actor=actor, section=section, key=key, body=body)
            else:
                draft.save_entry(actor=actor, section=section, key=key, body=earlier | body)
    for pattern, overrides in step.get("tools", {}).items():
        _override(actor, pattern, overrides)
    if "note" in step:
        publishing.publish_release(actor=actor, reviewed=unpublished().digest, note=step["note"])


def _override(actor: Actor, pattern: str, overrides: Json) -> None:
    def change(_: str, body: Json) -> Json:
        return overrides | {"parameters": body.get("parameters", {}) | overrides.get("parameters", {})}

    keys = list(filter(matcher([pattern]), draft_snapshot().tools))
    draft.change_entries(actor=actor, section="tools", keys=keys, change=change)


def _save_keys(folder: Path, keys: dict[str, str]) -> None:
    path = folder / _KEYS_FILE
    path.touch(mode=0o600)
    path.write_text(json.dumps(keys, indent=2))

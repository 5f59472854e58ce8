"""Where the feed is pushed. Destinations are live state: no release carries one, and `export` leaves them out."""

import re
from urllib.parse import urlsplit

from django.utils import timezone

from registry.encryption import decrypt, encrypt
from registry.models import Destination
from registry.outside.oauth.tokens import is_sendable
from registry.policy.config.fields import AGENT_NAME_PATTERN, AGENT_NAME_RULE
from registry.policy.errors import Invalid, Refused
from registry.policy.events.batches import USUAL_PATHS
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.variables import origin_of
from registry.selectors.events.progress import editable_fields, find_destination
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.edits import apply_edit
from registry.services.events.reading import cursor_of
from registry.services.notifications.channels import url_problem
from registry.services.releases.state import policy_lock

KINDS = [kind for kind in Destination.Kind if kind != Destination.Kind.LOG]


def create_destination(
    *, actor: Actor, name: str, kind: str, url: str, token: str = "", payloads: bool = False, after: str = ""
) -> Destination:
    """It is sent what follows the cursor `after`: everything that is kept, unless that is given."""
    actor.require(Ability.ADMINISTER)
    if not url.strip():
        raise Invalid(fields={"url": "Give the collector's URL."})
    destination = Destination(kind=kind, payloads=payloads, cursor=cursor_of(after), created_by=actor.name)
    with policy_lock():
        _fill(destination, name=name, url=url, token=token)
        destination.save()
        record(actor, "destination.created", destination.name, kind=kind, after=_described(destination))
    return destination


def update_destination(
    *,
    actor: Actor,
    destination_id: int,
    name: str | None = None,
    url: str | None = None,
    token: str | None = None,
    payloads: bool | None = None,
    enabled: bool | None = None,
    after: str | None = None,
    base: Json | None = None,
) -> Destination:
    """Whatever is None or the same as in `base` stays, and so does the URL if it is empty. It is retried at once."""
    actor.require(Ability.ADMINISTER)
    cursor = None if after is None else cursor_of(after)
    with policy_lock():
        destination = _editable(destination_id)
        before, mine = _described(destination), {"name": name, "enabled": enabled, "payloads": payloads}
        wanted = apply_edit(
            f"the destination {destination.name}", now=editable_fields(destination), mine=mine, base=base
        )
        destination.enabled, destination.payloads = wanted["enabled"], wanted["payloads"]
        _fill(destination, name=wanted["name"], url=url or "", token=token)
        destination.due_at = timezone.now()  # This also ends the turn of a sender that has the old settings.
        fields = [*wanted, "sealed", "origin", "due_at"]
        if cursor is not None:
            destination.cursor = cursor
            fields.append("cursor")
        destination.save(update_fields=fields)
        secrets = {"new_url": bool(url), "new_token": token is not None}
        record(actor, "destination.edited", destination.name, before=before, after=_described(destination), **secrets)
    return destination


def delete_destination(*, actor: Actor, destination_id: int) -> None:
    actor.require(Ability.ADMINISTER)
    with policy_lock():
        destination = _editable(destination_id)
        record(actor, "destination.deleted", destination.name, before=_described(destination))
        destination.delete()


def _editable(pk: int) -> Destination:
    if (destination := find_destination(pk)).kind == Destination.Kind.LOG:
        raise Refused("The server's output is the operator's to set, with TOOLWEIR_LOG_EVENTS.")
    return destination


def _fill(destination: Destination, *, name: str, url: str, token: str | None) -> None:
    name, url, sealed = name.strip(), url.strip(), decrypt(destination.sealed)
    problems = {"name": _name_problem(destination, name), "url": url and url_problem(url), "token": None}
    if token and not all(map(is_sendable, token.split(" ", 1))):
        problems["token"] = "A token is one line of plain ASCII. Copy it again."
    elif url and not problems["url"] and token is None and sealed.get("token") and origin_of(url) != destination.origin:
        problems["token"] = f"The stored token is for {destination.origin}. Give the token for the new address."
    if any(problems.values()):
        raise Invalid(fields={field: problem for field, problem in problems.items() if problem})
    if url:
        parts = urlsplit(url)
        path = parts.path if parts.path.strip("/") else USUAL_PATHS.get(destination.kind, parts.path)
        destination.origin, sealed["url"] = origin_of(url), parts._replace(path=path).geturl()
    if url or token is not None:
        destination.sealed = encrypt(sealed if token is None else sealed | {"token": token})
    destination.name = name


def _name_problem(destination: Destination, name: str) -> str | None:
    if not re.fullmatch(AGENT_NAME_PATTERN, name):
        return AGENT_NAME_RULE
    if Destination.objects.filter(name=name).exclude(pk=destination.pk).exists():
        return f"There is already a destination {name!r}. Pick another name."
    return None


def _described(destination: Destination) -> Json:
    return editable_fields(destination) | {"to": destination.origin, "cursor": destination.cursor}

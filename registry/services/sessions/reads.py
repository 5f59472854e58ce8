"""Audits the reading of other people's payloads. Without teams, every viewer is meant to read all, and none is."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.models import AuditEntry, Call, Session
from registry.selectors.teams.owners import team_names
from registry.services.access import Actor
from registry.services.audit import audit_entry

ACTION = "payloads.read"
ONCE_IN = timedelta(hours=1)
"""The same read by the same person makes no second entry for this long, so a page may be reloaded or poll."""
MOST_NAMED = 1000


def note_read(actor: Actor, what: str, agents: Iterable[int | None], **detail: Any) -> None:
    """`agents` are those whose payloads were shown. Call it before they are: a read that cannot be audited fails."""
    if all(map(actor.reader.acts_for_them, agents)) or not team_names():
        return
    entry = audit_entry(actor, ACTION, what, **detail)
    same = {name: getattr(entry, name) for name in ("actor", "action", "subject", "detail")}
    if not AuditEntry.objects.filter(at__gte=timezone.now() - ONCE_IN, **same).exists():
        entry.save()


def note_calls(actor: Actor, what: str, calls: Iterable[Call]) -> None:
    others = [it for it in calls if not actor.reader.acts_for_them(it.agent_id) and not _is_own_trial(actor, it)]
    note_read(actor, what, [it.agent_id for it in others], calls=sorted(it.pk for it in others))


def note_session(actor: Actor, session: Session, chosen: Call | None) -> None:
    if session.agent_id or session.person != actor.name:
        note_read(actor, f"session {session.pk}", [session.agent_id], **{"call": chosen.pk} if chosen else {})


def note_sessions(actor: Actor, what: str, sessions: QuerySet[Session]) -> None:
    """For an export, or a search of payloads. What was looked for is left out, as it may be a secret itself."""
    if team_names():
        others = sessions.exclude(Q(agent__user=actor.person) | Q(agent=None, person=actor.name))
        rows = list(others.order_by("-pk").values_list("pk", "agent")[: MOST_NAMED + 1])
        more = {"in_all": others.count()} if len(rows) > MOST_NAMED else {}
        note_read(actor, what, [agent for _, agent in rows], sessions=[pk for pk, _ in rows[:MOST_NAMED]], **more)


def note_suggestions(actor: Actor, ids: list[int]) -> None:
    """They quote calls, and do not say whose."""
    note_read(actor, "a list", [None] * len(ids), suggestions=sorted(ids))


def _is_own_trial(actor: Actor, call: Call) -> bool:
    return call.agent_id is None and call.session.person == actor.name

"""Ending agents, with everything that they still have open. Callers hold `policy_lock`."""

from collections.abc import Iterable

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.utils import timezone
from oauth2_provider.models import AccessToken, Grant, RefreshToken

from registry.calllog.sql import Sql
from registry.models import Agent, Approval, Run, SignInLink
from registry.selectors.identity.people import held_roles
from registry.services.access import Actor
from registry.services.approvals.holds import close_requests
from registry.services.audit import record
from registry.services.limits.events import end_run
from registry.services.releases.state import announce_live_change


def retire_agents(actor: Actor, agents: Iterable[Agent]) -> None:
    agents = list(agents)
    Sql().lock({agent.lock for agent in agents})
    for agent in agents:
        agent.revoked_at = timezone.now()
        agent.save(update_fields=["revoked_at"])
        close_requests(agent.approvals.filter(open_key__isnull=False), Approval.Status.CANCELLED)
        for run in Run.objects.filter(agent=agent, parent=None, ended_at=None):
            end_run(run, Run.Status.STOPPED, by="person", reason="Its key was revoked.")
        for model in (RefreshToken, AccessToken, Grant) if agent.client_id else ():
            issued = model.objects.filter(user=agent.user, application__client_id=agent.client_id)
            issued.filter(pk__in=[it.pk for it in issued if it.resource == [agent.resource]]).delete()
        record(actor, "agent.revoked", agent.name)
    announce_live_change()


def retire_what_is_no_longer_theirs(actor: Actor, user: User) -> None:
    """Everything, for someone who is deactivated. Otherwise the clients that have a role which they have lost."""
    agents = user.agents.filter(revoked_at=None)
    if user.is_active:
        retire_agents(actor, agents.exclude(client_id="").exclude(role__in=held_roles(user)))
        return
    retire_agents(actor, agents)
    for held in (user.api_tokens, user.connections, SignInLink.objects.filter(user=user)):
        held.all().delete()
    for session in Session.objects.filter(expire_date__gt=timezone.now()).iterator():
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()

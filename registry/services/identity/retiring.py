"""Ending agents, with everything that they still have open. Callers hold `policy_lock`."""

from collections.abc import Iterable

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.utils import timezone
from oauth2_provider.models import AccessToken, Grant, RefreshToken

from registry.calllog.sql import Sql
from registry.models import Agent, Approval, Run
from registry.selectors.identity.people import held_roles, open_links
from registry.services.access import Ability, Actor
from registry.services.approvals.holds import close_requests
from registry.services.approvals.reviewers import discount_former_reviewers
from registry.services.audit import record
from registry.services.identity.links import end_links
from registry.services.limits.events import end_run
from registry.services.releases.state import announce_live_change
from registry.services.teams.endings import follow_person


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
    """Everything, for someone who is deactivated. Otherwise what rested on a role or a group that they have lost."""
    follow_person(actor, user)
    agents = user.agents.filter(revoked_at=None)
    retire_agents(actor, agents.exclude(client_id="").exclude(role__in=held_roles(user)) if user.is_active else agents)
    discount_former_reviewers(actor, Approval.objects.filter(verdicts__user=user))
    if not Actor.of(user).can(Ability.ADMINISTER):
        end_links(actor, open_links().filter(created_by=user.username), f"{user.username}, who made it, is no admin.")
    if user.is_active:
        return
    end_links(actor, open_links().filter(user=user), "They were deactivated.")
    for held in (user.api_tokens, user.connections):
        held.all().delete()
    for model in (RefreshToken, AccessToken, Grant):
        model.objects.filter(user=user).delete()
    sign_out_everywhere(user)


def sign_out_everywhere(user: User) -> None:
    for session in Session.objects.filter(expire_date__gt=timezone.now()).iterator():
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()

"""Budgets as they stand, their rehearsal, and the entries that hold nothing but limits and rules."""

from typing import Any, Literal

from pydantic import Field
from rest_framework import serializers

from console.api.framework.entries import edited, entry_body, section_routes
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import AnyField, Shape, described_as, entry_fields, strings
from registry.policy.config.entries import AgentPolicy
from registry.policy.config.fields import Entry
from registry.policy.config.sections import clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.limits.budgets import WINDOW_DIMENSIONS, Budgets, Money, shown
from registry.policy.text.jsontext import Json, dumps
from registry.selectors.limits.budgets import BUDGETED, agent_entry, standings
from registry.selectors.limits.rehearsals import SESSIONS_NAMED, rehearse_entry
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor, Scope
from registry.services.limits.editing import save_agent_budget


def amount(help_text: str = "", **options: Any) -> AnyField:
    about = f"{help_text} Money is a decimal string.".strip()
    return described_as({"oneOf": [{"type": "integer"}, {"type": "string"}]}, help_text=about, **options)


class BudgetLimitSerializer(Shape):
    id = serializers.CharField()
    section = serializers.ChoiceField(BUDGETED)
    key = serializers.CharField()
    per = serializers.ChoiceField(["minute", "hour", "day", "month"])
    shared = serializers.BooleanField()
    warn_at = serializers.FloatField()
    dimension = serializers.ChoiceField(WINDOW_DIMENSIONS)
    limit = amount()
    used = amount()
    agent = serializers.CharField(help_text="Of a budget for each agent: the one that has used the most.")
    standing = serializers.ChoiceField(["ok", "near", "spent"])
    refused = serializers.IntegerField(help_text="Calls that this limit has refused in this period.")
    counts_from = serializers.DateTimeField(
        allow_null=True, help_text="The period's start, or the later release that brought the budget."
    )
    resets_at = serializers.DateTimeField()
    live = serializers.BooleanField()
    drafted = serializers.BooleanField()


@listing(BudgetLimitSerializer, key="id", scope=Scope.TEAMS)
def list_budgets(actor: Actor) -> list[Json]:
    """Each limit of each budget, live or in the draft, with how much of it is used now."""
    return [
        {
            "id": f"{it.section}/{it.key}|{it.budget.per}|{it.budget.shared:d}|{use.dimension}|{it.is_live:d}",
            "section": it.section,
            "key": it.key,
            **it.budget.model_dump(include={"per", "shared", "warn_at"}),
            "dimension": use.dimension,
            "limit": shown(use.dimension, use.limit),
            "used": shown(use.dimension, use.used),
            "agent": use.agent,
            "standing": use.state,
            "refused": use.refused,
            "counts_from": it.counts_from,
            "resets_at": it.resets_at,
            "live": it.is_live,
            "drafted": it.is_drafted,
        }
        for it in standings(actor.teams_for(Ability.VIEW))
        for use in it.uses
    ]


class BudgetTrial(Entry):
    section: Literal["teams", "roles", "agents", "tools"]
    key: str
    budget: Budgets
    cost: Money | None = Field(None, description="For a tool: another cost of a call to try with it.")


class StoppedSessionSerializer(Shape):
    session = serializers.IntegerField()
    call = serializers.IntegerField(help_text="The first that would have been refused.")
    at = serializers.DateTimeField()
    dimension = serializers.CharField(source="reading.dimension")
    refused = serializers.IntegerField()


class RehearsalSerializer(Shape):
    since = serializers.DateTimeField()
    is_cut = serializers.BooleanField(help_text="There were too many calls, so only the latest were played back.")
    calls = serializers.IntegerField()
    refused = serializers.IntegerField()
    sessions_stopped = serializers.IntegerField()
    latest = StoppedSessionSerializer(many=True, help_text=f"The last {SESSIONS_NAMED} of them.")


@operation(Ability.EDIT, takes=BudgetTrial, returns=RehearsalSerializer)
def rehearse_budget(body: BudgetTrial) -> Json:
    """Which of last week's sessions this budget would have stopped. Nothing is saved."""
    draft, address = draft_snapshot(), (body.section, body.key)
    if body.section == "tools":
        entry = draft.body("tools", draft.tool(body.key).key) or {}
    else:
        entry = agent_entry(body.key) if body.section == "agents" else draft.require(*address)
    tried = body.model_dump(mode="json", include={"budget", "cost"}, exclude_none=True)
    impact = rehearse_entry(draft.replacing({address: dumps(clean(body.section, entry | tried))}), address)
    played = impact.rehearsal
    figures = {"calls": played.calls, "refused": played.refused, "sessions_stopped": len(played.stops)}
    return {"since": impact.since, "is_cut": impact.is_cut, "latest": [it for _, it in impact.latest], **figures}


class AgentBudgetSerializer(Shape):
    name = serializers.CharField()
    budget = entry_fields(AgentPolicy)["budget"]
    unpublished = serializers.BooleanField()


def _agent_budget(name: str) -> Json:
    entry = draft_snapshot().body("agents", name) or {}
    return {
        "name": name,
        "budget": entry.get("budget"),
        "unpublished": entry != (live_snapshot().body("agents", name) or {}),
    }


@operation(Ability.VIEW, returns=AgentBudgetSerializer)
def get_agent_budget(name: str) -> Json:
    """An agent's own budgets in the draft."""
    agent_entry(name)
    return _agent_budget(name)


@operation(Ability.EDIT, takes=entry_body("agents"), returns=AgentBudgetSerializer)
def set_agent_budget(actor: Actor, name: str, body: Json) -> Json:
    """Set them. They hold on top of the role's."""
    entry, base = edited("agents", name, body, partial=False, shown=AgentBudgetSerializer().fields)
    save_agent_budget(actor=actor, name=name, body=entry, base=base)
    return _agent_budget(name)


@operation(Ability.EDIT)
def delete_agent_budget(actor: Actor, name: str) -> None:
    """Take them out of the draft."""
    save_agent_budget(actor=actor, name=name, body={})


class _ProfileFigures(Shape):
    roles = strings(help_text="Those whose runs always use it.")


def _required_of(draft: Snapshot, name: str, unfit: frozenset[str]) -> Json:
    return {"roles": [role for role, policy in draft.roles.items() if policy.run_profile == name]}


class _NoFigures(Shape):
    pass


urlpatterns = [
    route("budgets/", get=list_budgets),
    route("budgets/rehearse/", post=rehearse_budget),
    route("budgets/agents/<str:name>/", get=get_agent_budget, put=set_agent_budget, delete=delete_agent_budget),
    *section_routes("profiles", _ProfileFigures, _required_of),
    *section_routes("actions", _NoFigures, lambda *_: {}),
]

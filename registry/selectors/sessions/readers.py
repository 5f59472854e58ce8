"""Who may read which calls. Every page, route, count and export of the log starts from a `Reader`.

A call is for the person it acted for, for the team that owns its role, for the team that owns every upstream that its
result may hold, and for those whose group covers the whole installation. Ownership is as it stands now.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Case, Count, Exists, F, Max, Min, OuterRef, Q, QuerySet, Subquery, Sum, Value, When

from registry.models import Agent, Call, Outcome, PrivatePayload, Session
from registry.models.calls import Origin
from registry.policy.scripts.entry import COMPOSITE, COMPOSITES, key_of
from registry.policy.teams.owners import Owners
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import Teams

_OWN = Q(origin=Origin.AGENT)
_FAILED = ~Q(outcome=Outcome.OK) & (Q(duration_ms__isnull=False) | ~Q(message=""))
_FIGURES = {
    "call_count": Count("pk", filter=_OWN),
    "error_count": Count("pk", filter=_OWN & _FAILED),
    "result_tokens": Sum("result_tokens", filter=_OWN, default=0),
    "gateway_call_count": Count("pk", filter=~_OWN),
    "gateway_error_count": Count("pk", filter=~_OWN & _FAILED),
    "cost": Sum("cost", default=0),
    "started_at": Min("started_at"),
    "last_at": Max("started_at"),
}
SEEN = {name: f"seen_{name}" for name in ("label", *_FIGURES)}
"""By a session's column, the alias to filter by in its place. Filtering by the column would tell what is not shown."""


@dataclass(frozen=True)
class Reader:
    teams: Teams = None
    """None for the whole installation."""
    user_id: int | None = None

    @property
    def reads_all(self) -> bool:
        return self.teams is None

    def calls(self) -> QuerySet[Call]:
        if self.reads_all:
            return Call.objects.all()
        # What the gateway fetched on the way may hold more than the person's agent was shown.
        of_the_person = Q(agent__in=self._own_agents, origin=Origin.AGENT)
        # A key keeps its role, so the index of agents serves where roles have none.
        of_roles = Q(agent__in=self._agents_of_roles) | Q(agent=None, role__in=self._roles)
        return Call.objects.filter(of_the_person | of_roles | self._of_upstreams)

    def sessions(self) -> QuerySet[Session]:
        """With the aliases of SEEN. Those that are to be shown go through `narrowed`."""
        whole = Q() if self.reads_all else Q(role__in=self._roles) | Q(agent__in=self._own_agents)
        if not self._upstreams:
            return Session.objects.filter(whole).alias(**{alias: F(name) for name, alias in SEEN.items()})
        part = Call.objects.filter(self._of_upstreams, session=OuterRef("pk")).order_by()
        seen: dict[str, Any] = {"label": Value("")}
        seen |= {name: Subquery(part.values("session").annotate(it=it).values("it")) for name, it in _FIGURES.items()}
        aliases = {
            SEEN[name]: Case(When(whole, then=F(name)), default=it, output_field=Session._meta.get_field(name))  # type: ignore[arg-type]
            for name, it in seen.items()
        }
        return Session.objects.filter(whole | Q(Exists(part))).alias(**aliases)

    def reads_role(self, role: str) -> bool:
        return self.reads_all or role in self._roles

    def reads_whole(self, session: Session) -> bool:
        return self.reads_role(session.role) or session.agent_id in self._own_agents

    def narrowed(self, sessions: Iterable[Session]) -> list[Session]:
        """Where only some calls are theirs, a session loses its label, and has the figures of those calls."""
        sessions = list(sessions)
        if parts := [it for it in sessions if not self.reads_whole(it)]:
            calls = Call.objects.filter(self._of_upstreams, session__in={it.pk for it in parts}).order_by()
            rows = calls.values("session").annotate(**{SEEN[name]: it for name, it in _FIGURES.items()})
            figures: dict[int, Any] = {row["session"]: row for row in rows}
            for session in parts:
                row = figures.get(session.pk)
                vars(session).update({name: row[SEEN[name]] for name in _FIGURES if row}, label="", is_partial=True)
        return sessions

    def among(self, calls: Sequence[Call]) -> list[Call]:
        """Those of them that are theirs to read."""
        if self.reads_all or not calls:
            return list(calls)
        theirs = set(self.calls().filter(pk__in=[it.pk for it in calls]).values_list("pk", flat=True))
        return [it for it in calls if it.pk in theirs]

    def opened(self, calls: Iterable[Call]) -> list[Call]:
        """Puts back the payloads that are kept for this person alone. The log itself has none of them."""
        calls = list(calls)
        private = self.private_payloads([it.pk for it in calls])
        for call in calls:
            for name, text in private.get(call.pk, {}).items():
                setattr(call, name, text)
        return calls

    def private_payloads(self, call_ids: Sequence[int]) -> dict[int, dict[str, str]]:
        kept = PrivatePayload.objects.filter(call_id__in=call_ids if self.user_id else [], user=self.user_id)
        return {pk: json.loads(content) for pk, content in kept.values_list("pk", "content")}

    def acts_for_them(self, agent_id: int | None) -> bool:
        return agent_id in self._own_agents

    @cached_property
    def _owners(self) -> Owners:
        return owners()

    @cached_property
    def _roles(self) -> list[str]:
        return self._owners.names("roles", self.teams) if self.teams else []

    @cached_property
    def _upstreams(self) -> list[str]:
        return self._owners.names("upstreams", self.teams) if self.teams else []

    @cached_property
    def _own_agents(self) -> frozenset[int]:
        own = Agent.objects.filter(user=self.user_id) if self.user_id else Agent.objects.none()
        return frozenset(own.values_list("pk", flat=True))

    @cached_property
    def _agents_of_roles(self) -> list[int]:
        return list(Agent.objects.filter(role__in=self._roles).values_list("pk", flat=True))

    @cached_property
    def _of_upstreams(self) -> Q:
        if not (names := self._upstreams):
            return Q(pk__in=[])
        known, teams = self._owners, self.teams or frozenset()
        one = f"({'|'.join(map(re.escape, names))})"
        only_theirs = Q(sources__regex=f"^{one}(,{one})*$")
        found = Q(upstream__in=names) & (Q(sources="") | only_theirs)
        drafted = {name for policy in known.policies for name in policy.texts(COMPOSITES)}
        if keys := sorted(key_of(name) for name in drafted if known.of(COMPOSITES, name) in teams):
            found |= Q(upstream=COMPOSITE, tool_key__in=keys) & only_theirs
        return found


EVERYTHING = Reader()
"""For the operator, and for what Toolweir works out itself."""

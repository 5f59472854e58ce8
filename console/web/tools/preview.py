"""Exactly what a role is served, and what that costs."""

from dataclasses import dataclass
from heapq import nlargest
from itertools import accumulate
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.http import content_disposition_header

from console.web.access import requires
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.releases.changes import field_changes
from registry.policy.config.sections import BUILT_IN
from registry.policy.errors import NotFound
from registry.policy.releases.diff import RoleDiff
from registry.policy.resources.access import all_grants
from registry.policy.schemas.editing import parameters_of
from registry.policy.tools.client_limits import limit_warnings
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import Surface
from registry.selectors.experiments.experiments import are_theirs, experiments_on
from registry.selectors.releases.draft import draft_snapshot, live_snapshot, suspended_keys
from registry.selectors.teams.grants import grants
from registry.selectors.tools.preview import preview_surface, unfit_draft_keys
from registry.selectors.tools.token_costs import (
    PARTS,
    costs_by_part,
    costs_by_upstream,
    saved_by_compacting,
    saved_by_pruning,
)
from registry.services.access import Ability, Actor, Scope

_RAW_CHARACTERS = 500_000


@dataclass(frozen=True)
class Choice:
    role: str
    scene: str
    source: str

    @classmethod
    def of(cls, request: HttpRequest) -> "Choice":
        source = "live" if request.GET.get("source") == "live" else "draft"
        roles = (live_snapshot() if source == "live" else draft_snapshot()).roles
        return cls(request.GET.get("role") or next(iter(roles), ""), request.GET.get("scene", ""), source)

    def surface(self, role: str = "") -> Surface:
        return preview_surface(role or self.role, self.scene, draft=self.source == "draft")


@requires(Ability.VIEW, scope=Scope.TEAMS)
def preview(request: HttpRequest, actor: Actor) -> HttpResponse:
    choice, other, draft, live = Choice.of(request), request.GET.get("compare", ""), draft_snapshot(), live_snapshot()
    context: dict[str, Any] = {
        "choice": choice,
        "other": other,
        "built_in": BUILT_IN,
        "roles": sorted({*draft.roles, *live.roles}),
        "scenes": sorted({*draft.scenes, *live.scenes}),
    }
    try:
        seen = choice.surface()
        context |= _comparison(request, RoleDiff(other, seen, choice.surface(other))) if other else _one(request, seen)
    except NotFound as error:
        # The choices stay on the page: a role that is only in the draft is one click from showing.
        return render(request, "tools/preview/preview.html", {**context, "missing": str(error)})
    suspended = unfit_draft_keys() if choice.source == "draft" else suspended_keys()
    suspended &= (draft if choice.source == "draft" else live).tools.keys()
    source = draft if choice.source == "draft" else live
    tried = experiments_on(seen.by_key) if choice.source == "live" else []
    context["experiments"] = [(it, are_theirs(it.tools, actor.teams_for(Ability.VIEW))) for it in tried]
    context["is_compact"] = source.roles[choice.role].compact
    context["granted"] = [it for it in grants().filter(role=choice.role) if it.tool_key in seen.by_key]
    context["materials"] = {role: all_grants(source, role, choice.scene) for role in (choice.role, other) if role}
    context["may_list"] = [role for role in context["materials"] if actor.can_over(Ability.VIEW, "roles", role)]
    return render(request, "tools/preview/preview.html", {**context, "seen": seen, "suspended": len(suspended)})


def _matching(request: HttpRequest, tools: list[ServedTool]) -> list[ServedTool]:
    words = search_text(request).lower().split()
    texts = ((it, f"{it.tool.key} {it.tool.name} {it.definition.get('description', '')}".lower()) for it in tools)
    return [served for served, text in texts if all(word in text for word in words)]


def _one(request: HttpRequest, seen: Surface) -> dict[str, Any]:
    by_upstream = costs_by_upstream(seen)
    context: dict[str, Any] = {
        "by_upstream": by_upstream,
        "by_part": {PARTS[part]: tokens for part, tokens in costs_by_part(seen, by_upstream).items()},
        "compact_saves": saved_by_compacting(seen),
        "dearest": nlargest(8, seen.listed, key=lambda served: served.tokens),
        "saved": saved_by_pruning(seen),
        "limits": limit_warnings(seen.definitions),
    }
    if request.GET.get("view") == "json":
        fitting = sum(size <= _RAW_CHARACTERS for size in accumulate(len(served.text) for served in seen.listed))
        return {**context, "raw": {"tools": seen.definitions[:fitting]}, "left_out": len(seen.listed) - fitting}
    tools = _matching(request, list(seen.listed))
    if request.GET.get("order") == "tokens":
        tools.sort(key=lambda served: -served.tokens)
    page = paginate(request, tools, size=100)
    return {**context, "page": page, "rows": [(served, _parameters(served)) for served in page.rows]}


def _parameters(served: ServedTool) -> list[dict[str, Any]]:
    schema = served.listed["inputSchema"]
    properties, required = schema.get("properties", {}), schema.get("required", ())
    described = ((name, it if isinstance(it := properties.get(name), dict) else {}) for name in parameters_of(schema))
    return [
        {
            "name": name,
            "type": " or ".join(kind) if isinstance(kind := it.get("type", ""), list) else kind,
            "required": name in required,
            "description": it.get("description", ""),
        }
        for name, it in described
    ]


def _comparison(request: HttpRequest, pair: RoleDiff) -> dict[str, Any]:
    differing = [*pair.lost, *pair.gained, *(now for _, now in pair.changed)]
    page = paginate(request, _matching(request, differing), size=100)
    rows = []
    for served in page.rows:
        left, right = pair.before.by_key.get(served.tool.key), pair.after.by_key.get(served.tool.key)
        fields = field_changes(left.listed, right.listed) if left and right else []
        rows.append({"tool": served.tool, "sides": (left, right), "fields": fields})
    sides = [
        {"seen": seen, "only": only, "by_upstream": costs_by_upstream(seen), "limits": limit_warnings(seen.definitions)}
        for seen, only in ((pair.before, len(pair.lost)), (pair.after, len(pair.gained)))
    ]
    return {
        "pair": pair,
        "sides": sides,
        "alike": len(pair.kept) - len(pair.changed),
        "page": page,
        "rows": rows,
        "scale": max(pair.before.tokens, pair.after.tokens),
        "tool_scale": max((served.tokens for served in differing), default=0),
    }


@requires(Ability.VIEW, scope=Scope.TEAMS)
def download(request: HttpRequest, actor: Actor) -> HttpResponse:
    choice = Choice.of(request)
    response = HttpResponse(b'{"tools":%s}' % choice.surface().encoded, content_type="application/json")
    name = "-".join(filter(None, ("tools", choice.role, choice.scene, choice.source)))
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.json") or ""
    return response


urlpatterns = [
    path("preview/", preview, name="preview"),
    path("preview/tools.json", download, name="preview-download"),
]

"""The matrix of tools by roles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import get_args
from urllib.parse import quote, unquote

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.tools.bulk import bulk_edits
from console.web.tools.keys import KEY
from registry.policy.config.entries import Effect
from registry.policy.errors import Conflict, Invalid
from registry.policy.teams.sharing import held_by
from registry.policy.text.jsontext import digest, storable
from registry.policy.tools.tool import Tool
from registry.selectors.tools.matrix import STATES, Inventory, description_of, find_tools, inventory
from registry.selectors.tools.sizes import role_size
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.draft import set_role_access

_FILTERS = ("upstream", "effect", "state", "tag", "role", "scene", "owner")
_USUAL_COLUMNS = 6
_PAGE_SIZE = 100


@dataclass(frozen=True)
class Row:
    tool: Tool
    id: str
    value: str
    """The key, escaped so that a form sends it back as it is."""
    summary: str
    tokens: int
    states: list[str]
    access_url: str
    cells: list[tuple[str, bool]]
    owner: str | None
    granted_to: list[str]
    """The roles that hold it on request, which no cell shows or changes."""

    @property
    def is_absent(self) -> bool:
        return "hidden" in self.states or "suspended" in self.states


def _row(known: Inventory, tool: Tool, columns: Mapping[str, Callable[[Tool], bool]]) -> Row:
    return Row(
        tool=tool,
        id=digest(tool.key)[:12],
        value=quote(tool.key),
        summary=storable(" ".join(description_of(tool)[:400].split()), 160),
        tokens=known.tokens(tool),
        states=known.states(tool),
        access_url=reverse("tool-access", args=[tool.key]),
        cells=[(role, holds(tool)) for role, holds in columns.items()],
        owner=known.draft.owners.of_tool(tool.key),
        granted_to=known.granted_to(tool),
    )


def _matching(request: HttpRequest, known: Inventory) -> list[Tool]:
    filters = {name: request.GET.get(name, "") for name in _FILTERS}
    return find_tools(known, search=search_text(request), order=request.GET.get("sort", ""), **filters)


def _fingerprint(tools: list[Tool]) -> str:
    return digest(sorted(tool.key for tool in tools))


def _columns(request: HttpRequest, actor: Actor, known: Inventory) -> list[str]:
    """Those of their own teams come first."""
    roles = sorted(known.draft.roles, key=lambda role: known.draft.owners.of_role(role) not in actor.teams)
    asked = set(request.GET.getlist("column")).intersection(roles) or set(roles[:_USUAL_COLUMNS])
    return [role for role in roles if role in asked or role == request.GET.get("role")]


@requires(Ability.VIEW, scope=Scope.TEAMS)
def matrix(request: HttpRequest, actor: Actor) -> HttpResponse:
    known = inventory()
    draft = known.draft
    found = _matching(request, known)
    page = paginate(request, found, _PAGE_SIZE)
    columns = {role: held_by(draft, role) for role in _columns(request, actor, known)}
    rows = [_row(known, tool, columns) for tool in page.rows]
    context = {
        "page": page,
        "rows": rows,
        "scale": max((row.tokens for row in rows), default=0),
        "total": len(draft.tools),
        "found": len(found),
        "fingerprint": _fingerprint(found),
        "sort": request.GET.get("sort", ""),
        "sizes": [role_size(draft, role, known.unfit) for role in columns],
        "columns": list(columns),
        "roles": list(draft.roles),
        "own_roles": [role for role in columns if actor.can_over(Ability.EDIT, "roles", role)],
        "scenes": list(draft.scenes),
        "upstreams": list(draft.upstreams),
        "effects": get_args(Effect),
        "states": list(STATES),
        "tags": sorted({tag for tool in draft.tools.values() for tag in tool.tags}),
        "unclassified": sum(tool.is_unclassified for tool in draft.tools.values()),
        "edits": bulk_edits(draft),
    }
    return render(request, "tools/matrix.html", context)


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def toggle_access(request: HttpRequest, actor: Actor, key: str) -> HttpResponse:
    role = request.GET.get("role", "")
    set_role_access(actor=actor, role=role, keys=[key], granted=request.GET.get("grant") == "1")
    known = inventory()
    known.draft.require("roles", role)
    row = _row(known, known.draft.tool(key), {role: held_by(known.draft, role)})
    context = {"row": row, "role": role, "held": row.cells[0][1], "size": role_size(known.draft, role, known.unfit)}
    return render(request, "tools/toggled.html", {**context, "own_roles": [role]})


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def bulk_edit(request: HttpRequest, actor: Actor) -> HttpResponse:
    known = inventory()
    if request.POST.get("scope") == "matching":
        found = _matching(request, known)
        if request.POST.get("fingerprint") != _fingerprint(found):
            raise Conflict("Other tools match the filter now than when you looked. Nothing was changed; reload.")
        keys = [tool.key for tool in found]
    else:
        keys = [known.draft.tool(unquote(value)).key for value in dict.fromkeys(request.POST.getlist("key"))]
    action = request.POST.get("action", "")
    edit = bulk_edits(known.draft).get(action)
    if edit is None or not keys:
        raise Invalid("Tick some tools, and choose what to do with them.")
    value = request.POST.get(f"value-{action}", "")
    spared = edit.apply(actor, keys, value) or []
    what = f"{edit.label} {(edit.options or {}).get(value, value)}".strip()
    if done := len(keys) - len(spared):
        messages.success(request, f"{storable(what, 200)}: done for {done:,} tool{pluralize(done)} in the draft.")
    if spared:
        named = ", ".join(spared[:5]) + (f" and {len(spared) - 5:,} more" if spared[5:] else "")
        own = "Tools with an approval rule of their own were left alone. Change it in the tool's editor"
        messages.warning(request, f"{own}: {storable(named, 400)}.")
    return redirect(f"{reverse('tools')}?{request.GET.urlencode()}".removesuffix("?"))


urlpatterns = [
    path("tools/", matrix, name="tools"),
    path("tool-bulk/", bulk_edit, name="tool-bulk"),
    path(f"tool-access/{KEY}", toggle_access, name="tool-access"),
]

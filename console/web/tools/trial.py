"""Calling a tool from its editor, through the same pipeline as an agent's call."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.tools.keys import KEY
from registry.gateway.trial import try_tool
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Forbidden, Invalid, NotFound, Refused
from registry.policy.schemas.editing import parameters_of
from registry.policy.schemas.samples import sample_arguments
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import serve
from registry.policy.tools.tool import Tool
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.sessions.sessions import calls_made_for
from registry.selectors.tools.matrix import Inventory, holders
from registry.services.access import Ability, Actor, Scope

_INNER_SHOWN = 30


def sample_text(schema: Json) -> str:
    return jsontext.storable(json.dumps(sample_arguments(schema), indent=2, ensure_ascii=False))


def trial_context(known: Inventory, tool: Tool) -> dict[str, Any]:
    schema = serve(tool, {}).definition["inputSchema"]
    sample = sample_arguments(schema)
    live = known.live.tools.get(tool.key)
    return {
        "trial": {
            "arguments": sample_text(schema),
            "optional": [name for name in parameters_of(schema) if name not in sample],
            "roles": list(dict.fromkeys([*holders(known.draft, tool.key), *holders(known.live, tool.key)])),
            "changes_things": tool.effect != "read" or (live is not None and live.effect != "read"),
            "is_catalog": not tool.composite and known.draft.upstreams[tool.upstream].kind == "catalog",
        }
    }


def read_arguments(text: str) -> Json:
    try:
        arguments = jsontext.loads(text.strip() or "{}")
    except ValueError as error:
        raise Invalid(f"The arguments are not JSON: {error}. Nothing was called.") from None
    if not isinstance(arguments, dict):
        raise Invalid('Give the arguments as a JSON object, such as {"id": 1}. Nothing was called.')
    return arguments


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def tool_trial(request: HttpRequest, actor: Actor, key: str) -> HttpResponse:
    is_live = request.POST.get("policy") == "live"
    return render_trial(request, actor, key, live_snapshot() if is_live else draft_snapshot())


def render_trial(request: HttpRequest, actor: Actor, key: str, policy: Snapshot) -> HttpResponse:
    """Calls the tool with the posted role and arguments."""
    try:
        call = try_tool(
            actor=actor,
            key=key,
            role=jsontext.storable(request.POST.get("role", ""), 80),
            arguments=read_arguments(request.POST.get("arguments", "")),
            draft=policy,
        )
    except (Forbidden, Invalid, NotFound, Refused) as error:
        return render(request, "tools/trial_result.html", {"problem": str(error)}, status=422)
    inner = calls_made_for(call)
    context = {"call": call, "inner": actor.reader.opened(inner[:_INNER_SHOWN]), "inner_count": inner.count()}
    return render(request, "tools/trial_result.html", context)


urlpatterns = [path(f"tool-trial/{KEY}", tool_trial, name="tool-trial")]

from django.http import HttpRequest, JsonResponse
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from registry.policy.errors import did_you_mean

_RESOURCES = [
    path("", include("console.api.access_requests")),
    path("", include("console.api.approvals.approvals")),
    path("", include("console.api.audit.events")),
    path("", include("console.api.audit.reports")),
    path("", include("console.api.audit.trail")),
    path("", include("console.api.experiments.experiments")),
    path("", include("console.api.findings.findings")),
    path("", include("console.api.framework.schema")),
    path("", include("console.api.identity.agents")),
    path("", include("console.api.identity.blocks")),
    path("", include("console.api.identity.connections")),
    path("", include("console.api.identity.provisioning")),
    path("", include("console.api.identity.tokens")),
    path("", include("console.api.identity.users")),
    path("", include("console.api.limits.budgets")),
    path("", include("console.api.limits.incidents")),
    path("", include("console.api.limits.usage")),
    path("", include("console.api.notifications.channels")),
    path("", include("console.api.overview")),
    path("", include("console.api.quality.health")),
    path("", include("console.api.quality.lint")),
    path("", include("console.api.quality.selection")),
    path("", include("console.api.releases.draft")),
    path("", include("console.api.releases.proposals")),
    path("", include("console.api.releases.releases")),
    path("", include("console.api.rules")),
    path("", include("console.api.runs.escalations")),
    path("", include("console.api.runs.runs")),
    path("", include("console.api.scripts.composites")),
    path("", include("console.api.sessions.sessions")),
    path("", include("console.api.teams")),
    path("", include("console.api.tools.preview")),
    path("", include("console.api.tools.roles")),
    path("", include("console.api.tools.tools")),
    path("", include("console.api.upstreams.approved")),
    path("", include("console.api.upstreams.changes")),
    path("", include("console.api.upstreams.importing")),
    path("", include("console.api.upstreams.upstreams")),
]
routes = [route for resource in _RESOURCES for route in resource.url_patterns]


@csrf_exempt
def not_found(request: HttpRequest, address: str) -> JsonResponse:
    if any(route.resolve(f"{address}/") for route in routes):
        hint = " Addresses end with a slash."
    else:
        hint = did_you_mean(address, (name for route in routes if "<" not in (name := str(route.pattern))), cutoff=0.7)
    return JsonResponse({"detail": f"There is nothing at this address.{hint} schema/ lists them all."}, status=404)


urlpatterns = [*routes, re_path(r"^(?P<address>[\s\S]*)$", not_found)]

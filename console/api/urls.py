from django.http import HttpRequest, JsonResponse
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from registry.policy.errors import did_you_mean

_RESOURCES = [
    path("", include("console.api.agents")),
    path("", include("console.api.approvals")),
    path("", include("console.api.audit")),
    path("", include("console.api.blocks")),
    path("", include("console.api.budgets")),
    path("", include("console.api.calls")),
    path("", include("console.api.changes")),
    path("", include("console.api.channels")),
    path("", include("console.api.draft")),
    path("", include("console.api.escalations")),
    path("", include("console.api.findings")),
    path("", include("console.api.identity")),
    path("", include("console.api.importing")),
    path("", include("console.api.incidents")),
    path("", include("console.api.openapi_documents")),
    path("", include("console.api.lint")),
    path("", include("console.api.materials")),
    path("", include("console.api.overview")),
    path("", include("console.api.preview")),
    path("", include("console.api.proposals")),
    path("", include("console.api.releases")),
    path("", include("console.api.reports")),
    path("", include("console.api.roles")),
    path("", include("console.api.runs")),
    path("", include("console.api.scenes")),
    path("", include("console.api.schema")),
    path("", include("console.api.selection")),
    path("", include("console.api.sessions")),
    path("", include("console.api.tokens")),
    path("", include("console.api.tools")),
    path("", include("console.api.upstreams")),
    path("", include("console.api.usage")),
    path("", include("console.api.users")),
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

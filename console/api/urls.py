from django.http import HttpRequest, JsonResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from console.api import calls, draft, releases, roles, scenes, schema, sessions, upstreams
from registry.policy.errors import did_you_mean

_RESOURCES = (calls, draft, releases, roles, scenes, schema, sessions, upstreams)
routes = [route for resource in _RESOURCES for route in resource.urlpatterns]


@csrf_exempt
def not_found(request: HttpRequest, address: str) -> JsonResponse:
    if any(route.resolve(f"{address}/") for route in routes):
        hint = " Addresses end with a slash."
    else:
        hint = did_you_mean(address, (name for route in routes if "<" not in (name := str(route.pattern))), cutoff=0.7)
    return JsonResponse({"detail": f"There is nothing at this address.{hint} schema/ lists them all."}, status=404)


urlpatterns = [*routes, re_path(r"^(?P<address>[\s\S]*)$", not_found)]

"""The OpenAPI document. It says nothing about one installation, so it needs no token."""

from functools import cache

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.generators import SchemaGenerator

from registry.policy.text.jsontext import dumps


@cache
def _document() -> str:
    return dumps(SchemaGenerator().get_schema(public=True))  # type: ignore[no-untyped-call]


@csrf_exempt
def schema(request: HttpRequest) -> HttpResponse:
    if request.method not in {"GET", "HEAD"}:
        return JsonResponse({"detail": "Read the schema with GET."}, status=405, headers={"Allow": "GET, HEAD"})
    return HttpResponse(_document(), content_type="application/json")


urlpatterns = [path("schema/", schema)]

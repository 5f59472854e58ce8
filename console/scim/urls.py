from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from console.web.access import public


@public
@csrf_exempt
def scim(request: HttpRequest, address: str = "") -> HttpResponse:
    """It takes a bearer token, and no cookie."""
    from console.scim.server import serve

    return serve(request, address)


urlpatterns = [
    path("scim/v2", scim, name="scim"),
    path("scim/v2/", scim, name="scim"),
    path("scim/v2/<path:address>", scim, name="scim"),
]
